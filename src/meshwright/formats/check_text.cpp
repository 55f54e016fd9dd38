#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/formats/check_command.h"
#include "meshwright/formats/layout_command.h"
#include "meshwright/formats/megatron/flag_edits.h"
#include "meshwright/formats/plan_text.h"

namespace meshwright {
namespace {

void print_flag_edits(Page& page, const CheckResult& result, const Plan& plan, size_t indent) {
  const FlagEdits edits = edits_for(result, plan);
  const std::string margin(indent, ' ');
  if (!edits.set.empty()) page.line(margin + "set   " + join(edits.set, " "));
  if (!edits.drop.empty()) page.line(margin + "drop  " + join(edits.drop, " "));
}

void print_check_verdict(Page& page, const CheckResult& result) {
  const std::string placement = describe_placement(result.setting);
  if (!result.current) {
    page.paragraph(fmt::format("Refused: {} would not start.", placement), Tone::bad);
  } else if (!result.problems.empty()) {
    page.paragraph(fmt::format("Does not fit: {} would run out of memory.", placement), Tone::bad);
  } else {
    page.paragraph(
        fmt::format("OK: {} fits, at {}.", placement, describe_speed(result.current->prediction)),
        Tone::good);
  }
  if (result.current) print_cautions(page, result.setting, *result.current);
  page.paragraph(describe_job(result.setting));
  const LoggedFigures& measured = result.launch.measured;
  Words figures;
  if (measured.step_seconds) figures.push_back(format_seconds(*measured.step_seconds) + " a step");
  if (measured.peak_memory_gib)
    figures.push_back(fmt::format("{:.1f} GiB allocated", *measured.peak_memory_gib));
  if (!figures.empty())
    page.paragraph(fmt::format("The log itself reports {}.", join(figures, " and ")));
}

void print_problems(Page& page, const std::vector<Problem>& problems) {
  if (!problems.empty()) page.heading("Problems");
  for (const Problem& problem : problems) {
    page.entry("  -", problem.message, 4);
    page.entry("    fix:", problem.fix, 9);
  }
}

void print_fix(Page& page, const CheckResult& result, const Fix& fix, const std::string& label) {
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
  page.entry(label, fix.change, kIndent);
  page.entry("", fmt::format("{}, {:.1f} GiB left free", outcome, free_gib), kIndent);
  print_flag_edits(page, result, fix.plan, kIndent);
}

void print_fixes(Page& page, const CheckResult& result) {
  if (!result.fixes.empty()) {
    const char* order = result.current ? "Fixes, least time lost first" : "Fixes, smallest first";
    page.heading(result.problems.empty() ? "If VPP was not meant" : order);
  }
  for (size_t index = 0; index < result.fixes.size(); ++index) {
    print_fix(page, result, result.fixes[index], fmt::format("  {}.", index + 1));
  }
  if (result.more_nodes || result.longest_seq_length) page.heading("Or change the job");
  if (result.more_nodes) print_fix(page, result, *result.more_nodes, "  -");
  if (const std::optional<int> longest = result.longest_seq_length) {
    page.entry("  -", fmt::format("sequences of up to {} tokens", with_commas(*longest)), 6);
  }
}

void print_beside_best(Page& page, const CheckResult& result, const Plan& current) {
  if (!result.best) {
    page.heading("The job as it stands");
    return print_plans(page, result.setting, {current}, {""});
  }
  const double gain = current.prediction.step_seconds / result.best->prediction.step_seconds - 1;
  page.heading(gain < kNotableGain ? "No plan is notably faster"
                                   : fmt::format("The best plan is {:.0f}% faster", 100 * gain));
  print_plans(page, result.setting, {current, *result.best}, {"yours", "best"});
  if (gain >= kNotableGain) print_flag_edits(page, result, *result.best, 2);
}

void print_ignored(Page& page, const Launch& launch) {
  const Words& flags = launch.ignored_flags;
  if (flags.empty()) return;
  page.heading("Flags that are not modelled");
  page.entry("",
             launch.is_log
                 ? fmt::format("{} of the log's arguments; --json lists them.", flags.size())
                 : join(flags, " "),
             2);
}

}  // namespace

void print(Page& page, const CheckResult& result) {
  print_check_verdict(page, result);
  print_problems(page, result.problems);
  page.list("Notes", result.notes);
  print_fixes(page, result);
  if (result.current) {
    print_beside_best(page, result, *result.current);
    print_time(page, result.current->prediction);
    print_memory(page, result.setting, *result.current);
  }
  const Strategy& strategy = result.strategy;
  if (!strategy.layout.empty() && !result.launch.layout &&
      result.launch.stage_sizes != StageSizes{}) {
    page.heading(
        fmt::format("The stage-size flags mean the layout {}", format_layout(strategy.layout)));
    print_stages(page, list_stages(PipelineLayout(strategy.layout, strategy.pp)));
  }
  page.list("Assumptions", result.assumptions);
  print_ignored(page, result.launch);
}

}  // namespace meshwright
