#include "meshwright/workload/parameters.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "meshwright/base/units.h"
#include "meshwright/optim/cost.h"
#include "meshwright/workload/offload.h"
#include "meshwright/workload/sharding.h"

namespace meshwright {
namespace {

constexpr double kFp32Bytes = 4;

/// Where our Muon and hooks run their Triton kernels: see `obstacle` in python/meshwright/_triton.
bool runs_triton(const Device& device) {
  return device.vendor == Vendor::amd || cuda_capability(device) >= 8;
}

bool muon_runs_triton(const WorkContext& context) {
  return context.profile.runtime.muon == MuonSite::owner && runs_triton(context.cluster.device);
}

/// In fp16 a rectangle restarts once. Tiles on the diagonal of a symmetric GEMM are computed whole.
double triton_muon_flops(int64_t rows, int64_t columns) {
  using enum optim::Products;
  constexpr int kSteps = optim::kDefaultSteps;
  constexpr double kTile = 128;
  const bool is_on_chip = static_cast<double>(std::max(rows, columns)) <= kTile;
  const int segments =
      !is_on_chip && optim::gram_form_pays(rows, columns, kSteps, triangles) ? 2 : kSteps;
  return std::lerp(optim::iteration_flops(rows, columns, kSteps, segments, triangles),
                   optim::iteration_flops(rows, columns, kSteps, segments, full),
                   std::min(1.0, kTile / static_cast<double>(std::min(rows, columns))));
}

/// The Newton-Schulz iterations of all `weight.count` matrices, on whole matrices or on shards.
double orthogonalize_seconds(const WorkContext& context, const KernelTimer& kernels,
                             const Weight& weight, bool whole) {
  const auto rows = static_cast<int64_t>(weight.rows * (whole ? weight.row_shards : 1));
  const auto columns = static_cast<int64_t>(weight.columns * (whole ? weight.column_shards : 1));
  const bool is_batched = context.profile.runtime.muon == MuonSite::owner;
  const auto unfused = is_batched ? optim::tensor_flops : optim::standard_flops;
  const double flops = muon_runs_triton(context) ? triton_muon_flops(rows, columns)
                                                 : unfused(rows, columns, optim::kDefaultSteps);
  // Most of the FLOPs are in products of this shape.
  const auto side = static_cast<double>(std::min(rows, columns));
  const Operator product =
      product_operator("muon", side, side, static_cast<double>(std::max(rows, columns)),
                       is_batched ? weight.count : 1);
  const double products = flops * weight.count / product.flops;
  return products * std::max(kernels.seconds(product), kernels.host_seconds(product));
}

void add_muon_weight(const WorkContext& context, const KernelTimer& kernels, const Weight& weight,
                     ReplicatedParameters& part) {
  const MuonSite where = context.profile.runtime.muon;
  const double shards = weight.row_shards * weight.column_shards;
  const bool whole = where != MuonSite::shards;
  const double seconds = orthogonalize_seconds(context, kernels, weight, whole);
  part.muon_elements += weight.elements();
  part.muon_seconds += where == MuonSite::owner ? seconds / shards : seconds;
  part.largest_muon_elements = std::max(part.largest_muon_elements, weight.rows * weight.columns);
  part.largest_muon_seconds = std::max(part.largest_muon_seconds, seconds / weight.count);
  if (whole && shards > 1) {
    const double bytes = where == MuonSite::every_rank ? kFp32Bytes * shards : 2 * kActivationBytes;
    part.muon_gather_bytes += bytes * weight.elements();
  }
}

void add_quantized_weight(const WorkContext& context, const Weight& weight,
                          ParameterTotals& totals) {
  const double bytes = weight_bytes_of(weight.format);
  totals.quantized_elements += weight.elements();
  totals.quantized_bytes +=
      weight.elements() * bytes * quantized_copies(context.cluster.device, weight.format);
  // An MXFP8 shard cannot be scaled both ways by itself, so it travels in 16 bits, through the
  // gradients' buffer.
  if (context.job.fp8_param_gather && weight.format != NumberFormat::mxfp8) {
    (weight.expert ? totals.expert : totals.dense).gather_bytes_saved +=
        weight.elements() * (bytes_of(context.recipe().gather) - bytes);
  }
}

void add_frozen_weight(const WorkContext& context, const Weight& weight, ParameterTotals& totals) {
  ReplicatedParameters& part = weight.expert ? totals.expert : totals.dense;
  part.frozen_elements += weight.elements();
  const bool is_stored_quantized = is_quantized(weight.format) && context.job.fp8_param_gather;
  const double one_copy = weight.elements() * weight_bytes_of(weight.format);
  part.frozen_bytes += is_stored_quantized ? one_copy : weight.elements() * weight.frozen_bytes;
  if (!is_quantized(weight.format)) return;
  const int copies = quantized_copies(context.cluster.device, weight.format);
  totals.quantized_bytes += one_copy * (copies - (is_stored_quantized ? 1 : 0));
}

/// Transformer Engine's Adam, which 16-bit moments bring, reads 16-bit gradients as they are, and
/// keeps of a master only the half that its bf16 weight lacks. Other fp8 recipes than delayed
/// scaling get whole masters and fp32 gradients.
bool updates_in_place(const WorkContext& context) {
  return context.job.optimizer_state_dtype != StateDtype::fp32 &&
         (!quantizes(context.job) || has_delayed_scaling(context.job));
}

compress::HookCost hook_cost(const WorkContext& context, const Weight& weight) {
  const auto elements = static_cast<int64_t>(weight.elements());
  switch (context.job.hook) {
    case GradientHook::none: return {};
    case GradientHook::powersgd:
      return compress::power_sgd_cost(static_cast<int64_t>(weight.rows * weight.count),
                                      static_cast<int64_t>(weight.columns),
                                      context.job.powersgd_rank);
    default: {
      const auto cost = runs_triton(context.cluster.device) ? compress::sixteen_bit_cost
                                                            : compress::unfused_sixteen_bit_cost;
      return cost(elements, static_cast<int>(context.gradient_bytes()), context.strategy.dp);
    }
  }
}

void add_part(ReplicatedParameters& sum, const ReplicatedParameters& other, double times) {
  sum.elements += times * other.elements;
  sum.frozen_elements += times * other.frozen_elements;
  sum.frozen_bytes += times * other.frozen_bytes;
  sum.muon_elements += times * other.muon_elements;
  sum.muon_seconds += times * other.muon_seconds;
  sum.muon_gather_bytes += times * other.muon_gather_bytes;
  sum.gather_bytes_saved += times * other.gather_bytes_saved;
  sum.largest_adam_elements = std::max(sum.largest_adam_elements, other.largest_adam_elements);
  sum.largest_muon_elements = std::max(sum.largest_muon_elements, other.largest_muon_elements);
  sum.largest_muon_seconds = std::max(sum.largest_muon_seconds, other.largest_muon_seconds);
}

/// What the busiest replica updates.
struct Owned {
  double adam_elements = 0;
  double muon_elements = 0;
  double muon_seconds = 0;
};

/// The largest share when whole matrices are dealt out: at least one, and on average half a matrix
/// over the mean.
double dealt_share(double total, double largest, double owners) {
  return std::min(total, std::max(largest, total / owners + largest / 2));
}

/// Sharded gradients are cut inside each matrix, and so is the state that belongs to them. Muon's
/// iterations then go to owners among all replicas.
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

/// The sum of `value` over both kinds of parameter, each divided among its shards.
double sharded(const Sharding& sharding, const ParameterTotals& totals,
               double ReplicatedParameters::*value) {
  return totals.dense.*value / sharding.dense.shards +
         totals.expert.*value / sharding.expert.shards;
}

double unsharded(const ParameterTotals& totals, double ReplicatedParameters::*value) {
  return totals.dense.*value + totals.expert.*value;
}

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

/// Each rank's slice of a matrix goes to that matrix's owner, and its slice of the result comes
/// back, in every copy. Batches of matrices follow each other, so all that runs beside
/// `iterations`.
void exchange_muon_shards(const ReplicatedParameters& part, const ReplicaGrid& grid,
                          Operators& iterations) {
  if (part.muon_elements == 0) return;
  const auto exchange = [&](Collective collective, GroupKind group, double bytes) {
    iterations.insert(iterations.begin(), collective_operator("muon", collective, group, bytes,
                                                              static_cast<int>(iterations.size())));
  };
  const double slices = kActivationBytes * part.muon_elements / grid.shards;
  if (grid.shards > 1)
    exchange(Collective::all_to_all, grid.shard_group, slices / grid.copies + slices);
  if (grid.copies > 1) exchange(Collective::all_gather, grid.copy_group, slices);
}

}  // namespace

void ParameterTotals::add(const ParameterTotals& other, double times) {
  add_part(dense, other.dense, times);
  add_part(expert, other.expert, times);
  quantized_elements += times * other.quantized_elements;
  quantized_bytes += times * other.quantized_bytes;
  looked_up_elements += times * other.looked_up_elements;
  hook.all_reduce_bytes += times * other.hook.all_reduce_bytes;
  hook.all_to_all_bytes += times * other.hook.all_to_all_bytes;
  hook.all_gather_bytes += times * other.hook.all_gather_bytes;
  hook.memory_bytes += times * other.hook.memory_bytes;
  hook.state_bytes += times * other.hook.state_bytes;
}

ParameterTotals ParameterTotals::divisible() const {
  ParameterTotals totals = *this;
  for (ReplicatedParameters* part : {&totals.dense, &totals.expert}) {
    part->largest_adam_elements = part->largest_muon_elements = part->largest_muon_seconds = 0;
  }
  return totals;
}

ParameterTotals total_parameters(const WorkContext& context, const KernelTimer& kernels,
                                 const std::vector<Weight>& weights) {
  ParameterTotals totals;
  for (const Weight& weight : weights) {
    if (!weight.is_trained()) {
      add_frozen_weight(context, weight, totals);
      continue;
    }
    ReplicatedParameters& part = weight.expert ? totals.expert : totals.dense;
    part.elements += weight.elements();
    if (weight.is_only_looked_up) totals.looked_up_elements += weight.elements();
    if (is_quantized(weight.format)) add_quantized_weight(context, weight, totals);
    if (weight.hidden && context.job.optimizer == Optimizer::muon) {
      add_muon_weight(context, kernels, weight, part);
    } else {
      part.largest_adam_elements = std::max(part.largest_adam_elements, weight.elements());
    }
    if (context.strategy.dp > 1) totals.hook += hook_cost(context, weight);
  }
  return totals;
}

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

Operators parameter_update(const WorkContext& context, const ParameterTotals& rank) {
  const Sharding sharding(context);
  Owned owned = owned_share(context, sharding, rank);
  const double on_host = offloaded_share(context.job) * owned.adam_elements;
  owned.adam_elements -= on_host;
  const double elements = sharding.shards_gradients
                              ? sharded(sharding, rank, &ReplicatedParameters::elements)
                              : unsharded(rank, &ReplicatedParameters::elements);
  // Sharded weights are quantized as they are gathered.
  const double casts = sharding.shards_weights
                           ? 0
                           : kActivationBytes * rank.quantized_elements + rank.quantized_bytes;
  // Clipping reads the gradient and scales it. Adam then reads four fp32 values and writes three,
  // Muon three and two with the iteration's input and output, and the weight is cast from its
  // master.
  const double shared = 12 + 6 + (context.gradient_bytes() == 2 ? 6 : 0);
  // After the clipping, our fused passes move 36 bytes in all.
  const double muon = muon_runs_triton(context) ? 12 + 36 : shared + 44;
  const double bytes = elements * context.gradient_bytes() + casts +
                       owned.adam_elements * (shared + 12 + 4 * bytes_of(context.recipe().state)) +
                       owned.muon_elements * muon;
  constexpr double kUpdateLaunches = 200;
  Operators ops = {memory_operator("update", bytes, kUpdateLaunches)};
  ops[0].efficiency = context.profile.costs.elementwise_efficiency;
  if (owned.muon_seconds > 0) {
    Operators iterations = {
        {.name = "newton-schulz", .kind = OperatorKind::timed, .seconds = owned.muon_seconds}};
    if (sharding.shards_gradients) {
      exchange_muon_shards(rank.dense, sharding.dense, iterations);
      exchange_muon_shards(rank.expert, sharding.expert, iterations);
    }
    ops.insert(ops.end(), iterations.begin(), iterations.end());
  }

  if (on_host > 0) {
    const Operators offloaded = update_on_host(context, on_host);
    ops.insert(ops.end(), offloaded.begin(), offloaded.end());
  }
  if (context.job.swap_optimizer) {
    const double swapped = parameter_memory(context, rank).swapped;
    const double exposed = context.profile.runtime.exposed_swap_share;
    const Operator copy{.name = "swap",
                        .kind = OperatorKind::host_copy,
                        .bytes = swapped,
                        .covers = static_cast<int>(ops.size())};
    ops.insert(ops.begin(), copy);
    ops.push_back({.name = "swap", .kind = OperatorKind::host_copy, .bytes = exposed * swapped});
  }

  const auto assemble = [&](const ReplicatedParameters& part, GroupKind group,
                            const ReplicaGrid& grid) {
    if (part.muon_gather_bytes == 0) return;
    const double bytes_owned = part.muon_gather_bytes / grid.shards;
    const Collective how = context.profile.runtime.muon == MuonSite::owner ? Collective::all_to_all
                                                                           : Collective::all_gather;
    ops.push_back(collective_operator("muon", how, group, bytes_owned));
  };
  assemble(rank.dense, GroupKind::tp, sharding.dense);
  assemble(rank.expert, GroupKind::etp, sharding.expert);
  return ops;
}

}  // namespace meshwright
