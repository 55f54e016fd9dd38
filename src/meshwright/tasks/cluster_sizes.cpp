#include "meshwright/tasks/cluster_sizes.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/search/climb.h"
#include "meshwright/search/ties.h"

namespace meshwright {
namespace {

/// If nothing down to a part this many times smaller beats the whole, nothing smaller is tried.
constexpr int kLeastPart = 2;

bool is_power_of_two(int count) {
  return std::has_single_bit(static_cast<unsigned>(count));
}

OddFactors kind_of_factor(int odd, const Job& job) {
  if (odd <= 3) return odd == 1 ? OddFactors::none : OddFactors::three;
  return job.global_batch_size % odd == 0 ? OddFactors::of_the_batch : OddFactors::any;
}

/// Half the devices run twice the kernels, so they can be faster only where those take under half
/// of the step.
bool is_mostly_kernels(const Prediction& prediction) {
  const ComputeByKind& kinds = prediction.compute_by_kind;
  return 2 * (kinds.gemm_seconds + kinds.attention_seconds + kinds.memory_bound_seconds) >=
         prediction.step_seconds;
}

}  // namespace

std::vector<int> node_counts(const Setting& setting, const StrategyChoices& choices, int most,
                             OddFactors factors) {
  constexpr int kLargestOddFactor = 15;
  int64_t unit = 1;
  for (const std::optional<int> pinned : {choices.tp, choices.cp, choices.pp, choices.dp}) {
    const auto size = static_cast<unsigned>(std::max(pinned.value_or(1), 1));
    unit = std::min<int64_t>(unit * (size >> std::countr_zero(size)), limits::kDevices);
  }
  unit /= std::gcd<int64_t, int64_t>(unit, setting.cluster.devices_in(Tier::host));
  std::vector<int> counts;
  for (int odd = 1; odd <= kLargestOddFactor; odd += 2) {
    if (kind_of_factor(odd, setting.job) > factors) continue;
    for (int64_t count = unit * odd; count <= most; count *= 2)
      counts.push_back(static_cast<int>(count));
  }
  std::ranges::sort(counts);
  return counts;
}

Setting on_nodes(Setting setting, int nodes) {
  setting.cluster = with_hosts(std::move(setting.cluster), nodes);
  return setting;
}

std::optional<Plan> quick_plan(const Setting& setting, const StrategyChoices& choices,
                               const Strategy& start, double seconds_to_beat) {
  if (!rules_of(setting).job_problems().empty()) return std::nullopt;
  std::optional<Candidate> found = climb(space_of(setting, choices), start, seconds_to_beat);
  if (!found) return std::nullopt;
  Estimator estimator = estimator_of(setting);
  return make_plan(setting, estimator, std::move(found->strategy), std::move(found->prediction));
}

std::optional<SizedPlan> find_fewer_nodes(const PlanResult& whole, const PlanRequest& request) {
  const int given = whole.setting.cluster.hosts();
  int least = 1;
  double to_beat = std::numeric_limits<double>::infinity();
  Strategy start;
  if (!whole.plans.empty()) {
    const Plan& best = whole.plans.front();
    if (is_power_of_two(whole.setting.cluster.size()) && is_mostly_kernels(best.prediction))
      return std::nullopt;
    to_beat = best.prediction.step_seconds / kTie;
    start = best.strategy;
  } else if (whole.shortfall) {
    least = whole.shortfall->fewest_nodes.value_or(given);
  }

  std::optional<SizedPlan> fastest;
  std::vector<int> counts = node_counts(whole.setting, request.choices, given - 1, OddFactors::any);
  const std::vector<int> round =
      node_counts(whole.setting, request.choices, given - 1, OddFactors::of_the_batch);
  std::ranges::reverse(counts);
  for (const int nodes : counts) {
    if (nodes < least || (!fastest && !whole.plans.empty() && kLeastPart * nodes < given)) break;
    Setting part = on_nodes(whole.setting, nodes);
    // The plan of a round count also guides the next search, so it is wanted even if it is slower.
    std::optional<Plan> found = std::ranges::binary_search(round, nodes)
                                    ? quick_plan(part, request.choices, start)
                                    : quick_plan(part, request.choices, start, to_beat);
    if (!found) continue;
    start = found->strategy;
    // Below a power of two that keeps its devices busy, nothing is faster.
    const bool is_last = is_power_of_two(nodes) && (is_mostly_kernels(found->prediction) ||
                                                    found->prediction.step_seconds >= to_beat);
    if (found->prediction.step_seconds < to_beat) {
      to_beat = found->prediction.step_seconds;
      fastest = {std::move(part), std::move(*found)};
    }
    if (is_last) break;
  }
  if (!fastest) return std::nullopt;
  PlanRequest first_row = request;
  first_row.top = 1;
  PlanResult full = plan(fastest->setting, first_row);
  if (!full.plans.empty()) fastest->plan = std::move(full.plans.front());
  return fastest;
}

}  // namespace meshwright
