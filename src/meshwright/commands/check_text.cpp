#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/commands/check_command.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/commands/plan_text.h"
#include "meshwright/frameworks/megatron/read/flag_edits.h"

namespace meshwright {
namespace {

void print_flag_edits(Terminal& terminal, const CheckResult& result, const Plan& plan,
                      size_t indent) {
  const FlagEdits edits = edits_for(result.launch, result.setting, result.strategy, plan);
  const std::string margin(indent, ' ');
  if (!edits.set.empty()) terminal.line(margin + "set   " + join(edits.set, " "));
  if (!edits.drop.empty()) terminal.line(margin + "drop  " + join(edits.drop, " "));
}

void print_check_verdict(Terminal& terminal, const CheckResult& result) {
  const std::string subject = describe_setting(result.setting);
  if (!result.current) {
    terminal.paragraph(fmt::format("Refused: {} would not start.", subject), Tone::bad);
  } else if (!result.problems.empty()) {
    terminal.paragraph(fmt::format("Does not fit: {} would run out of memory.", subject),
                       Tone::bad);
  } else {
    terminal.paragraph(
        fmt::format("OK: {} fits, at {}.", subject, describe_speed(result.current->prediction)),
        Tone::good);
  }
  if (result.current) print_cautions(terminal, result.setting, *result.current);
  terminal.paragraph(describe_job(result.setting));
  const LoggedFigures& measured = result.launch.measured;
  Words figures;
  if (measured.step_seconds) figures.push_back(format_seconds(*measured.step_seconds) + " a step");
  if (measured.peak_memory_gib)
    figures.push_back(fmt::format("{:.1f} GiB allocated", *measured.peak_memory_gib));
  if (!figures.empty())
    terminal.paragraph(fmt::format("The log itself reports {}.", join(figures, " and ")));
}

void print_problems(Terminal& terminal, const std::vector<Problem>& problems) {
  if (!problems.empty()) terminal.heading("Problems");
  for (const Problem& problem : problems) {
    terminal.entry("  -", problem.message, 4);
    terminal.entry("    fix:", problem.fix, 9);
  }
}

void print_fix(Terminal& terminal, const CheckResult& result, const Fix& fix,
               const std::string& label) {
  constexpr size_t kIndent = 6;
  const Prediction& after = fix.plan.prediction;
  std::string outcome = format_seconds(after.step_seconds) + " a step";
  if (result.current) {
    outcome +=
        fmt::format(" ({:+.1f}%), {:.1f} GiB {}",
                    100 * fix.seconds_lost / result.current->prediction.step_seconds,
                    std::abs(fix.memory_saved_gib), fix.memory_saved_gib < 0 ? "more" : "less");
  }
  const double free_gib =
      result.setting.cluster.device.memory_gib - after.peak_memory_gib - after.reserve_gib;
  terminal.entry(label, fix.change, kIndent);
  terminal.entry("", fmt::format("{}, {:.1f} GiB left free", outcome, free_gib), kIndent);
  print_flag_edits(terminal, result, fix.plan, kIndent);
}

void print_fixes(Terminal& terminal, const CheckResult& result) {
  if (!result.fixes.empty()) {
    const char* order = result.current ? "Fixes, least time lost first" : "Fixes, smallest first";
    terminal.heading(result.problems.empty() ? "If VPP was not meant" : order);
  }
  for (size_t index = 0; index < result.fixes.size(); ++index) {
    print_fix(terminal, result, result.fixes[index], fmt::format("  {}.", index + 1));
  }
  if (result.more_nodes || result.longest_seq_length) terminal.heading("Or change the job");
  if (result.more_nodes) print_fix(terminal, result, *result.more_nodes, "  -");
  if (const std::optional<int> longest = result.longest_seq_length) {
    terminal.entry("  -", fmt::format("sequences of up to {} tokens", with_commas(*longest)), 6);
  }
}

void print_beside_best(Terminal& terminal, const CheckResult& result, const Plan& current) {
  if (!result.best) {
    terminal.heading("The job as it stands");
    return print_plans(terminal, result.setting, {current}, {""});
  }
  const double gain = current.prediction.step_seconds / result.best->prediction.step_seconds - 1;
  terminal.heading(gain < kNotableGain
                       ? "No plan is notably faster"
                       : fmt::format("The best plan is {:.0f}% faster", 100 * gain));
  print_plans(terminal, result.setting, {current, *result.best}, {"yours", "best"});
  if (gain >= kNotableGain) print_flag_edits(terminal, result, *result.best, 2);
}

void print_ignored(Terminal& terminal, const Launch& launch) {
  const Words& flags = launch.ignored_flags;
  if (flags.empty()) return;
  terminal.heading("Flags that are not modelled");
  terminal.entry("",
                 launch.is_log
                     ? fmt::format("{} of the log's arguments; --json lists them.", flags.size())
                     : join(flags, " "),
                 2);
}

}  // namespace

void print(Terminal& terminal, const CheckResult& result) {
  print_check_verdict(terminal, result);
  print_problems(terminal, result.problems);
  terminal.list("Notes", result.notes);
  print_fixes(terminal, result);
  if (result.current) {
    print_beside_best(terminal, result, *result.current);
    print_time(terminal, result.current->prediction);
    print_memory(terminal, result.setting, *result.current);
  }
  const Strategy& strategy = result.strategy;
  if (!strategy.layout.empty() && !result.launch.layout &&
      result.launch.stage_sizes != StageSizes{}) {
    terminal.heading(
        fmt::format("The stage-size flags mean the layout {}", format_layout(strategy.layout)));
    print_stages(terminal, list_stages(PipelineLayout(strategy.layout, strategy.pp)));
  }
  terminal.list("Assumptions", result.assumptions);
  print_ignored(terminal, result.launch);
}

}  // namespace meshwright
