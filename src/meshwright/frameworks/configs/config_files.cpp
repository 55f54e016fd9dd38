#include "meshwright/frameworks/configs/config_files.h"

#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/configs/yaml.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

constexpr size_t kMostConfigFiles = 64;

/// The place of the brace that closes the first one; npos if none does.
size_t closing_brace(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{') ++depth;
    if (text[at] == '}' && --depth == 0) return at;
  }
  return std::string_view::npos;
}

}  // namespace

ConfigFiles::ConfigFiles(const LaunchFiles& files, const shell::Environment& settings,
                         std::map<std::string, std::string> written, Launch& launch)
    : files_(files), settings_(settings), written_(std::move(written)), launch_(launch) {}

std::optional<ConfigFiles::File> ConfigFiles::find(const std::string& name, std::string near) {
  if (const auto written = written_.find(name); written != written_.end())
    return File{name, written->second};
  if (!files_.read || name.empty() || shell::first_hole(name)) return std::nullopt;
  std::vector<std::filesystem::path> folders;
  if (near.empty()) {
    folders.emplace_back(files_.working_folder);
    near = files_.path;
  }
  for (std::filesystem::path above = near;
       above.has_relative_path() && std::ssize(folders) < limits::kNesting;)
    folders.push_back(above = above.parent_path());
  for (const std::filesystem::path& folder : folders) {
    std::string path = (folder / name).lexically_normal().string();
    if (std::optional<std::string> text = files_.read(path))
      return File{std::move(path), std::move(*text)};
  }
  return std::nullopt;
}

Config ConfigFiles::load(const File& file) {
  const std::string name = shell::show_holes(file_name_of(file.path));
  loaded_.push_back(name);
  if (loaded_.size() > kMostConfigFiles) {
    throw Error(fmt::format("a job may be spread over at most {} config files", kMostConfigFiles),
                fmt::format("check whether {} extends itself", excerpt(name)));
  }
  // What a script leaves open in a file that it writes is a variable of the file.
  const Config parsed = resolved(parse_config(shell::show_holes(file.text), name));
  Config config;
  for (ConfigEntry entry : parsed.entries()) {
    entry.file = name;
    config.add(std::move(entry));
  }
  return config;
}

Config ConfigFiles::require(const std::string& name, std::string_view option) {
  if (const std::optional<File> file = find(name)) return load(*file);
  const std::string variable = shell::first_hole(name).value_or("");
  throw Error(
      fmt::format("{} names {}, which cannot be found", option, excerpt(shell::show_holes(name))),
      variable.empty() || variable == "0" ? "check the job in the folder from which it is launched"
                                          : fmt::format("give --set {}=VALUE", variable));
}

Config ConfigFiles::resolved(const Config& config) {
  Config result;
  for (ConfigEntry entry : config.entries()) {
    for (std::string& value : entry.values) value = expand(value, config, 0);
    if (entry.values == Words{"null"}) entry.values.clear();
    result.add(std::move(entry));
  }
  return result;
}

std::string ConfigFiles::expand(std::string_view text, const Config& config, int depth) {
  constexpr size_t kBytesOfAStep = 16;
  expanded_bytes_ += text.size() + kBytesOfAStep;
  if (depth > limits::kNesting || std::cmp_greater(expanded_bytes_, limits::kFileBytes)) {
    throw Error(fmt::format("the references in {} are nested over {} deep, or take over {} MiB",
                            excerpt(text), limits::kNesting, limits::kFileBytes >> 20),
                "check whether a key refers to itself");
  }
  std::string result;
  for (size_t dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    result += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const std::string name = shell::leading_name(text);
    if (!name.empty()) {
      result += value_of(name, config, depth);
      text.remove_prefix(name.size());
    } else if (!text.starts_with('{')) {
      result += '$';
    } else if (const size_t end = closing_brace(text); end != std::string_view::npos) {
      result += value_of(text.substr(1, end - 1), config, depth);
      text.remove_prefix(end + 1);
    } else {
      return result += fmt::format("${}", text);
    }
  }
  return result += text;
}

std::string ConfigFiles::value_of(std::string_view reference, const Config& config, int depth) {
  const bool has_resolver = reference.starts_with("oc.env:") || reference.starts_with("oc.select:");
  if (has_resolver) reference.remove_prefix(reference.find(':') + 1);
  const size_t end = reference.find(has_resolver ? ',' : ':');
  const std::string name(trim(reference.substr(0, end)));
  if (const ConfigEntry* other = config.find(name);
      other != nullptr && other->values[0].find(name) == std::string::npos)
    return expand(other->values[0], config, depth + 1);
  mentioned_.insert(name);
  for (const shell::Environment* known : {&settings_, &launch_.environment}) {
    const auto found = known->find(name);
    if (found == known->end()) continue;
    expanded_bytes_ += found->second.size();
    return found->second + expand("", config, depth);
  }
  if (end == std::string_view::npos) return shell::unset_hole(shell::leading_name(name));
  std::string_view fallback = trim(reference.substr(end + 1));
  // The shell's `${NAME:-default}`.
  if (!has_resolver && fallback.starts_with('-')) fallback.remove_prefix(1);
  defaulted_.insert(name);
  return expand(fallback, config, depth + 1);
}

void ConfigFiles::note_assumptions() {
  if (!loaded_.empty())
    launch_.assumptions.push_back(fmt::format("The job is read with {}.", join(loaded_, ", ")));
  if (defaulted_.empty()) return;
  launch_.assumptions.push_back(
      fmt::format("The config's own defaults stand for {} (--set NAME=VALUE).",
                  join({defaulted_.begin(), defaulted_.end()}, ", ")));
}

}  // namespace meshwright
