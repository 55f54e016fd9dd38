#pragma once

namespace meshwright {

/// What features of training software cost, on any device. They are fitted to published runs;
/// docs/accuracy.md has the method.
struct SoftwareCosts {
  /// The share of its speed that compute loses while communication takes cores and bandwidth.
  double overlap_slowdown = 0.238;
  /// Flash attention's backward pass against its forward pass, for each FLOP.
  double attention_backward_efficiency = 1.11;
  /// One product for each expert, on several streams, against one batched product.
  double grouped_product_efficiency = 0.947;
  /// A product cut into pieces for --tp-comm-overlap against the whole one.
  double split_product_efficiency = 0.899;
  /// Training's fp8 products, with one scale a tensor, against the measured ones.
  double fp8_training_efficiency = 1.34;
  /// Norms, activations and permutations against a product that only streams memory.
  double elementwise_efficiency = 0.87;
  /// The same for layers written as plain PyTorch operators, with their strided views.
  double eager_efficiency = 0.516;
  /// The same for attention that writes its scores to memory.
  double unfused_attention_efficiency = 0.807;
  /// The same for DeepEP's copies through its buffers, which run on a few cores.
  double deepep_efficiency = 0.38;
  /// The share of the time to add a weight gradient into memory that its product does not hide.
  double accumulation_exposed = 0.55;
  /// Choosing each expert's tokens up to its capacity, and padding them: once a layer and pass.
  double capacity_padding_us = 770;
  /// The wait for the last rank to reach a blocking collective, for each doubling of its ranks.
  double rendezvous_us = 12.9;
  /// How much the slowest device holds the others back, for each doubling of the nodes.
  double straggle_per_doubling = 0.00308;
  /// The routing imbalance of a job whose router is left to itself.
  double dropless_imbalance = 1.37;

  bool operator==(const SoftwareCosts&) const = default;
};

}  // namespace meshwright
