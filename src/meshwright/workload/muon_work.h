#pragma once

#include "meshwright/workload/parameters.h"
#include "meshwright/workload/sharding.h"

// What Muon adds to an update: its Newton-Schulz iterations, and the exchange of their inputs.

namespace meshwright {

/// Where our Muon and hooks run their Triton kernels: see `obstacle` in python/meshwright/_triton.
bool runs_triton(const Device& device);
bool muon_runs_triton(const WorkContext& context);
void add_muon_weight(const WorkContext& context, const KernelTimer& kernels, const Weight& weight,
                     ReplicatedParameters& part);
/// Each rank's slice of a matrix goes to that matrix's owner, and its slice of the result comes
/// back, in every copy. Batches of matrices follow each other, so all that runs beside
/// `iterations`.
void exchange_muon_shards(const ReplicatedParameters& part, const ReplicaGrid& grid,
                          Operators& iterations);

}  // namespace meshwright
