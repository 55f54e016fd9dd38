#include "bridge/dropped_files.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/dumps/dump.h"
#include "meshwright/frameworks/launch_file.h"

namespace meshwright::web {
namespace {

bool succeeds(const auto& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool has_extension(const std::string& name, const Words& extensions) {
  const std::string extension = std::filesystem::path(to_lower(name)).extension().string();
  return std::ranges::count(extensions, extension) > 0;
}

bool is_named_like_a_launch(const std::string& name) {
  return has_extension(name,
                       {".sh", ".bash", ".slurm", ".sbatch", ".yaml", ".yml", ".log", ".out"});
}

bool is_named_in(const std::string& script, const std::string& name) {
  std::string text;
  return script != name && succeeds([&] { text = read_text_file(script); }) &&
         text.find(std::filesystem::path(name).filename().string()) != std::string::npos;
}

/// One key is enough, so that a file with a mistake reaches the reader that can name it.
std::string option_by_keys(const std::string& name) {
  constexpr auto kOptionOfKey = std::to_array<std::pair<const char*, const char*>>({
      {"model_type", "model"},
      {"cluster", "plan"},
      {"base", "device"},
      {"bf16_tflops", "device"},
      {"memory_gib", "device"},
  });
  Json json;
  if (!succeeds([&] { json = Json::parse(read_text_file(name), name); })) return "";
  for (const auto& entry : kOptionOfKey) {
    if (succeeds([&] { JsonField(json, name)[entry.first]; })) return entry.second;
  }
  return "";
}

/// A job's log may hold a node's table too.
bool is_topology(const std::string& name) {
  return !is_named_like_a_launch(name) && succeeds([&] { load_topology(name); }) &&
         !succeeds([&] { read_launch_file(name); });
}

/// Of files whose contents did not say what they are, at most one is used. The rest, like the
/// tokenizer in a model's folder, came along with it.
void place_one_of(const Words& unknown, const std::string& command, Json::Object& values) {
  const auto is_json = [](const std::string& name) { return has_extension(name, {".json"}); };
  if (const auto launch = std::ranges::find_if(unknown, is_named_like_a_launch);
      launch != unknown.end()) {
    values.emplace_back("file", *launch);
  } else if (values.empty() && !unknown.empty()) {
    const auto text = std::ranges::find_if_not(unknown, is_json);
    const bool is_damaged_config = text == unknown.end() && command != "check";
    values.emplace_back(is_damaged_config ? "model" : "file",
                        text == unknown.end() ? unknown.front() : *text);
  }
}

}  // namespace

Json place_dropped_files(const JsonField& question) {
  std::string command = question["command"].text();
  Words dropped;
  for (const JsonField& name : question["dropped"].items()) dropped.push_back(name.text());
  Words scripts = dropped;
  if (command == "check" && question.find("script")) scripts.push_back(question["script"].text());
  Json::Object placed;
  Words unknown;
  for (const std::string& name : dropped) {
    std::string option = option_by_keys(name);
    // What a script names, such as a DeepSpeed config, only has to lie beside it.
    const auto names_it = [&](const std::string& script) { return is_named_in(script, name); };
    if (option != "model" && std::ranges::any_of(scripts, names_it)) continue;
    if (option.empty() && is_topology(name)) option = "topology";
    if (option.empty()) {
      unknown.push_back(name);
    } else {
      placed.emplace_back(option, name);
    }
  }
  place_one_of(unknown, command, placed);
  Json values = Json::Object();
  for (const auto& [option, name] : placed) {
    values.set(option, name);
    if (option == "file") command = "check";
    if (option == "plan") command = "simulate";
  }
  return Json::Object{{"command", command}, {"values", values}};
}

}  // namespace meshwright::web
