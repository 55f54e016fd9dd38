#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/error.h"
#include "meshwright/parallel/setting.h"
#include "meshwright/parallel/software_costs.h"
#include "meshwright/parallel/strategy.h"

namespace meshwright {

/// What the search may use.
struct Capabilities {
  bool replicate_kv_heads = false;  ///< TP may exceed the key-value heads.
  bool separate_mtp_stage = false;
  bool recompute_shared_experts = false;
  bool overlap_param_gather = false;
  bool overlap_p2p = false;
  bool overlap_ep = false;
  // The overlap of gradients and weights, with each kind of Muon.
  bool overlap_sharded_muon = true;
  bool overlap_replicated_muon = true;
  bool swap_optimizer = false;
  std::vector<PipelineSchedule> schedules = {PipelineSchedule::one_f_one_b,
                                             PipelineSchedule::interleaved};
  bool micro_batch_groups = false;     ///< Of another size than PP.
  bool overlap_exchanges_in_v = true;  ///< Those of gradients and weights, under a V schedule.
  bool cuda_graphs = false;
  /// A whole-step graph may hold experts that are not padded.
  bool capture_dropless_steps = false;
  bool hybridep = false;
  bool delay_wgrad = false;
  bool hierarchical_cp = false;  ///< a2a+p2p.
  bool fp8_recipes = false;      ///< Others than tensorwise.
  bool quantized_parameters = false;
  bool narrow_moments = false;  ///< Adam's moments in 16 bits.

  std::vector<DpSharding> dp_shardings = {DpSharding::none, DpSharding::optimizer};
  /// Those that are searched unless one is pinned. The first is the default.
  std::vector<DpSharding> usual_dp_shardings = {DpSharding::optimizer};
  bool shard_over_some_replicas = false;
  bool keep_gathered = false;  ///< --no-reshard-after-forward
  bool deepspeed = false;
  bool lora = false;
  bool nf4 = false;
  bool pack_sequences = false;
  bool chunk_loss = false;
  bool compile = false;
  bool offload_optimizer = false;
  bool offload_optimizer_in_part = false;
  bool offload_parameters = false;
  bool offload_activations = false;
  bool recompute_modules = true;  ///< Megatron's.
  bool recompute_per_op = false;
  bool recompute_some_layers = true;
  /// Those of gdn, gdn_norm_out and mhc that it has.
  std::vector<RecomputeModule> block_recompute_modules;
  /// The first is the default.
  std::vector<CpCommType> cp_comm_types = {CpCommType::p2p, CpCommType::a2a, CpCommType::allgather};

  bool has(PipelineSchedule schedule) const { return std::ranges::count(schedules, schedule) > 0; }
  bool has(RecomputeModule module) const {
    return std::ranges::count(block_recompute_modules, module) > 0;
  }
  bool overlap_exchanges(const Job& job, const Strategy& strategy) const {
    const bool is_sharded = strategy.distributed_optimizer && (strategy.dp > 1 || strategy.cp > 1);
    return job.optimizer != Optimizer::muon ||
           (is_sharded ? overlap_sharded_muon : overlap_replicated_muon);
  }
};

/// Where a matrix that TP has cut is orthogonalised.
enum class MuonSite {
  every_rank,  ///< Gathered on each of its ranks, one matrix at a time.
  shards,      ///< Each shard alone.
  owner,       ///< Gathered on one rank, in batches and in the Gram form.
};
constexpr auto names_of(MuonSite /*tag*/) {
  return std::array{"every_rank", "shards", "owner"};
}

/// The software that shards gradients and parameters over the replicas.
enum class Sharder { none, megatron, fsdp2, deepspeed };
constexpr auto names_of(Sharder /*tag*/) {
  return std::array{"none", "megatron-fsdp", "fsdp2", "deepspeed"};
}

/// The flash attention that a trainer calls.
enum class AttentionKernel {
  tuned,   ///< Written for the device: cuDNN, FlashAttention-3 or 4. The kernel tables time these.
  flash2,  ///< Written for Ampere, like PyTorch's own and FlexAttention.
  flash1,  ///< The first kernel and its Triton port. A shape that they lack takes flash2.
};
constexpr auto names_of(AttentionKernel /*tag*/) {
  return std::array{"tuned", "flash2", "flash1"};
}

/// How its kernels and buffers work.
struct Runtime {
  bool has_fused_kernels = false;
  bool autocast = false;  ///< Weights and the residual stay in fp32.
  bool pads_vocabulary = false;
  bool overlaps_tp_beside_mla = false;  ///< If not, it takes the flag and overlaps nothing.
  bool widens_gradients = false;        ///< 16-bit gradients are copied to fp32 for the update.
  bool widens_frozen_shards = false;    ///< Shards of frozen weights are held in fp32.

  // A bucket of gradients is the largest of these three.
  double bucket_mib = 0;
  double bucket_parameters = 0;
  double bucket_parameters_per_replica = 0;
  /// If not, only overlap brings buckets, and only the first stage's go out layer by layer: the
  /// transfers of the others fall in the bubble.
  bool always_buckets = false;
  // Whether a distributed optimizer reduce-scatters gradients, in place of an all-reduce.
  bool scatters_for_adam = false;
  bool scatters_for_muon = false;
  bool shards_whole_parameters = false;  ///< Adam's state is not cut inside a parameter.
  MuonSite muon = MuonSite::every_rank;

  /// Autograd splits a backward pass, so all its activations stay until the weight gradient.
  bool retains_graph = false;
  /// Even under a zero-bubble schedule, every rank waits for the gradient norm before it updates.
  bool joins_pipeline_ranks = false;

  double swap_chunks = 1;
  double resident_swap_chunks = 1;
  double exposed_swap_share = 0;  ///< Of one direction's traffic, which the other does not hide.
  bool swaps_adam_beside_muon = false;

  // The host's time to set up each step of a context-parallel ring in inference.
  double prefill_ring_setup_us = 0;
  double decode_ring_setup_us = 0;

  Sharder sharder = Sharder::megatron;  ///< See sharder_of().
  /// The embedding, the last norm and the head are one unit, gathered from the start of a forward
  /// pass to the end of its backward pass. If not, an untied embedding is a unit like any layer.
  bool root_holds_ends = false;
  bool defers_all_reduce = false;            ///< HSDP sums over its copies once a step.
  bool frees_gradients = false;              ///< They are dropped after the update, and made anew.
  bool copies_gradients_to_buckets = false;  ///< DDP's buckets are no views of them.
  bool separate_projections = false;     ///< q, k and v are modules apart, and so are gate and up.
  bool has_fused_norm = false;           ///< Even without has_fused_kernels.
  bool always_compiles = false;          ///< The activation, the rotary embedding and the loss.
  bool per_op_keeps_every_gemm = false;  ///< If not, every second GEMM is recomputed.
  bool keeps_logits = false;             ///< The 16-bit ones live until the backward pass ends.
  int loss_chunks = 1;

  AttentionKernel attention_kernel = AttentionKernel::tuned;
  /// PyTorch's non-reentrant checkpoint ends a recomputation at the last tensor that was saved.
  bool recompute_stops_early = false;
  int logit_metrics = 0;  ///< Training metrics that each take a log-softmax of the logits.
  /// Forced load balancing deals the experts out in turn, so those of one token are neighbours.
  /// Megatron draws random scores instead.
  bool balances_round_robin = false;
};

/// What holds for a measured run of this software unless its row says otherwise.
struct RunDefaults {
  bool fused_kernels = true;
  bool grad_reduce_in_bf16 = false;
  bool overlap_grad_reduce = true;
  bool dropout = false;
  bool gather_logits = false;
  bool scatter_pipeline_tensors = false;
  bool ends_count_as_layers = false;  ///< Stages are equal runs of one list of all modules.
  bool root_holds_ends = false;       ///< As in Runtime.
  std::optional<AttentionKernel> attention_kernel;  ///< In place of the runtime's.
};

/// How a framework can cut a model into pipeline stages.
enum class LayoutFreedom {
  any,
  mtp_with_loss,
  mtp_after_decoder,  ///< With the loss, and with the last decoder layer too.
  equal_stages,
};

class Architecture;
struct Profile;
class RuleTally;

/// The rules that a framework adds to those of rules.h. Each may be null.
struct FrameworkRules {
  /// What it refuses however the job is split.
  std::vector<Problem> (*job)(const Model&, const Job&, const Profile&) = nullptr;
  /// Those on TP, CP, EP and expert TP alone.
  void (*sizes)(RuleTally&) = nullptr;
  void (*strategy)(RuleTally&) = nullptr;
  /// Whether TP's overlap is accepted and takes effect.
  bool (*tp_overlap_pays)(const Model&, const Cluster&, const Job&, int tp) = nullptr;
  LayoutFreedom (*layouts)(const Architecture&, const Profile&) = nullptr;
};

/// One version of one framework. Nothing below frameworks/ knows which; it asks the profile.
struct Profile {
  std::string name;
  Framework framework = Framework::megatron;
  std::string version;  ///< What --framework-version takes; empty for a trainer of run tables.
  bool covers_later_versions = false;
  std::string title;
  std::string how_to_run;  ///< In place of flags, for one that has none.
  std::vector<Vendor> usual_for;
  Capabilities can;
  Runtime runtime;
  SoftwareCosts costs;
  RunDefaults run_defaults;
  /// Flags that it lacks and ways in which it differs, which only its own writer reads.
  std::vector<std::string> quirks;
  FrameworkRules rules;
};

}  // namespace meshwright
