#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "meshwright/tasks/plan.h"

// The same job on other numbers of nodes.

namespace meshwright {

/// The odd factors that a count of nodes may have, each with those before it. The later, the fewer
/// the splits: DP can take a factor of the global batch, and only PP is likely to take any other.
enum class OddFactors { none, three, of_the_batch, any };

/// The counts up to `most` that are a power of two times such a factor of at most 15, ascending.
/// Odd factors of pinned sizes multiply them all.
std::vector<int> node_counts(const Setting& setting, const StrategyChoices& choices, int most,
                             OddFactors factors);

Setting on_nodes(Setting setting, int nodes);

/// A good plan, by a local search from the split of `start`. Absent if it finds nothing that
/// fits and beats the time.
std::optional<Plan> quick_plan(const Setting& setting, const StrategyChoices& choices,
                               const Strategy& start,
                               double seconds_to_beat = std::numeric_limits<double>::infinity());

/// The fastest part of the result's cluster, if it beats the whole or the whole has no plan.
std::optional<SizedPlan> find_fewer_nodes(const PlanResult& whole, const PlanRequest& request);

}  // namespace meshwright
