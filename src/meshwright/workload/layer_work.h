#pragma once

#include <algorithm>
#include <vector>

#include "meshwright/cluster/cluster.h"
#include "meshwright/model/model.h"
#include "meshwright/parallel/job.h"
#include "meshwright/parallel/precision.h"
#include "meshwright/parallel/profile.h"
#include "meshwright/parallel/sharding.h"
#include "meshwright/parallel/strategy.h"
#include "meshwright/workload/activation_bytes.h"
#include "meshwright/workload/operator.h"

namespace meshwright {

/// The busiest of `ep` ranks against their mean, where the router is left to itself.
double free_routing_imbalance(const SoftwareCosts& costs, int ep);

/// All that a rank's work depends on.
struct WorkContext {
  const Model& model;
  const Cluster& cluster;
  const Job& job;
  const Strategy& strategy;
  const Profile& profile;

  bool fused_kernels() const { return profile.runtime.has_fused_kernels && job.fused_kernels; }
  bool compiles() const { return job.compile || profile.runtime.always_compiles; }
  /// Whether an activation or a rotary embedding is one kernel.
  bool fused_elementwise() const { return fused_kernels() || compiles(); }
  bool fused_norm() const {
    const Runtime& runtime = profile.runtime;
    // PyTorch's LayerNorm is one kernel, and transformers writes its RMSNorm out.
    return job.fused_norm && (runtime.has_fused_kernels || runtime.has_fused_norm || job.compile ||
                              model.norm == Norm::layer);
  }
  bool fused_cross_entropy() const {
    return profile.runtime.has_fused_kernels && job.fused_cross_entropy;
  }

  PrecisionRecipe recipe() const { return recipe_of(job); }
  Sharder sharder() const { return sharder_of(job, strategy, profile); }
  /// A sharder hands the layers 16-bit weights, and leaves autocast nothing to do.
  bool autocasts() const { return profile.runtime.autocast && sharder() == Sharder::none; }
  bool is_lora() const { return job.lora_rank > 0; }
  /// A frozen model is loaded in 16 bits.
  bool has_fp32_residual() const { return autocasts() && !is_lora(); }
  /// As gradients are summed over the replicas.
  double gradient_bytes() const {
    if (job.grad_reduce_in_bf16 || sharder() == Sharder::deepspeed)
      return bytes_of(NumberFormat::bf16);
    return bytes_of(profile.runtime.autocast ? NumberFormat::fp32 : recipe().gradients);
  }
  /// FSDP2's shards are in fp32, and need no masters. Under autocast, so are weights whose
  /// gradients are.
  bool has_masters() const {
    return sharder() != Sharder::fsdp2 && (!autocasts() || gradient_bytes() == 2);
  }
  /// The tokens within which attention stays.
  int document_length() const {
    return job.document_length > 0 ? std::min(job.document_length, job.seq_length) : job.seq_length;
  }
  /// The busiest rank's tokens over the mean, where routing is that skewed. With every expert on
  /// one rank, or padded to capacity, skew moves no work between ranks.
  double rank_imbalance(double skew) const {
    return job.pad_experts ? 1 : std::min<double>(skew, strategy.ep);
  }
  double imbalance_for_time() const {
    return rank_imbalance(job.has_free_routing()
                              ? free_routing_imbalance(profile.costs, strategy.ep)
                              : job.routing_imbalance);
  }
  double imbalance_for_memory() const { return rank_imbalance(job.routing_imbalance); }
  /// Those of one step, on one replica.
  int micro_batches() const { return job.global_batch_size / (strategy.dp * strategy.micro_batch); }
  /// The tokens of one micro-batch on one rank, inside and between the tensor-parallel regions.
  double tokens() const { return 1.0 * strategy.micro_batch * job.seq_length / strategy.cp; }
  double residual_tokens() const {
    return tokens() / (strategy.sequence_parallel ? strategy.tp : 1);
  }
  /// One rank's share of the hidden state, which is also what crosses between pipeline stages.
  double residual_bytes() const {
    return residual_tokens() * model.hidden * (has_fp32_residual() ? 4 : kActivationBytes);
  }
};

/// A fused kernel that only reads and writes `bytes`, such as a cast or a sum.
inline Operator streaming_operator(const WorkContext& context, const char* name, double bytes,
                                   double launches = 1) {
  Operator op = memory_operator(name, bytes, launches);
  op.efficiency = context.profile.costs.elementwise_efficiency;
  return op;
}

/// One rank's shard of `count` equal parameters.
struct Weight {
  double rows = 0;
  double columns = 1;
  double count = 1;
  int row_shards = 1;  ///< How many tensor-parallel ranks the whole matrix is cut over.
  int column_shards = 1;
  bool expert = false;  ///< Replicated over expert DP, where the others are over DP x CP.
  bool hidden = false;  ///< A matrix of a hidden layer, which Muon takes.
  NumberFormat format = NumberFormat::bf16;  ///< Of the GEMMs that read it.
  double frozen_bytes = 0;                   ///< For each element, if it is not trained.
  bool is_only_looked_up = false;            ///< No GEMM reads it.

  double elements() const { return rows * columns * count; }
  bool is_trained() const { return frozen_bytes == 0; }
};

/// The bytes of one layer's weights and gradients that come and go within a micro-batch.
struct Holdings {
  // Gathered or cast weights.
  double kept = 0;        ///< From its forward pass to the end of its backward pass.
  double cached = 0;      ///< From its forward pass to the end of the model's.
  double gathered = 0;    ///< During its backward pass.
  double prefetched = 0;  ///< During the backward pass that runs before its own.

  // Gradients, in the order of their lives.
  double early_gradients = 0;  ///< While the backward pass holds most activations.
  double fresh_gradients = 0;  ///< As it ends.
  double carried = 0;          ///< On to the embedding, which has the negative of it.
  double unreduced = 0;        ///< While they are copied into the next.
  double reduce_buffer = 0;    ///< Until the backward pass after its own ends.
  double gradients = 0;        ///< Until the update, where they were not there before.
};

/// One kind of layer on one rank, for one micro-batch.
struct LayerWork {
  const char* name = "";
  Operators forward;
  Operators backward;  ///< With whatever is recomputed.
  std::vector<Weight> weights;
  LayerActivations activations;
  Holdings holdings;
  bool is_recomputed = false;  ///< As a whole.
};

}  // namespace meshwright
