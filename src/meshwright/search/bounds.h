#pragma once

#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/space.h"

namespace meshwright {

/// What a strategy takes at the least, whatever its layout and VPP: some rank has at least the mean
/// share of the layers, and keeps the activations of at least one micro-batch.
struct LowerBound {
  double step_seconds = 0;
  double resident_gib = 0;
  double needed_gib = 0;  ///< With activations.

  /// For a bound from balancing_costs(), whose activations are too many under partial recompute.
  double least_gib(const Recomputation& recomputation) const {
    return recomputation.is_partial() ? resident_gib : needed_gib;
  }
};
LowerBound lower_bound_of(const LayerCosts& costs, const Space& space, const Strategy& strategy);

/// No strategy of the branch that fits is faster than this. It is infinite if none can fit.
double least_branch_seconds(const Space& space, Estimator& estimator, const Branch& branch);

}  // namespace meshwright
