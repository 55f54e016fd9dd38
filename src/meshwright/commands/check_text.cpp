#include <cmath>
#include <set>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/commands/check_command.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/commands/plan_text.h"
#include "meshwright/report/training_summary.h"
#include "meshwright/tasks/unmodelled.h"

namespace meshwright {
namespace {

void print_edits(Terminal& terminal, const LaunchEdits& edits, size_t indent) {
  const std::string margin(indent, ' ');
  if (!edits.set.empty()) terminal.line(margin + "set   " + join(edits.set, " "));
  if (!edits.drop.empty()) terminal.line(margin + "drop  " + join(edits.drop, " "));
  if (!edits.exports.empty()) terminal.line(margin + "export " + join(edits.exports, " "));
}

std::string outcome_with_speed(const CheckResult& result) {
  const bool fits = result.current && result.current->prediction.fits;
  return outcome_as_modelled(result) +
         (fits ? ", at " + describe_speed(result.current->prediction) : "");
}

void print_answer(Terminal& terminal, const CheckResult& result) {
  const std::string subject = describe_setting(result.setting);
  const std::string outcome = outcome_with_speed(result);
  switch (result.verdict) {
    case Verdict::ok:
      return terminal.paragraph(fmt::format("OK: {} {}.", subject, outcome), Tone::good);
    case Verdict::does_not_fit:
      return terminal.paragraph(fmt::format("Does not fit: {} {}.", subject, outcome), Tone::bad);
    case Verdict::refused:
      terminal.paragraph(fmt::format("Refused: {} would not start.", subject), Tone::bad);
      if (result.current) terminal.paragraph(fmt::format("The job that was meant {}.", outcome));
      return;
    case Verdict::cannot_tell: break;
  }
  terminal.paragraph(
      fmt::format("Cannot tell: {} could change the verdict.", list_names(result.unmodelled)),
      Tone::caution);
  for (const std::string& line : describe_unmodelled(result.unmodelled))
    terminal.entry("  -", line, 4);
  terminal.paragraph(fmt::format("As modelled, {} {}.", subject, outcome));
  std::set<std::string> asked;
  for (const Unmodelled& one : result.unmodelled) {
    if (asked.insert(one.question).second) terminal.entry("Question:", one.question, 10);
  }
}

void print_check_verdict(Terminal& terminal, const CheckResult& result) {
  print_answer(terminal, result);
  if (!result.disregarded.empty()) {
    terminal.paragraph(fmt::format("The figures leave out {}; the warnings say how.",
                                   list_names(result.disregarded)),
                       Tone::caution);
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

void print_problems(Terminal& terminal, const CheckResult& result) {
  if (result.problems.empty()) return;
  terminal.heading(result.verdict == Verdict::cannot_tell ? "Problems, as modelled" : "Problems");
  for (const Problem& problem : result.problems) {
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
  if (fix.plan.training) terminal.entry("", describe_training(*fix.plan.training), kIndent);
  print_edits(terminal, fix.edits, kIndent);
}

void print_fixes(Terminal& terminal, const CheckResult& result) {
  if (!result.fixes.empty()) {
    const char* order = result.current ? "Fixes, least time lost first" : "Fixes, smallest first";
    const bool runs = result.current && result.current->prediction.fits;
    terminal.heading(runs ? "If VPP was not meant" : order);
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
  if (gain >= kNotableGain) print_edits(terminal, result.edits_for_best, 2);
}

}  // namespace

void print(Terminal& terminal, const CheckResult& result) {
  print_check_verdict(terminal, result);
  print_problems(terminal, result);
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
}

}  // namespace meshwright
