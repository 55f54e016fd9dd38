#pragma once

#include "meshwright/workload/parameters.h"
#include "meshwright/workload/sharding.h"

// Which part of the parameters one replica keeps state for and updates.

namespace meshwright {

inline constexpr double kFp32Bytes = 4;

/// What the busiest replica updates.
struct Owned {
  double adam_elements = 0;
  double muon_elements = 0;
  double muon_seconds = 0;
};

/// Sharded gradients are cut inside each matrix, and so is the state that belongs to them. Muon's
/// iterations then go to owners among all replicas.
Owned owned_share(const WorkContext& context, const Sharding& sharding,
                  const ParameterTotals& totals);
/// The sum of `value` over both kinds of parameter, each divided among its shards.
double sharded(const Sharding& sharding, const ParameterTotals& totals,
               double ReplicatedParameters::*value);
double unsharded(const ParameterTotals& totals, double ReplicatedParameters::*value);
/// Transformer Engine's Adam, which 16-bit moments bring, reads 16-bit gradients as they are, and
/// keeps of a master only the half that its bf16 weight lacks. Other fp8 recipes than delayed
/// scaling get whole masters and fp32 gradients.
bool updates_in_place(const WorkContext& context);

}  // namespace meshwright
