#pragma once

#include <cstdint>
#include <limits>

#include "meshwright/frameworks/training.h"
#include "meshwright/parallel/job_fields.h"
#include "meshwright/parallel/strategy_fields.h"
#include "meshwright/predict/prediction.h"

// The JSON key and the meaning of each member of a prediction, for writing and for reading.

namespace meshwright {

/// A reader takes it as the key alone.
struct DescribedKey {
  const char* key;
  const char* meaning;

  operator const char*() const { return key; }  // NOLINT(google-explicit-constructor)
};

/// For counts of tokens and steps.
inline void read_member(const JsonField& field, int64_t& count) {
  count = field.integer(0, std::numeric_limits<int64_t>::max());
}

void for_each_member(MaybeConst<RankMemory> auto& memory, auto visit) {
  visit(DescribedKey{"pp_rank", "The pipeline rank, from 0."}, memory.pp_rank);
  visit(DescribedKey{"weights_gib", "Weights, in GiB."}, memory.weights_gib);
  visit(DescribedKey{"gradients_gib", "Gradients, in GiB."}, memory.gradients_gib);
  visit(DescribedKey{"optimizer_gib", "Optimizer state, in GiB."}, memory.optimizer_gib);
  visit(DescribedKey{"activations_gib", "Activations that are live at the peak, in GiB."},
        memory.activations_gib);
  visit(DescribedKey{"logits_gib", "Logits and the loss's temporaries, in GiB."},
        memory.logits_gib);
  visit(DescribedKey{"peak_gib", "The sum of those five, in GiB. PyTorch reports it as allocated."},
        memory.peak_gib);
  visit(
      DescribedKey{
          "reserve_gib",
          "GiB needed on top for allocator slack, the device context and communication buffers."},
      memory.reserve_gib);
}

void for_each_member(MaybeConst<ComputeByKind> auto& kinds, auto visit) {
  visit(DescribedKey{"gemm_seconds", "Seconds in matrix multiplications."}, kinds.gemm_seconds);
  visit(DescribedKey{"attention_seconds",
                     "Seconds in attention, or in the scans and sparse kernels that replace it."},
        kinds.attention_seconds);
  visit(DescribedKey{"memory_bound_seconds",
                     "Seconds in norms, activations, casts, routing and the loss."},
        kinds.memory_bound_seconds);
  visit(DescribedKey{"recompute_seconds",
                     "Seconds in kernels of any kind that run for a second time."},
        kinds.recompute_seconds);
  visit(DescribedKey{"host_wait_seconds",
                     "Seconds spent waiting for the host to launch kernels, or for copies to it."},
        kinds.host_wait_seconds);
}

void for_each_member(MaybeConst<Training> auto& training, auto visit) {
  visit(DescribedKey{"days",
                     "The expected length of the run in days, with saves, restarts and lost work."},
        training.days);
  visit(DescribedKey{"days_range", "The days at the two ends of step_seconds_range."},
        training.days_range);
  visit(DescribedKey{"device_hours", "The hours of the run times the devices that it uses."},
        training.device_hours);
  visit(DescribedKey{"cost", "device_hours times --price-per-device-hour; null without a price."},
        training.cost);
  visit(DescribedKey{"goodput",
                     "The share of the time that is spent on steps that are kept, from 0 to 1."},
        training.goodput);
  visit(DescribedKey{"checkpoint_interval_seconds",
                     "The seconds of training between saves that make the run shortest; the whole "
                     "run if no save pays."},
        training.checkpoint_interval_seconds);
  visit(DescribedKey{"checkpoint_interval_steps",
                     "That interval in steps, for Megatron's --save-interval."},
        training.checkpoint_interval_steps);
  visit(DescribedKey{"checkpoint_seconds", "The seconds for which one save stops training."},
        training.checkpoint_seconds);
  visit(DescribedKey{"checkpoint_gib", "The size of one save, in GiB."}, training.checkpoint_gib);
  visit(DescribedKey{"restart_seconds", "The seconds from a failure to the next step."},
        training.restart_seconds);
  visit(DescribedKey{"failures", "The expected number of failures."}, training.failures);
  visit(DescribedKey{"tokens", "The length of the run in tokens."}, training.tokens);
  visit(DescribedKey{"steps", "The length of the run in steps."}, training.steps);
}

void for_each_member(MaybeConst<Prediction> auto& prediction, auto visit) {
  visit(DescribedKey{"step_seconds",
                     "The time of one step in seconds: the sum of compute, exposed communication, "
                     "bubble and optimizer seconds."},
        prediction.step_seconds);
  visit(DescribedKey{"step_seconds_range",
                     "Low and high step times in seconds, meant to hold 90% of real runs."},
        prediction.step_seconds_range);
  visit(DescribedKey{"tokens_per_second", "The tokens that the whole job processes in a second."},
        prediction.tokens_per_second);
  visit(
      DescribedKey{
          "mfu",
          "Model FLOPs utilization: a fraction of the 16-bit peak, with causal attention halved."},
      prediction.mfu);
  visit(DescribedKey{"tflops_per_device", "TFLOP/s of one device, counted as Megatron logs it."},
        prediction.tflops_per_device);
  visit(
      DescribedKey{"peak_memory_gib",
                   "The peak of allocated memory on the worst rank, in GiB, without reserve_gib."},
      prediction.peak_memory_gib);
  visit(DescribedKey{"reserve_gib",
                     "GiB that the same rank needs on top for allocator slack, the device context "
                     "and communication buffers."},
        prediction.reserve_gib);
  visit(DescribedKey{"fits",
                     "Whether the peak, the reserve and --memory-headroom-gib are within the "
                     "device on every rank."},
        prediction.fits);
  visit(DescribedKey{"memory_by_rank", "The memory of each pipeline rank."},
        prediction.memory_by_rank);
  visit(
      DescribedKey{"host_memory_gib", "Swapped and offloaded tensors on the fullest host, in GiB."},
      prediction.host_memory_gib);
  visit(DescribedKey{"swapped_gib", "GiB that swap and offload take off the worst rank."},
        prediction.swapped_gib);
  visit(DescribedKey{"compute_seconds",
                     "Seconds of the forward and backward passes on the busiest rank."},
        prediction.compute_seconds);
  visit(DescribedKey{"compute_by_kind", "The parts of compute_seconds."},
        prediction.compute_by_kind);
  visit(DescribedKey{"exposed_communication_seconds",
                     "Seconds of communication that no compute hides, on that rank."},
        prediction.exposed_communication_seconds);
  visit(DescribedKey{"bubble_seconds",
                     "Seconds for which that rank waits for other pipeline stages."},
        prediction.bubble_seconds);
  visit(DescribedKey{"optimizer_seconds", "Seconds of the optimizer's update."},
        prediction.optimizer_seconds);
  visit(
      DescribedKey{
          "max_routing_imbalance",
          "The highest routing imbalance (the busiest expert rank's tokens over the mean) at which "
          "the job fits. It is null without experts, and 0 if the job never fits."},
      prediction.max_routing_imbalance);
}

}  // namespace meshwright
