#pragma once

#include "meshwright/base/members.h"

namespace meshwright {

/// What features of training software cost, on any device. The defaults cost nothing; a profile
/// has those fitted to published runs, by the method of docs/accuracy.md.
struct SoftwareCosts {
  /// The share of its speed that compute loses while communication takes cores and bandwidth.
  double overlap_slowdown = 0;
  /// Flash attention's backward pass against its forward pass, for each FLOP.
  double attention_backward_efficiency = 1;
  /// One product for each expert, on several streams, against one batched product.
  double grouped_product_efficiency = 1;
  /// A product cut into pieces for --tp-comm-overlap against the whole one.
  double split_product_efficiency = 1;
  /// Training's quantized products against the measured ones, which include a slow cast.
  double fp8_training_efficiency = 1;
  /// Norms, activations and permutations against a product that only streams memory.
  double elementwise_efficiency = 1;
  /// The same for layers written as plain PyTorch operators, with their strided views.
  double eager_efficiency = 1;
  /// The same for attention that writes its scores to memory.
  double unfused_attention_efficiency = 1;
  /// DeepEP's and HybridEP's exchanges in training against their benchmarks.
  double deepep_efficiency = 1;
  /// The share of the time to add a weight gradient into memory that its product does not hide.
  double accumulation_exposed = 0;
  /// Choosing each expert's tokens up to its capacity, and padding them: once a layer and pass.
  double capacity_padding_us = 0;
  /// The wait for the last rank to reach a blocking collective, for each doubling of its ranks.
  double rendezvous_us = 0;
  /// How much the slowest device holds the others back, for each doubling of the nodes.
  double straggle_per_doubling = 0;
  /// The routing imbalance of a job whose router is left to itself.
  double dropless_imbalance = 1;
  /// FlashAttention-2 against the device's own best kernel, for each generation since Ampere.
  double flash2_efficiency = 1;
  /// The first flash kernels against FlashAttention-2.
  double flash1_efficiency = 1;
  /// An MXFP8 GEMM against one with a scale for each tensor. No kernel table has it.
  double mxfp8_efficiency = 1;
  /// A GEMM from a PyTorch module, between autocast's and autograd's own small kernels, against
  /// one from Megatron's layers.
  double torch_gemm_efficiency = 1;
  /// The host's work, in plain operators, to run a layer's pass as separate pieces on two streams
  /// under --overlap-moe-expert-parallel-comm.
  double ep_overlap_launches = 0;
  /// An expert's GEMM with block scales where a width is no multiple of 128, against one where both
  /// are. Transformer Engine then pads the scales, and cannot use its specialised kernels.
  double ragged_expert_efficiency = 1;
  /// Mamba's training scan, in Triton, against the estimate from its bytes and GEMMs.
  double mamba_scan_efficiency = 1;
  /// Attention to other ranks' keys under PyTorch's own context parallelism, against local keys.
  double torch_cp_efficiency = 1;
  /// As straggle_per_doubling and on top of it, for nodes that share shards. They wait for each
  /// other in every layer, and not only once a step.
  double sharded_straggle_per_doubling = 0;

  bool operator==(const SoftwareCosts&) const = default;
};

void for_each_member(MaybeConst<SoftwareCosts> auto& costs, auto visit) {
  visit("overlap_slowdown", costs.overlap_slowdown);
  visit("attention_backward_efficiency", costs.attention_backward_efficiency);
  visit("grouped_product_efficiency", costs.grouped_product_efficiency);
  visit("split_product_efficiency", costs.split_product_efficiency);
  visit("fp8_training_efficiency", costs.fp8_training_efficiency);
  visit("elementwise_efficiency", costs.elementwise_efficiency);
  visit("eager_efficiency", costs.eager_efficiency);
  visit("unfused_attention_efficiency", costs.unfused_attention_efficiency);
  visit("deepep_efficiency", costs.deepep_efficiency);
  visit("accumulation_exposed", costs.accumulation_exposed);
  visit("capacity_padding_us", costs.capacity_padding_us);
  visit("rendezvous_us", costs.rendezvous_us);
  visit("straggle_per_doubling", costs.straggle_per_doubling);
  visit("dropless_imbalance", costs.dropless_imbalance);
  visit("flash2_efficiency", costs.flash2_efficiency);
  visit("flash1_efficiency", costs.flash1_efficiency);
  visit("mxfp8_efficiency", costs.mxfp8_efficiency);
  visit("torch_gemm_efficiency", costs.torch_gemm_efficiency);
  visit("ep_overlap_launches", costs.ep_overlap_launches);
  visit("ragged_expert_efficiency", costs.ragged_expert_efficiency);
  visit("mamba_scan_efficiency", costs.mamba_scan_efficiency);
  visit("torch_cp_efficiency", costs.torch_cp_efficiency);
  visit("sharded_straggle_per_doubling", costs.sharded_straggle_per_doubling);
}

}  // namespace meshwright
