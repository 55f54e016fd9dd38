#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "meshwright/commands/validate_command.h"

namespace meshwright {
namespace {

void print_step_errors(Terminal& terminal, const ValidationSummary& summary) {
  std::vector<TableRow> rows = {{"", "", "runs", "mean", "worst", "bias"}};
  const auto add = [&](const std::string& label, const std::vector<ErrorSummary>& groups) {
    for (const ErrorSummary& group : groups) {
      rows.push_back({&group == groups.data() ? label : "", group.name, std::to_string(group.runs),
                      format_percent(group.mean_error), format_percent(group.worst_error),
                      fmt::format("{:+.1f}%", 100 * group.bias)});
    }
  };
  if (summary.overall.runs > 0) add("all", {summary.overall});
  add("grade", summary.by_grade);
  add("device", summary.by_device);
  add("family", summary.by_family);
  if (summary.superseded.runs > 0) add("not above", {summary.superseded});
  if (rows.size() == 1) return;
  terminal.heading("Error of the step time");
  terminal.table(rows, "llrrrr");
  if (summary.overall.runs == 0) return;
  terminal.line(
      fmt::format("  {} of the times lie in their range, whose median is {:.2f} from low to high.",
                  format_percent(summary.ranges.held), summary.ranges.median_ratio));
}

void print_memory_errors(Terminal& terminal, const ValidationSummary& summary) {
  std::vector<std::string> lines;
  if (const ErrorSummary& memory = summary.memory; memory.runs > 0) {
    lines.push_back(fmt::format("The peak is off by {} on average and {} at worst, over {}.",
                                format_percent(memory.mean_error),
                                format_percent(memory.worst_error), counted(memory.runs, "run")));
  }
  if (summary.ran > 0) {
    lines.push_back(fmt::format("{} of {} that ran are predicted to fit.",
                                summary.ran_and_predicted_to_fit, counted(summary.ran, "run")));
  }
  if (summary.out_of_memory > 0) {
    lines.push_back(fmt::format("{} of {} that ran out of memory are predicted to.",
                                summary.out_of_memory_and_predicted,
                                counted(summary.out_of_memory, "run")));
  }
  terminal.list("Memory", lines);
}

void print_furthest_runs(Terminal& terminal, std::vector<PredictedRun> runs) {
  const auto error = [](const PredictedRun& run) {
    return run.step_seconds / run.measured_step_seconds.value_or(run.step_seconds) - 1;
  };
  std::ranges::stable_sort(runs, std::greater(), [&](auto& run) { return std::abs(error(run)); });
  constexpr size_t kMostShown = 10;
  terminal.heading(runs.size() > kMostShown ? "The runs furthest off (--json has them all)"
                                            : "Runs");
  runs.resize(std::min(runs.size(), kMostShown));
  std::vector<TableRow> rows = {{"run", "predicted", "measured", "error", "peak GiB", "fits"}};
  for (const PredictedRun& run : runs) {
    const std::optional<double> measured = run.measured_step_seconds;
    rows.push_back({run.id, format_seconds(run.step_seconds),
                    measured ? format_seconds(*measured) : "",
                    measured ? fmt::format("{:+.1f}%", 100 * error(run)) : "",
                    fmt::format("{:.1f}", run.peak_memory_gib), run.fits ? "yes" : "no"});
  }
  terminal.table(rows, "lrrrrl");
}

}  // namespace

std::string format_percent(double fraction) {
  return fmt::format("{:.1f}%", 100 * fraction);
}

void print_constants(Terminal& terminal, const std::vector<FittedConstant>& constants,
                     const std::string& before, const std::string& after) {
  std::vector<TableRow> rows = {{"constant", before, after}};
  for (const FittedConstant& constant : constants) {
    rows.push_back({constant.name, fmt::format("{:.3g}", constant.before),
                    fmt::format("{:.3g}", constant.after)});
  }
  terminal.table(rows, "lrr");
}

void print(Terminal& terminal, const ValidateResult& result) {
  terminal.paragraph(
      fmt::format("Predicted {} {}.", counted(std::ssize(result.runs), "run"),
                  result.left_out == LeftOut::nothing ? "with the devices' constants as they stand"
                  : result.left_out == LeftOut::models
                      ? "with each model left out of the fit in turn"
                      : "with each source left out of the fit in turn"),
      Tone::strong);
  print_step_errors(terminal, result.summary);
  print_memory_errors(terminal, result.summary);
  if (!result.summary.sweeps.empty()) {
    terminal.heading("The run ranked first, against each sweep's best");
    std::vector<TableRow> rows = {{"sweep", "runs", "slower by"}};
    for (const SweepSummary& sweep : result.summary.sweeps) {
      rows.push_back({sweep.name, std::to_string(sweep.runs), format_percent(sweep.loss)});
    }
    terminal.table(rows, "lrr");
  }
  print_furthest_runs(terminal, result.runs);
  if (result.fitted.empty()) return;
  terminal.heading("Constants, fitted to all runs");
  print_constants(terminal, result.fitted, "prior", "fitted");
}

}  // namespace meshwright
