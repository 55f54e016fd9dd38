#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <system_error>

#include <fmt/format.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/base/text.h"
#include "meshwright/model/config.h"

namespace meshwright {
namespace {

const std::map<std::string, std::string_view>& preset_configs() {
  static const std::map<std::string, std::string_view> presets = {
#include "presets/models.inc"
  };
  return presets;
}

/// People punctuate a model's name in many ways: "Llama3.1_70B-Instruct" becomes "llama3170b".
std::string preset_key(std::string_view name) {
  std::string key = to_lower(name);
  std::erase_if(key, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  for (const std::string_view variant : {"instruct", "chat", "base"}) {
    if (key.ends_with(variant)) key.resize(key.size() - variant.size());
  }
  static const std::map<std::string, std::string> aliases = {
      {"deepseekr1", "deepseekv3"}, {"gpt3", "gpt3175b"},        {"llama3405b", "llama31405b"},
      {"llama3370b", "llama3170b"}, {"qwen330b", "qwen330ba3b"}, {"qwen3235b", "qwen3235ba22b"},
  };
  const auto alias = aliases.find(key);
  return alias == aliases.end() ? key : alias->second;
}

Model load_preset(const std::string& name) {
  // What is written like a path must not pass for a name when its file is missing.
  const bool is_path = name.find('/') != std::string::npos || to_lower(name).ends_with(".json");
  for (const auto& [known, text] : preset_configs()) {
    if (!is_path && preset_key(known) == preset_key(name)) {
      const Json config = Json::parse(text, known);
      return read_config(JsonField(config, known), known);
    }
  }
  const std::string stem = std::filesystem::path(name).filename().string();
  const std::string message =
      fmt::format("the model {} is neither a file, a folder nor a built-in name", excerpt(name));
  if (!nearest_name(stem, built_in_models()).empty()) {
    throw Error(message, suggest_name(stem, built_in_models()));
  }
  throw Error(message,
              "give the path of a config.json, or one of " + join(built_in_models(), ", "));
}

/// A config.json is known by the folder that holds it.
std::string name_of_config(const std::filesystem::path& file) {
  if (file == "-") return "model";
  if (to_lower(file.filename().string()) != "config.json") return file.stem().string();
  std::error_code ignored;
  const std::string folder =
      std::filesystem::absolute(file, ignored).lexically_normal().parent_path().filename().string();
  return folder.empty() ? "model" : folder;
}

}  // namespace

std::vector<std::string> built_in_models() {
  std::vector<std::string> names;
  for (const auto& preset : preset_configs()) names.push_back(preset.first);
  return names;
}

Model load_model(const std::string& name_or_path) {
  std::filesystem::path file = name_or_path;
  std::error_code unreachable;
  const bool is_folder = std::filesystem::is_directory(file, unreachable);
  if (is_folder) file /= "config.json";
  if (name_or_path != "-" && !std::filesystem::exists(file, unreachable) && !unreachable) {
    // A folder of checkpoints is often named after its model, and must not hide the built-in one.
    const auto is_named = [&](const std::string& known) {
      return preset_key(known) == preset_key(name_or_path);
    };
    if (!is_folder || std::ranges::any_of(built_in_models(), is_named)) {
      return load_preset(name_or_path);
    }
  }
  const std::string source = name_or_path == "-" ? "standard input" : file.string();
  const Json config = Json::parse(read_text_file(file), source);
  return read_config(JsonField(config, source), valid_utf8(name_of_config(file)));
}

}  // namespace meshwright
