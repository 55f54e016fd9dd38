#pragma once

#include <cstdint>
#include <limits>

#include "meshwright/frameworks/training.h"
#include "meshwright/parallel/job_fields.h"
#include "meshwright/parallel/strategy_fields.h"
#include "meshwright/predict/prediction.h"

// The JSON key of each member of a prediction, for writing and for reading.

namespace meshwright {

/// For counts of tokens and steps.
inline void read_member(const JsonField& field, int64_t& count) {
  count = field.integer(0, std::numeric_limits<int64_t>::max());
}

void for_each_member(MaybeConst<RankMemory> auto& memory, auto visit) {
  visit("pp_rank", memory.pp_rank);
  visit("weights_gib", memory.weights_gib);
  visit("gradients_gib", memory.gradients_gib);
  visit("optimizer_gib", memory.optimizer_gib);
  visit("activations_gib", memory.activations_gib);
  visit("logits_gib", memory.logits_gib);
  visit("peak_gib", memory.peak_gib);
  visit("reserve_gib", memory.reserve_gib);
}

void for_each_member(MaybeConst<ComputeByKind> auto& kinds, auto visit) {
  visit("gemm_seconds", kinds.gemm_seconds);
  visit("attention_seconds", kinds.attention_seconds);
  visit("memory_bound_seconds", kinds.memory_bound_seconds);
  visit("recompute_seconds", kinds.recompute_seconds);
  visit("host_wait_seconds", kinds.host_wait_seconds);
}

void for_each_member(MaybeConst<Training> auto& training, auto visit) {
  visit("days", training.days);
  visit("days_range", training.days_range);
  visit("device_hours", training.device_hours);
  visit("cost", training.cost);
  visit("goodput", training.goodput);
  visit("checkpoint_interval_seconds", training.checkpoint_interval_seconds);
  visit("checkpoint_interval_steps", training.checkpoint_interval_steps);
  visit("checkpoint_seconds", training.checkpoint_seconds);
  visit("checkpoint_gib", training.checkpoint_gib);
  visit("restart_seconds", training.restart_seconds);
  visit("failures", training.failures);
  visit("tokens", training.tokens);
  visit("steps", training.steps);
}

void for_each_member(MaybeConst<Prediction> auto& prediction, auto visit) {
  visit("step_seconds", prediction.step_seconds);
  visit("step_seconds_range", prediction.step_seconds_range);
  visit("tokens_per_second", prediction.tokens_per_second);
  visit("mfu", prediction.mfu);
  visit("tflops_per_device", prediction.tflops_per_device);
  visit("peak_memory_gib", prediction.peak_memory_gib);
  visit("reserve_gib", prediction.reserve_gib);
  visit("fits", prediction.fits);
  visit("memory_by_rank", prediction.memory_by_rank);
  visit("host_memory_gib", prediction.host_memory_gib);
  visit("swapped_gib", prediction.swapped_gib);
  visit("compute_seconds", prediction.compute_seconds);
  visit("compute_by_kind", prediction.compute_by_kind);
  visit("exposed_communication_seconds", prediction.exposed_communication_seconds);
  visit("bubble_seconds", prediction.bubble_seconds);
  visit("optimizer_seconds", prediction.optimizer_seconds);
  visit("max_routing_imbalance", prediction.max_routing_imbalance);
}

}  // namespace meshwright
