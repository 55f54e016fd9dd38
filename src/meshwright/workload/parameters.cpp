#include "meshwright/workload/parameters.h"

#include <algorithm>

#include "meshwright/workload/muon_work.h"

namespace meshwright {
namespace {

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

}  // namespace meshwright
