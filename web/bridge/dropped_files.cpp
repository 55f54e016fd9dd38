#include "bridge/dropped_files.h"

#include <algorithm>
#include <filesystem>

#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/commands/plan_file.h"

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

bool is_model_config(const std::string& name) {
  return succeeds([&] {
    const Json json = Json::parse(read_text_file(name), name);
    JsonField(json, name)["model_type"];
  });
}

bool is_named_in(const std::string& script, const std::string& name) {
  std::string text;
  return script != name && succeeds([&] { text = read_text_file(script); }) &&
         text.find(std::filesystem::path(name).filename().string()) != std::string::npos;
}

/// The option that takes the file. A damaged config goes to the reader that can say what is wrong.
std::string option_for(const std::string& name, const std::string& command) {
  if (is_model_config(name)) return "model";
  if (succeeds([&] { load_plan(name); })) return "plan";
  if (succeeds([&] { load_device(name); })) return "device";
  return command != "check" && to_lower(name).ends_with(".json") ? "model" : "file";
}

}  // namespace

Json place_dropped_files(const JsonField& question) {
  std::string command = question["command"].text();
  Words dropped;
  for (const JsonField& name : question["dropped"].items()) dropped.push_back(name.text());
  Words scripts = dropped;
  if (command == "check" && question.find("script")) scripts.push_back(question["script"].text());
  Json values = Json::Object();
  for (const std::string& name : dropped) {
    // What a script names, such as a DeepSpeed config, only has to lie beside it.
    const auto names_it = [&](const std::string& script) { return is_named_in(script, name); };
    if (!is_model_config(name) && std::ranges::any_of(scripts, names_it)) continue;
    const std::string option = option_for(name, command);
    values.set(option, name);
    if (option == "file") command = "check";
    if (option == "plan") command = "simulate";
  }
  return Json::Object{{"command", command}, {"values", values}};
}

}  // namespace meshwright::web
