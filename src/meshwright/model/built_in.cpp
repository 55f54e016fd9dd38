#include "meshwright/model/built_in.h"

#include <algorithm>
#include <map>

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

/// Without what names a tuning or a copy of the same architecture.
Words essential_parts(std::string_view name) {
  Words parts = name_parts(name);
  const auto drop_last = [&](std::string_view ending) {
    const Words last = name_parts(ending);
    const bool ends_so =
        parts.size() > last.size() && std::equal(last.rbegin(), last.rend(), parts.rbegin());
    if (ends_so) parts.resize(parts.size() - last.size());
  };
  for (const std::string_view ending : {"bf16", "hf", "v0.1", "instruct", "chat", "base", "it"})
    drop_last(ending);
  if (parts.size() > 1 && (parts[0] == "meta" || parts[0] == "nvidia")) parts.erase(parts.begin());
  return parts;
}

/// People punctuate a model's name in many ways: "Llama3.1_70B-Instruct" becomes "llama3170b".
std::string preset_key(std::string_view name) {
  std::string key = join(essential_parts(name), "");
  for (const std::string_view variant : {"instruct", "chat", "base"}) {
    if (key.ends_with(variant)) key.resize(key.size() - variant.size());
  }
  return key;
}

/// A size that stands alone is meant as typed: qwen3-17b is not qwen3-1.7b, nor qwen-34b qwen3-4b.
bool has_other_size(std::string_view name, std::string_view known) {
  const Words theirs = name_parts(known);
  std::string spaced = to_lower(name);
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == '-' || letter == '_'; }, ' ');
  const std::vector<std::string_view> words = split(spaced, ' ');
  return std::any_of(words.begin() + 1, words.end(), [&](std::string_view word) {
    const Words size = name_parts(word);
    return size.size() == 2 && size[1] == "b" && !size[0].starts_with('0') &&
           std::search(theirs.begin(), theirs.end(), size.begin(), size.end()) == theirs.end();
  });
}

}  // namespace

std::optional<BuiltInModel> find_built_in_model(std::string_view name, bool is_exact) {
  static const std::map<std::string, std::string> aliases = {
      {"deepseek-r1", "deepseek-v3"},
      {"nemotron-h-56b-base-8k", "nemotron-h-56b"},
      {"gpt3", "gpt3-175b"},
      {"llama-3-405b", "llama-3.1-405b"},
      {"llama-3.3-70b", "llama-3.1-70b"},
      {"qwen3-30b", "qwen3-30b-a3b"},
      {"qwen3-235b", "qwen3-235b-a22b"},
  };
  const auto is_meant = [&](const std::string& known) {
    return is_exact ? essential_parts(known) == essential_parts(name)
                    : preset_key(known) == preset_key(name) && !has_other_size(name, known);
  };
  for (const auto& [known, text] : preset_configs()) {
    if (is_meant(known)) return BuiltInModel{known, text};
  }
  for (const auto& [alias, known] : aliases) {
    if (is_meant(alias)) return BuiltInModel{known, preset_configs().at(known)};
  }
  return std::nullopt;
}

std::vector<std::string> built_in_models() {
  std::vector<std::string> names;
  for (const auto& preset : preset_configs()) names.push_back(preset.first);
  return names;
}

}  // namespace meshwright
