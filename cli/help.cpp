#include "help.h"

#include <fmt/format.h>

#include "commands.h"
#include "meshwright/base/text.h"

namespace meshwright::cli {
namespace {

constexpr size_t kHelpColumn = 32;

std::string option_label(const Option& option) {
  if (option.is_positional || option.type == OptionType::flag) return option.spelling();
  return fmt::format("{} {}{}", option.spelling(), option.value_name,
                     option.is_list && !option.is_pairs ? "..." : "");
}

std::string option_help(const Option& option) {
  std::string text = option.help;
  if (!option.choices.empty()) text += fmt::format(" [{}]", join(option.choices, " | "));
  if (!option.aliases.empty()) text += fmt::format(" Also --{}.", join(option.aliases, ", --"));
  return text;
}

std::string usage_line(const Options& options) {
  std::string usage = "meshwright " + options.command();
  for (const Option& option : options.all()) {
    if (option.is_required) {
      usage += " " + option_label(option);
    } else if (option.is_positional) {
      usage += " [" + option_label(option) + "]";
    }
  }
  return usage + " [options]";
}

}  // namespace

void print_overview(Terminal& terminal) {
  terminal.paragraph(
      "Meshwright plans large training jobs: whether one fits, how to split it, how fast it will "
      "run, "
      "what it will cost, and how to launch it with Megatron, MindSpeed, torchtitan, Hugging "
      "Face's "
      "Trainer or plain PyTorch.");
  terminal.heading("Usage");
  terminal.line("  meshwright COMMAND [options]");
  terminal.line("  meshwright COMMAND --help");
  terminal.line("  meshwright --version");
  terminal.heading("Commands");
  for (const Command& command : all_commands()) {
    terminal.entry(fmt::format("  {}", command.name), command.summary, 14);
  }
  terminal.blank();
  terminal.paragraph(
      "Exit status: 0 yes, 1 no (invalid layout, does not fit, no plan), 2 unusable input, "
      "3 check cannot tell.");
  terminal.heading("Example");
  terminal.line(
      "  meshwright plan llama-3.1-8b --device h100-sxm --nodes 2 --seq-length 8k "
      "--global-batch-size 128");
}

void print_help(Terminal& terminal, const Options& options) {
  terminal.paragraph(options.description());
  terminal.heading("Usage");
  terminal.line("  " + usage_line(options));
  std::string heading;
  for (const Option& option : options.all()) {
    if (option.heading != heading) terminal.heading(heading = option.heading);
    terminal.entry("  " + option_label(option), option_help(option), kHelpColumn);
  }
  terminal.heading("For every command");
  terminal.entry("  --json", "Print one JSON object and nothing else.", kHelpColumn);
  terminal.entry("  --help", "Print this page.", kHelpColumn);
  terminal.blank();
  terminal.paragraph(
      "--no-NAME turns a switch off. Sizes may be written 4k or 4_096, underscores work "
      "like dashes, and a file to read may be - for standard input.");
  terminal.heading("Example");
  terminal.line("  " + options.example());
}

}  // namespace meshwright::cli
