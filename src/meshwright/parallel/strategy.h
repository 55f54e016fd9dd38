#pragma once

#include <array>
#include <string>
#include <vector>

#include "meshwright/base/names.h"

namespace meshwright {

/// One stage of a valid pipeline layout. It holds its layers in the order of these fields.
struct Stage {
  bool embedding = false;
  int decoders = 0;
  int mtp = 0;
  bool loss = false;

  bool operator==(const Stage&) const = default;
};

/// In forward order: stage s is chunk s / pp of pipeline rank s % pp. Under zbv and dualpipev, the
/// second chunks go back from the last rank to the first.
using Stages = std::vector<Stage>;

enum class Recompute { none, selective, full };
constexpr auto names_of(Recompute /*tag*/) {
  return std::array{"none", "selective", "full"};
}

/// All are Megatron's but `per_op`, which is torchtitan's choice of operators in a whole layer.
enum class RecomputeModule {
  core_attn,
  layernorm,
  mlp,
  moe,
  shared_experts,
  moe_act,
  mla_up_proj,
  per_op,
  gdn,
  gdn_norm_out,
  mhc
};
constexpr auto names_of(RecomputeModule /*tag*/) {
  return std::array{"core_attn", "layernorm",   "mlp",    "moe", "shared_experts",
                    "moe_act",   "mla_up_proj", "per_op", "gdn", "gdn_norm_out",
                    "mhc"};
}

enum class CpCommType { p2p, a2a, allgather, a2a_p2p };
constexpr auto names_of(CpCommType /*tag*/) {
  return std::array{"p2p", "a2a", "allgather", "a2a+p2p"};
}

/// What a CUDA graph captures: a part of every layer, or all passes of a step.
enum class GraphScope { attn, mamba, mlp, moe, moe_router, moe_preprocess, full_iteration };
constexpr auto names_of(GraphScope /*tag*/) {
  return std::array{"attn",       "mamba",          "mlp",           "moe",
                    "moe_router", "moe_preprocess", "full_iteration"};
}

/// What is sharded over the data-parallel replicas, each with all before it: ZeRO's stages 0 to 3.
enum class DpSharding { none, optimizer, gradients, parameters };
constexpr auto names_of(DpSharding /*tag*/) {
  return std::array{"none", "optimizer", "gradients", "parameters"};
}

/// What is sharded besides the optimizer's state. Parameters bring their gradients with them.
enum class AlsoSharded { nothing, gradients, parameters };

/// The order of a pipeline's passes. With VPP, one_f_one_b is interleaved; a Strategy that the
/// library returns says one_f_one_b for both.
enum class PipelineSchedule { one_f_one_b, interleaved, zb1p, zb2p, zbv, dualpipev };
constexpr auto names_of(PipelineSchedule /*tag*/) {
  return std::array{"1f1b", "interleaved", "zb1p", "zb2p", "zbv", "dualpipev"};
}

/// Which communication runs beside compute.
struct Overlap {
  bool tp = false;            ///< --tp-comm-overlap
  bool grad_reduce = false;   ///< --overlap-grad-reduce
  bool param_gather = false;  ///< --overlap-param-gather
  bool p2p = false;           ///< Off under --no-overlap-p2p-communication, and in plain 1F1B.
  bool ep = false;            ///< --overlap-moe-expert-parallel-comm

  bool operator==(const Overlap&) const = default;
};

inline constexpr const char* kDefaultRankOrder = "tp-cp-ep-dp-pp";

/// How a job is split over devices.
struct Strategy {
  int tp = 1;
  int cp = 1;
  int pp = 1;
  int vpp = 1;
  int ep = 1;
  int etp = 1;
  int dp = 1;
  int micro_batch = 1;
  Stages layout;  ///< pp * vpp stages.

  Recompute recompute = Recompute::none;
  /// Under full recompute, how many of each stage's first layers are recomputed (Megatron's
  /// `block` method); 0 is all of them (`uniform`, one layer at a time).
  int recompute_num_layers = 0;
  std::vector<RecomputeModule> recompute_modules;  ///< Under selective recompute.

  bool sequence_parallel = false;
  bool distributed_optimizer = true;
  CpCommType cp_comm_type = CpCommType::p2p;
  Overlap overlap;
  std::string rank_order = kDefaultRankOrder;

  bool cuda_graphs = false;
  /// If empty, every part of a layer that can be captured.
  std::vector<GraphScope> cuda_graph_modules;
  /// Under EP overlap, weight gradients wait until an exchange needs them to hide behind.
  bool delay_wgrad_compute = false;
  /// Under a2a+p2p, how many neighbours of a CP group exchange heads. Rings join those subgroups.
  int cp_a2a_size = 1;

  /// Counts only under distributed_optimizer. sharding() and set_sharding() join the two.
  AlsoSharded also_sharded = AlsoSharded::nothing;
  int dp_shard_size = 0;  ///< The ranks of DP x CP that share one copy; 0 is all of them.
  bool reshard_after_forward = true;
  PipelineSchedule schedule = PipelineSchedule::one_f_one_b;
  /// With VPP, how many micro-batches go through one chunk before the next; 0 is pp.
  int micro_batch_group_size = 0;

  DpSharding sharding() const {
    if (!distributed_optimizer) return DpSharding::none;
    if (also_sharded == AlsoSharded::nothing) return DpSharding::optimizer;
    return also_sharded == AlsoSharded::gradients ? DpSharding::gradients : DpSharding::parameters;
  }
  void set_sharding(DpSharding level) {
    distributed_optimizer = level != DpSharding::none;
    also_sharded = AlsoSharded::nothing;
    if (level == DpSharding::gradients) also_sharded = AlsoSharded::gradients;
    if (level == DpSharding::parameters) also_sharded = AlsoSharded::parameters;
  }
  int shard_size() const { return dp_shard_size > 0 ? dp_shard_size : dp * cp; }
  int world_size() const { return tp * cp * pp * dp; }
  /// How many ranks hold a copy of one expert shard.
  int expert_dp() const { return tp * cp * dp / (etp * ep); }
  bool operator==(const Strategy&) const = default;
};

/// As users name it, which tells interleaved from plain 1F1B.
inline PipelineSchedule named_schedule(const Strategy& strategy) {
  const bool interleaves = strategy.schedule == PipelineSchedule::one_f_one_b && strategy.vpp > 1;
  return interleaves ? PipelineSchedule::interleaved : strategy.schedule;
}

}  // namespace meshwright
