#include "meshwright/tasks/check.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/stage_sizes.h"
#include "meshwright/tasks/meant_launch.h"
#include "meshwright/tasks/simulate.h"
#include "meshwright/tasks/verdict.h"

namespace meshwright {
namespace {

std::optional<Plan> best_within(const Setting& setting, const TrainerLimits& limits) {
  PlanRequest request;
  request.top = 1;
  request.choices = within(limits, {});
  // The planner takes choices that leave it nothing for the user's mistake.
  if (space_of(setting, request.choices).branches().problem) return std::nullopt;
  const PlanResult result = plan(setting, request);
  return result.plans.empty() ? std::nullopt : std::optional(result.plans.front());
}

/// False if the launch's trainer has no way to say the fix.
bool add_edits(const CheckResult& result, Fix& fix) {
  std::optional<LaunchEdits> edits =
      edits_for(result.launch, result.setting, result.strategy, fix.plan);
  if (edits) fix.edits = std::move(*edits);
  return edits.has_value();
}

void offer(Fix fix, CheckResult& result) {
  if (add_edits(result, fix)) result.fixes.push_back(std::move(fix));
}

void add_best_plan(CheckResult& result) {
  Fix best;
  const std::optional<Plan> fastest =
      best_within(result.setting, limits_of(result.launch, result.strategy));
  if (!fastest) return;
  best.plan = *fastest;
  if (!add_edits(result, best)) return;
  result.best = std::move(best.plan);
  result.edits_for_best = std::move(best.edits);
}

/// For a job that does not fit: the longest that would, in round steps that its sizes divide.
std::optional<int> longest_sequence(Setting setting, const Strategy& strategy) {
  constexpr int64_t kRoundTokens = 128;
  const int64_t step = std::lcm(kRoundTokens, int64_t{2} * strategy.tp * strategy.cp);
  int64_t fitting = 0;
  int64_t too_many = (setting.job.seq_length + step - 1) / step;
  while (too_many - fitting > 1) {
    const int64_t steps = std::midpoint(fitting, too_many);
    setting.job.seq_length = static_cast<int>(steps * step);
    Estimator estimator = estimator_of(setting);
    (estimator.predict_memory(strategy).fits ? fitting : too_many) = steps;
  }
  return fitting > 0 ? std::optional(static_cast<int>(fitting * step)) : std::nullopt;
}

/// Swap is the one fault of a setting that find_fixes() can mend.
bool is_valid_but_for_swap(Setting setting) {
  setting.job.swap_optimizer = false;
  try {
    require_valid(setting);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void add_fixes(CheckResult& result) {
  Fixes fixes =
      find_fixes(result.setting, result.strategy, limits_of(result.launch, result.strategy));
  for (Fix& fix : fixes.on_same_nodes) offer(std::move(fix), result);
  if (fixes.on_more_nodes && add_edits(result, *fixes.on_more_nodes))
    result.more_nodes = std::move(fixes.on_more_nodes);
}

void add_overflow(Problem overflow, CheckResult& result) {
  add_fixes(result);
  result.longest_seq_length = longest_sequence(result.setting, result.strategy);
  if (!result.fixes.empty()) {
    overflow.fix = "the cheapest change is " + result.fixes.front().change;
  } else if (result.more_nodes) {
    overflow.fix = "no strategy fits on these nodes; use " + result.more_nodes->change;
  }
  result.problems.push_back(std::move(overflow));
}

/// For a job whose sizes are accepted, though some other flag may not be.
void predict_launch(CheckResult& result) {
  const SimulateResult simulated = simulate(result.setting, result.strategy);
  for (const std::string& line : simulated.assumptions) add_once(result.assumptions, line);
  for (const std::string& line : simulated.warnings) add_once(result.warnings, line);
  for (const std::string& name : result.launch.unset_variables) {
    const auto needed = simulated.plan.environment.find(name);
    if (needed == simulated.plan.environment.end()) continue;
    result.warnings.push_back(
        fmt::format("this job needs {}={}, which the launch does not set", name, needed->second));
  }
  if (result.problems.empty()) result.current = simulated.plan;
  if (simulated.problem) {
    add_overflow(*simulated.problem, result);
  } else if (result.current) {
    add_best_plan(result);
  } else {
    offer({"keep the strategy, and correct the flags", simulated.plan,
           result.setting.cluster.hosts(), result.setting.job.swap_optimizer},
          result);
  }
}

/// A layout written for a larger PP is still valid on a smaller one, where it turns VPP on.
void offer_plain_pipeline(CheckResult& result) {
  const Strategy& strategy = result.strategy;
  const Model& model = result.setting.model;
  std::optional<Fix> plain =
      result.current ? fix_without_vpp(result.setting, strategy) : std::nullopt;
  const Stages stages = plain ? plain->plan.strategy.layout
                              : spread_layers(strategy.pp, model.num_layers(), model.mtp_layers);
  result.notes.push_back(in_launch_terms(
      result.launch,
      fmt::format("The layout has {0} stages, which on PP {1} is valid and means VPP {2}: {2} "
                  "virtual stages "
                  "on each rank. If it was written for PP {0}, this one has {1} stages: "
                  "--pipeline-model-parallel-layout {3}",
                  strategy.layout.size(), strategy.pp, strategy.vpp,
                  shell_quote(format_layout(stages)))));
  if (!plain || std::ranges::count(result.fixes, plain->change, &Fix::change) > 0 ||
      !add_edits(result, *plain))
    return;
  const auto place =
      std::ranges::upper_bound(result.fixes, plain->seconds_lost, {}, &Fix::seconds_lost);
  result.fixes.insert(place, std::move(*plain));
}

}  // namespace

CheckResult check(const Launch& launch, const Cluster& cluster) {
  const PlacedLaunch placed = place_launch(launch, cluster);
  CheckResult result{.launch = launch,
                     .setting = placed.setting,
                     .strategy = placed.strategy,
                     .problems = placed.problems,
                     .assumptions = launch.assumptions,
                     .warnings = placed.warnings};
  if (placed.setting_is_valid && placed.strategy_is_valid) {
    predict_launch(result);
  } else if (is_valid_but_for_swap(result.setting)) {
    add_fixes(result);
  }
  const Strategy& strategy = result.strategy;
  const bool is_best = result.best && result.best->strategy == strategy;
  const bool has_layout_flag = launch.layout && !launch.flags.contains("hybrid-layer-pattern");
  if (has_layout_flag && !strategy.layout.empty() && strategy.vpp > 1 && !is_best) {
    offer_plain_pipeline(result);
  }
  if (launch.meant) result.notes.push_back(describe_meant_launch(launch, cluster));
  settle_verdict(placed.unmodelled, result);
  return result;
}

}  // namespace meshwright
