#pragma once

#include <concepts>
#include <type_traits>

#include "meshwright/parallel/job.h"
#include "meshwright/parallel/strategy.h"
#include "meshwright/predict/prediction.h"

// The JSON key of each member of the structs that plan files hold, for writing and for reading.

namespace meshwright {

template <class Value, class Type>
concept MaybeConst = std::same_as<std::remove_const_t<Value>, Type>;

void for_each_member(MaybeConst<Job> auto& job, auto visit) {
  visit("seq_length", job.seq_length);
  visit("global_batch_size", job.global_batch_size);
  visit("framework", job.framework);
  visit("precision", job.precision);
  visit("optimizer", job.optimizer);
  visit("swap_optimizer", job.swap_optimizer);
  visit("hook", job.hook);
  visit("powersgd_rank", job.powersgd_rank);
  visit("routing_imbalance", job.routing_imbalance);
  visit("memory_headroom_gib", job.memory_headroom_gib);
  visit("flash_attention", job.flash_attention);
  visit("fused_cross_entropy", job.fused_cross_entropy);
  visit("fused_kernels", job.fused_kernels);
  visit("fused_norm", job.fused_norm);
  visit("grad_reduce_in_bf16", job.grad_reduce_in_bf16);
  visit("dispatcher", job.dispatcher);
  visit("pad_experts", job.pad_experts);
  visit("make_vocab_size_divisible_by", job.make_vocab_size_divisible_by);
  visit("force_load_balancing", job.force_load_balancing);
  visit("routing_imbalance_given", job.routing_imbalance_given);
  visit("memory_headroom_given", job.memory_headroom_given);
}

void for_each_member(MaybeConst<Overlap> auto& overlap, auto visit) {
  visit("tp", overlap.tp);
  visit("grad_reduce", overlap.grad_reduce);
  visit("param_gather", overlap.param_gather);
  visit("p2p", overlap.p2p);
  visit("ep", overlap.ep);
}

void for_each_member(MaybeConst<Strategy> auto& strategy, auto visit) {
  visit("tp", strategy.tp);
  visit("cp", strategy.cp);
  visit("pp", strategy.pp);
  visit("vpp", strategy.vpp);
  visit("ep", strategy.ep);
  visit("etp", strategy.etp);
  visit("dp", strategy.dp);
  visit("micro_batch", strategy.micro_batch);
  visit("layout", strategy.layout);
  visit("recompute", strategy.recompute);
  visit("recompute_num_layers", strategy.recompute_num_layers);
  visit("recompute_modules", strategy.recompute_modules);
  visit("sequence_parallel", strategy.sequence_parallel);
  visit("distributed_optimizer", strategy.distributed_optimizer);
  visit("cp_comm_type", strategy.cp_comm_type);
  visit("overlap", strategy.overlap);
  visit("rank_order", strategy.rank_order);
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

void for_each_member(MaybeConst<Prediction> auto& prediction, auto visit) {
  visit("step_seconds", prediction.step_seconds);
  visit("tokens_per_second", prediction.tokens_per_second);
  visit("mfu", prediction.mfu);
  visit("peak_memory_gib", prediction.peak_memory_gib);
  visit("reserve_gib", prediction.reserve_gib);
  visit("fits", prediction.fits);
  visit("memory_by_rank", prediction.memory_by_rank);
  visit("host_memory_gib", prediction.host_memory_gib);
  visit("swapped_gib", prediction.swapped_gib);
  visit("compute_seconds", prediction.compute_seconds);
  visit("exposed_communication_seconds", prediction.exposed_communication_seconds);
  visit("bubble_seconds", prediction.bubble_seconds);
  visit("optimizer_seconds", prediction.optimizer_seconds);
  visit("max_routing_imbalance", prediction.max_routing_imbalance);
}

}  // namespace meshwright
