#include "bridge/form.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "bridge/commands.h"
#include "meshwright/base/limits.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/model/config.h"

namespace meshwright::web {
namespace {

/// An option that is in sight from the start, under a name in plain words.
struct CommonField {
  std::string_view option;
  std::string_view label;
  std::string_view hint;  ///< Shown while the field is empty.
  std::string_view commands;
};

constexpr auto kCommonFields = std::to_array<CommonField>({
    {"file", "Launch script, YAML or log", "Paste it here. Nothing in it is executed.", "check"},
    {"model", "Model", "a name, or drop a config.json", "plan size simulate"},
    {"model", "Model", "as the script says", "check"},
    {"device", "Device", "a name, or drop a device file", "plan size check simulate"},
    {"devices", "Devices", "in all", "plan simulate"},
    {"nodes", "or nodes", "", "plan simulate"},
    {"devices", "Devices", "as in the script", "check"},
    {"nodes", "or nodes", "as in the script", "check"},
    {"set", "Variables", "TP=4, one on each line", "check"},
    {"seq-length", "Sequence length", "4k", "plan size simulate"},
    {"global-batch-size", "Global batch", "sequences", "plan size simulate"},
    {"framework", "Framework", "default", "plan size check simulate"},
    {"precision", "Precision", "default", "plan size check simulate"},
    {"lora-rank", "LoRA rank", "no LoRA", "plan size simulate"},
    {"base-precision", "LoRA base weights", "default", "plan size simulate"},
    {"tp", "Tensor parallel", "1", "simulate"},
    {"pp", "Pipeline parallel", "1", "simulate"},
    {"ep", "Expert parallel", "1", "simulate"},
    {"recompute", "Recompute", "default", "simulate"},
    {"tokens", "Tokens to train on", "such as 300b", "plan size check simulate"},
    {"price-per-device-hour", "Device price per hour", "such as 2.50", "plan size check simulate"},
    {"days", "Deadline in days", "none", "size"},
    {"max-nodes", "Most nodes", "no limit", "size"},
});

/// Which element of a form takes the option.
const char* control_of(const Option& option) {
  if (option.name == "file") return "script";
  if (option.name == "trace" || option.type == OptionType::flag) return "menu";
  if (option.type == OptionType::path) return "file";
  if (option.is_pairs) return "lines";
  return option.choices.empty() || option.is_list ? "text" : "menu";
}

Words choices_of(const Option& option) {
  if (option.name == "model") return built_in_models();
  if (option.name == "device") return built_in_devices();
  if (option.name == "trace") return {kTraceFile};
  return option.type == OptionType::flag ? Words{"true", "false"} : option.choices;
}

/// The options that cannot be given with this one.
Words rivals_of(const Option& option, const Options& options) {
  Words rivals = option.replaced;
  for (const Option& other : options.all()) {
    if (std::ranges::count(other.replaced, option.name) > 0) rivals.push_back(other.name);
  }
  return rivals;
}

/// The form's filter searches this, so it has the other names too.
std::string help_of(const Option& option) {
  std::string help = option.help;
  if (option.is_list && !option.choices.empty())
    help += " Any of " + join(option.choices, ", ") + ".";
  if (!option.aliases.empty()) help += " Also --" + join(option.aliases, ", --") + ".";
  return help;
}

Json describe_field(const Option& option, const Options& options) {
  return Json::Object{{"name", option.name},
                      {"label", "--" + option.name},
                      {"hint", ""},
                      {"help", help_of(option)},
                      {"control", control_of(option)},
                      {"choices", choices_of(option)},
                      {"required", option.is_required},
                      {"rivals", rivals_of(option, options)}};
}

Json describe_form(const Options& options) {
  Json::Array common;
  Words placed;
  for (const CommonField& field : kCommonFields) {
    if (std::ranges::count(split_words(field.commands), options.command()) == 0) continue;
    const Option* option = options.find(field.option);
    if (option == nullptr) throw std::logic_error("no option " + std::string(field.option));
    common.push_back(
        describe_field(*option, options).set("label", field.label).set("hint", field.hint));
    placed.push_back(option->name);
  }
  Json::Array others;
  for (const Option& option : options.all()) {
    if (has_field(option) && std::ranges::count(placed, option.name) == 0)
      others.push_back(describe_field(option, options).set("section", option.heading));
  }
  return Json::Object{{"common", common}, {"others", others}};
}

}  // namespace

bool has_field(const Option& option) {
  constexpr std::array kLeftOut{"threads", "output", "report", "write-launch"};
  return std::ranges::count(kLeftOut, option.name) == 0;
}

Json describe_forms() {
  Json forms;
  for_each_command([&](const auto& /*command*/, const Options& options) {
    forms.set(options.command(), describe_form(options));
  });
  return Json::Object{{"forms", forms}, {"file_bytes", limits::kFileBytes}};
}

}  // namespace meshwright::web
