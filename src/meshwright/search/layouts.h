#pragma once

#include <optional>
#include <vector>

#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/space.h"

namespace meshwright {

/// A strategy with its prediction.
struct Candidate {
  Strategy strategy;
  Prediction prediction;
};

/// The costs by which a strategy's layout is balanced. A layer that only some stages recompute
/// counts as not recomputed.
LayerCosts balancing_costs(Estimator& estimator, Strategy variant,
                           const Recomputation& recomputation);

/// The layouts to try before memory is considered: the pinned one, or else the balanced ones and
/// the equal stages that Megatron builds unasked.
std::vector<Stages> starting_layouts(const Space& space, const LayerCosts& costs,
                                     const Strategy& strategy);

/// Moves decoder layers off the ranks that need more than `most_gib`, keeping the time as balanced
/// as that allows. `start` and the result hold what Estimator::predict_safe_memory() gives.
std::optional<Candidate> shift_for_memory(Estimator& estimator, const LayerCosts& costs,
                                          const Candidate& start, double most_gib);

/// The fastest of the starting layouts, whether or not it fits.
Stages fastest_layout(const Space& space, Estimator& estimator, Strategy strategy);

}  // namespace meshwright
