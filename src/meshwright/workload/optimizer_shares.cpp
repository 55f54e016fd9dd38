#include "meshwright/workload/optimizer_shares.h"

#include <algorithm>

namespace meshwright {
namespace {

/// The largest share when whole matrices are dealt out: at least one, and on average half a matrix
/// over the mean.
double dealt_share(double total, double largest, double owners) {
  return std::min(total, std::max(largest, total / owners + largest / 2));
}

}  // namespace

Owned owned_share(const WorkContext& context, const Sharding& sharding,
                  const ParameterTotals& totals) {
  const bool deals_adam =
      context.profile.runtime.shards_whole_parameters && sharding.by == Sharder::none;
  const bool cuts_muon = sharding.shards_gradients;
  Owned owned;
  const auto add = [&](const ReplicatedParameters& part, const ReplicaGrid& grid) {
    owned.adam_elements += dealt_share(part.elements - part.muon_elements,
                                       deals_adam ? part.largest_adam_elements : 0, grid.shards);
    owned.muon_elements +=
        dealt_share(part.muon_elements, cuts_muon ? 0 : part.largest_muon_elements, grid.shards);
    owned.muon_seconds += dealt_share(part.muon_seconds, part.largest_muon_seconds,
                                      grid.shards * (cuts_muon ? grid.copies : 1));
  };
  add(totals.dense, sharding.dense);
  add(totals.expert, sharding.expert);
  return owned;
}

double sharded(const Sharding& sharding, const ParameterTotals& totals,
               double ReplicatedParameters::*value) {
  return totals.dense.*value / sharding.dense.shards +
         totals.expert.*value / sharding.expert.shards;
}

double unsharded(const ParameterTotals& totals, double ReplicatedParameters::*value) {
  return totals.dense.*value + totals.expert.*value;
}

bool updates_in_place(const WorkContext& context) {
  return context.job.optimizer_state_dtype != StateDtype::fp32 &&
         (!quantizes(context.job) || has_delayed_scaling(context.job));
}

}  // namespace meshwright
