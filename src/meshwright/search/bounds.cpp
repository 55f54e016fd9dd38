#include "meshwright/search/bounds.h"

#include <algorithm>
#include <limits>

#include "meshwright/base/units.h"
#include "meshwright/search/fast_paths.h"

namespace meshwright {

LowerBound lower_bound_of(const LayerCosts& costs, const Space& space, const Strategy& strategy) {
  const LayerCost total = costs.total(space.model().mtp_layers);
  // The estimator adds the same costs in another order, so allow for rounding.
  const double share = (1 - 1e-9) / strategy.pp;
  const int micro_batches = space.job().global_batch_size / (strategy.dp * strategy.micro_batch);
  return {.step_seconds = share * micro_batches * total.seconds,
          .resident_gib = share * total.resident_bytes / kGiB,
          .needed_gib = share * (total.resident_bytes + total.activation_bytes) / kGiB};
}

double least_branch_seconds(const Space& space, Estimator& estimator, const Branch& branch) {
  double least = std::numeric_limits<double>::infinity();
  // Variants recompute nothing, and recompute only ever adds time.
  for (Strategy& variant : space.variants(branch)) {
    set_open_fast_paths(space.rules(), space.choices(), /*graphs=*/true, variant);
    for (const int micro_batch : branch.micro_batches) {
      variant.micro_batch = micro_batch;
      const LowerBound bound = lower_bound_of(estimator.layer_costs(variant), space, variant);
      if (bound.resident_gib > space.capacity_gib()) break;
      least = std::min(least, bound.step_seconds);
    }
  }
  return least;
}

}  // namespace meshwright
