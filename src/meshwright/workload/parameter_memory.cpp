#include <algorithm>
#include <utility>

#include "meshwright/base/units.h"
#include "meshwright/workload/offload.h"
#include "meshwright/workload/optimizer_shares.h"

namespace meshwright {
namespace {

double weight_shards(const WorkContext& context, const Sharding& sharding,
                     const ParameterTotals& totals) {
  using Part = ReplicatedParameters;
  if (!sharding.shards_weights) return 0;
  const double trained = sharded(sharding, totals, &Part::elements);
  const double narrow =
      kActivationBytes * trained - sharded(sharding, totals, &Part::gather_bytes_saved);
  const double frozen = context.profile.runtime.widens_frozen_shards
                            ? kFp32Bytes * sharded(sharding, totals, &Part::frozen_elements)
                            : sharded(sharding, totals, &Part::frozen_bytes);
  return (context.has_masters() ? narrow : kFp32Bytes * trained) + frozen;
}

/// Those that are whole on the device all through a step.
double whole_weights(const WorkContext& context, const Sharding& sharding,
                     const ParameterTotals& totals) {
  using Part = ReplicatedParameters;
  const double elements = unsharded(totals, &Part::elements);
  const double frozen = unsharded(totals, &Part::frozen_bytes);
  // Quantized copies are cached beside the 16-bit weight, or else take its place.
  const double unquantized =
      elements - (context.job.fp8_param_gather ? totals.quantized_elements : 0);
  const double for_gemms =
      unquantized * bytes_of(context.recipe().weights) + totals.quantized_bytes;
  if (sharding.shards_weights) return sharding.is_deferred ? for_gemms + frozen : 0;
  if (context.has_masters()) return for_gemms + frozen;
  // Autocast's copies stay only where all micro-batches share them.
  const double casts = context.profile.runtime.frees_gradients
                           ? 0
                           : for_gemms - kActivationBytes * totals.looked_up_elements;
  return kFp32Bytes * elements + casts + frozen;
}

void add_gradients(const WorkContext& context, const Sharding& sharding,
                   const ParameterTotals& totals, ParameterMemory& memory) {
  const double all = unsharded(totals, &ReplicatedParameters::elements) * context.gradient_bytes();
  const double shard = sharded(sharding, totals, &ReplicatedParameters::elements) *
                       (sharding.by == Sharder::fsdp2 ? kFp32Bytes : context.gradient_bytes());
  const double bytes = sharding.reduces_each_pass() ? shard : all;
  if (sharding.gradients_on_host && !sharding.is_deferred) {
    memory.swapped += bytes;
  } else {
    (sharding.makes_gradients_late ? memory.late_gradients : memory.gradients) += bytes;
  }
  if (sharding.gradients_on_host && sharding.is_deferred) memory.host_buffers += shard;
  memory.gradients += totals.hook.state_bytes;
  if (context.profile.runtime.copies_gradients_to_buckets && sharding.by == Sharder::none &&
      context.strategy.dp > 1) {
    memory.gradients += all;
  }
}

}  // namespace

ParameterMemory parameter_memory(const WorkContext& context, const ParameterTotals& totals) {
  const Sharding sharding(context);
  const Owned owned = owned_share(context, sharding, totals);
  const double master = context.has_masters() ? kFp32Bytes : 0;
  const double moment = bytes_of(context.recipe().state);
  const bool halves_masters = updates_in_place(context) && !context.job.fp8_param_gather &&
                              context.recipe().weights == NumberFormat::bf16;
  const double adam_state = owned.adam_elements * (master / (halves_masters ? 2 : 1) + 2 * moment);
  const double muon_state = owned.muon_elements * (master + moment);
  const Runtime& runtime = context.profile.runtime;

  ParameterMemory memory;
  const double offloaded = offloaded_share(context.job);
  if (context.job.swap_optimizer) {
    const bool swaps_adam =
        context.job.optimizer == Optimizer::adam || runtime.swaps_adam_beside_muon;
    memory.swapped = muon_state + (swaps_adam ? adam_state : 0);
    memory.update_working = memory.swapped * runtime.resident_swap_chunks / runtime.swap_chunks;
  } else if (offloaded > 0) {
    memory.swapped = offloaded * adam_state;
    // The host's Adam reads fp32 gradients, which FSDP2 has put there already.
    if (sharding.by != Sharder::fsdp2)
      memory.host_buffers = offloaded * kFp32Bytes * owned.adam_elements;
  }
  memory.optimizer = adam_state + muon_state - memory.swapped;
  memory.weights = whole_weights(context, sharding, totals);
  (context.job.parameter_cpu_offload ? memory.swapped : memory.weights) +=
      weight_shards(context, sharding, totals);
  add_gradients(context, sharding, totals, memory);

  const bool widens = (runtime.widens_gradients || sharding.by == Sharder::deepspeed) &&
                      context.gradient_bytes() == 2 && !updates_in_place(context);
  const double updated = (1 - offloaded) * owned.adam_elements;
  if (widens) {
    // ZeRO-3 updates a billion parameters at a time.
    const bool in_groups = sharding.by == Sharder::deepspeed && sharding.shards_weights;
    memory.update_working +=
        kFp32Bytes * (in_groups ? std::min(updated, kGiga) : updated + owned.muon_elements);
  }
  if (context.job.foreach_optimizer) memory.update_working += kFp32Bytes * updated;
  return memory;
}

double stand_in_gradient_bytes(const WorkContext& context, const std::vector<LayerWork>& layers) {
  if (!context.fused_kernels()) return 0;
  constexpr size_t kUsualShapes = 32;
  std::vector<std::pair<double, double>> shapes;
  shapes.reserve(kUsualShapes);
  double bytes = 0;
  for (const LayerWork& layer : layers) {
    for (const Weight& weight : layer.weights) {
      const std::pair shape(weight.rows, weight.columns);
      if (!weight.hidden || !weight.is_trained() || std::ranges::count(shapes, shape) > 0) continue;
      shapes.push_back(shape);
      bytes += weight.rows * weight.columns * kActivationBytes;
    }
  }
  return bytes;
}

}  // namespace meshwright
