#include "meshwright/model/load.h"

#include <filesystem>
#include <optional>
#include <system_error>

#include <fmt/format.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/base/text.h"
#include "meshwright/model/built_in.h"
#include "meshwright/model/config.h"
#include "meshwright/model/hub.h"
#include "meshwright/model/treat_as.h"

namespace meshwright {
namespace {

/// A config before it is read.
struct ConfigText {
  std::string text;
  std::string source;  ///< For messages.
  std::string model_name;
};

std::optional<ConfigText> find_preset(std::string_view name, bool is_exact) {
  const std::optional<BuiltInModel> model = find_built_in_model(name, is_exact);
  if (!model) return std::nullopt;
  return ConfigText{std::string(model->config), model->name, model->name};
}

std::string last_part(const std::string& name) {
  return std::filesystem::path(name).filename().string();
}

[[noreturn]] void fail_on_name(const std::string& name) {
  const std::string message =
      fmt::format("the model {} is neither a file, a folder nor a built-in name", excerpt(name));
  if (!nearest_name(last_part(name), built_in_models()).empty()) {
    throw Error(message, suggest_name(last_part(name), built_in_models()));
  }
  throw Error(message,
              "give the path of a config.json, a hub id such as Qwen/Qwen3-8B, or one of " +
                  join(built_in_models(), ", "));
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

ConfigText local_config(const std::string& name_or_path) {
  std::filesystem::path file = name_or_path;
  std::error_code unreachable;
  const bool is_folder = std::filesystem::is_directory(file, unreachable);
  if (is_folder) file /= "config.json";
  if (name_or_path != "-" && !std::filesystem::exists(file, unreachable) && !unreachable) {
    // What is written like a path must not pass for a name when its file is missing. But a folder
    // of checkpoints is often named after its model, and must not hide the built-in one.
    const bool is_path =
        name_or_path.find('/') != std::string::npos || to_lower(name_or_path).ends_with(".json");
    const std::optional<ConfigText> preset = find_preset(name_or_path, /*is_exact=*/false);
    if (preset && !is_path) return *preset;
    if (!is_folder) fail_on_name(name_or_path);
  }
  return {read_text_file(file), source_name(file), valid_utf8(name_of_config(file))};
}

ConfigText hub_config(const std::string& id, std::vector<std::string>& warnings) {
  if (const std::optional<std::filesystem::path> file = cached_hub_config(id))
    return {read_text_file(*file), file->string(), id};
  const std::filesystem::path owner = std::filesystem::path(id).parent_path();
  if (std::error_code unreachable; std::filesystem::is_directory(owner, unreachable)) {
    throw Error(
        fmt::format(
            "the model {} is taken for a path, since there is a folder {}, but no such file exists",
            excerpt(id), excerpt(owner.string())),
        "check the path; for a hub id, run in another folder");
  }
  if (std::optional<ConfigText> preset = find_preset(last_part(id), /*is_exact=*/true)) {
    warnings.push_back(
        fmt::format("{} is not in the Hugging Face cache, so it is read as the built-in {}", id,
                    preset->source));
    preset->model_name = id;
    return *preset;
  }
  try {
    return {download_hub_config(id), id + "/config.json", id};
  } catch (const Error& error) {
    throw Error(fmt::format("the model {} is neither a file, a built-in name nor in the Hugging "
                            "Face cache, and cannot be fetched: {}",
                            excerpt(id), error.message()),
                error.fix().empty() ? "give the path of its config.json" : error.fix());
  }
}

}  // namespace

Model load_model(const std::string& name_or_path) {
  const ConfigText found = local_config(name_or_path);
  const Json config = Json::parse(found.text, found.source);
  return read_config(JsonField(config, found.source), found.model_name);
}

Model find_model(const ModelRequest& request, std::vector<std::string>* warnings) {
  std::vector<std::string> unheard;
  std::vector<std::string>& notes = warnings != nullptr ? *warnings : unheard;
  std::error_code unreachable;
  const bool is_on_hub =
      is_hub_id(request.name) && !std::filesystem::exists(request.name, unreachable);
  const ConfigText found = is_on_hub ? hub_config(request.name, notes) : local_config(request.name);
  const Json config = Json::parse(found.text, found.source);
  const JsonField file(config, found.source);
  return request.treat_as.empty() ? read_config(file, found.model_name)
                                  : read_config_as(request.treat_as, file, found.model_name, notes);
}

}  // namespace meshwright
