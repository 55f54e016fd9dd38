#include "meshwright/report/training_summary.h"

#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/report/wording.h"

namespace meshwright {
namespace {

std::string format_duration(double seconds) {
  if (seconds < 120) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

std::string format_amount(double amount) {
  constexpr double kMostDigits = 1e15;
  if (amount >= kMostDigits) return fmt::format("{:.3g}", amount);
  return amount < 100 ? fmt::format("{:.2f}", amount) : with_commas(std::llround(amount));
}

std::string format_days(double days) {
  if (days < 0.995) return fmt::format("{:.2g}", days);
  return days < 100 ? fmt::format("{:.1f}", days) : format_amount(days);
}

std::string format_days_range(const Training& training) {
  const std::vector<double>& range = training.days_range;
  return range.empty() ? "" : format_days(range.front()) + " to " + format_days(range.back());
}

std::string describe_training(const Training& training) {
  const std::vector<double>& range = training.days_range;
  std::string length = format_days(training.days) + " days";
  std::string likely = format_days_range(training);
  if (training.days < 1) {
    constexpr double kDaySeconds = 86400;
    const auto in_hours = [](double days) { return format_duration(days * kDaySeconds); };
    length = in_hours(training.days);
    if (!range.empty()) likely = in_hours(range.front()) + " to " + in_hours(range.back());
  }
  return fmt::format("{} tokens take {}{} and {} device hours{}.",
                     format_quantity(static_cast<double>(training.tokens)), length,
                     likely.empty() ? "" : " (likely " + likely + ")",
                     format_amount(training.device_hours),
                     training.cost ? ", and cost " + format_amount(*training.cost) : "");
}

std::string describe_checkpoints(const Training& training) {
  const std::string failures = fmt::format(
      "Goodput is {:.1f}%, with {:.1f} failures expected and {} to restart after each.",
      100 * training.goodput, training.failures, format_duration(training.restart_seconds));
  if (training.checkpoint_interval_steps == training.steps)
    return failures + " No save before the end pays for itself.";
  return fmt::format("{} Save every {} ({}); a save of {:.1f} GiB takes {}.", failures,
                     counted(training.checkpoint_interval_steps, "step"),
                     format_duration(training.checkpoint_interval_seconds), training.checkpoint_gib,
                     format_duration(training.checkpoint_seconds));
}

std::string describe_fewer_nodes(const PlanResult& result, const SizedPlan& part) {
  const int nodes = part.setting.cluster.hosts();
  return fmt::format("Part of the cluster {}: {} a step on {} of the {} (--nodes {}).",
                     result.plans.empty() ? "can run it" : "is faster",
                     format_seconds(part.plan.prediction.step_seconds), with_commas(nodes),
                     counted(result.setting.cluster.hosts(), "node"), nodes);
}

}  // namespace meshwright
