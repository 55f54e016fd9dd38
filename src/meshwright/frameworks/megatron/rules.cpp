#include "meshwright/frameworks/megatron/rules.h"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "meshwright/frameworks/megatron/block_rules.h"
#include "meshwright/frameworks/megatron/quantization.h"
#include "meshwright/frameworks/megatron/sharding.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/frameworks/refusals.h"

namespace meshwright {
namespace {

void context_communication(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  tally.require(tally.job.flash_attention, "context parallelism needs flash attention",
                "turn flash attention on, or use --cp 1");
  if (strategy.cp_comm_type != CpCommType::a2a) return;
  const bool repeats = has_quirk(tally.rules.profile, "Ulysses repeats key-value heads");
  const int kv_heads = std::max(1, tally.model.kv_heads / strategy.tp);
  if (repeats && strategy.cp > kv_heads) {
    tally.require_divides("TP x CP", strategy.tp * strategy.cp, tally.model.heads,
                          "under Ulysses, TP x CP must divide the attention heads");
  } else if (tally.must_explain(
                 kv_heads % strategy.cp == 0,
                 "with --cp-comm-type a2a, CP must divide a TP rank's key-value heads")) {
    tally.explain(fmt::format("--cp is {} and a rank has {}", strategy.cp, kv_heads),
                  "lower --cp or --tp, or use another --cp-comm-type");
  }
}

void swapped_optimizer(RuleTally& tally) {
  const bool swaps_unsharded_state = has_quirk(tally.rules.profile, "swaps through Meshwright") &&
                                     tally.job.precision != Precision::fp16;
  tally.require(swaps_unsharded_state || tally.strategy.distributed_optimizer,
                "--swap-optimizer needs the distributed optimizer in fp16, and under MindSpeed",
                "add --use-distributed-optimizer");
  tally.require(!uses_megatron_fsdp(tally.strategy),
                "--swap-optimizer excludes Megatron-FSDP, which keeps the masters itself",
                "use --dp-sharding optimizer, or leave it out");
}

void megatron_switches(RuleTally& tally) {
  const Overlap& overlap = tally.strategy.overlap;
  tally.require(!overlap.tp || (tally.strategy.sequence_parallel && tally.strategy.tp > 1),
                "--tp-comm-overlap needs TP and sequence parallelism",
                "use --tp 2 or more with --sequence-parallel, or leave it out");
  tally.require(
      !overlap.param_gather || (overlap.grad_reduce && tally.strategy.distributed_optimizer),
      "--overlap-param-gather needs --overlap-grad-reduce and --use-distributed-optimizer",
      "add those, or leave it out");
  if (tally.job.swap_optimizer) swapped_optimizer(tally);
  tally.require(tally.rules.profile.can.overlap_exchanges(tally.job, tally.strategy) ||
                    (!overlap.grad_reduce && !overlap.param_gather),
                "this release cannot overlap gradients or weights with this kind of Muon",
                "leave out --overlap-grad-reduce and --overlap-param-gather, or use a later "
                "--framework-version");
}

void muon_with_expert_biases(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  tally.require(!strategy.distributed_optimizer ||
                    (strategy.ep == 1 && strategy.etp == strategy.tp) ||
                    !has_quirk(tally.rules.profile, "no sharded Muon beside expert biases"),
                "this release cannot shard Muon where parallel experts have biases",
                "turn the distributed optimizer off, or use --framework-version 0.21");
}

void expert_overlap(RuleTally& tally) {
  const auto needs = [&](bool holds, std::string_view rule) {
    tally.require(holds, rule, "change that, or leave out --overlap-moe-expert-parallel-comm");
  };
  needs(tally.rules.profile.can.overlap_ep, "overlapping EP needs --framework megatron");
  needs(tally.strategy.ep > 1, "overlapping EP needs --ep 2 or more");
  needs(tally.job.dispatcher != Dispatcher::allgather,
        "overlapping EP needs the alltoall, deepep or hybridep dispatcher");
  needs(tally.strategy.pp == 1 || tally.strategy.vpp > 1, "overlapping EP in a pipeline needs VPP");
  needs(tally.model.mtp_layers <= (tally.strategy.pp > 1 ? 1 : 0),
        "overlapping EP allows one MTP layer in a pipeline, and none without");
  needs(tally.strategy.recompute != Recompute::full && !tally.recomputes(RecomputeModule::moe),
        "overlapping EP excludes full recompute and recomputing moe");
}

}  // namespace

std::vector<Problem> megatron_job_problems(const Model& model, const Job& job,
                                           const Profile& profile) {
  Refusals refusals{job};
  const bool deepep = model.experts && job.dispatcher == Dispatcher::deepep;
  refusals.add_if(
      job.swap_optimizer && !profile.can.swap_optimizer, profile.title + " has no --swap-optimizer",
      "leave it out, or use --framework-version 0.21, --framework mindspeed or --framework "
      "pytorch");
  refusals.add_if(
      job.swap_optimizer && job.lora_rank > 0 && has_quirk(profile, "swaps through Meshwright"),
      "LoRA runs in ms-swift, which has no --swap-optimizer",
      "leave it out: adapters have little state");
  refusals.add_if(
      job.hook != GradientHook::none,
      fmt::format("the {} gradient hook serves PyTorch DDP, which --framework {} does not use",
                  name_of(job.hook), name_of(job.framework)),
      "leave it out, or use --framework pytorch");
  refusals.add_if(job.optimizer == Optimizer::muon && job.precision == Precision::fp16,
                  "Megatron's Muon does not train in fp16",
                  "use --precision bf16, or --optimizer adam");
  refusals.add_if(job.fused_cross_entropy && has_quirk(profile, "refuses TE cross entropy"),
                  profile.title + " refuses --cross-entropy-fusion-impl te, as unstable",
                  "leave the fused cross entropy out, or use --framework-version 0.20 or later");
  add_precision_problems(job, profile, refusals.problems);
  add_offload_problems(model, job, refusals.problems);
  refusals.add_if(model.experts && is_flex(job.dispatcher) && job.precision == Precision::fp16,
                  fmt::format("{} has no fp16 kernels", deepep ? "DeepEP" : "HybridEP"),
                  "use --precision bf16, or the alltoall dispatcher");
  refusals.add_if(deepep && job.pad_experts,
                  "the DeepEP dispatcher cannot pad experts to a capacity",
                  "use the alltoall dispatcher, or do not pad");
  refusals.add_if(model.mtp_layers > 0 && model.learned_positions > 0,
                  fmt::format("MTP needs rotary positions, but {} has learned ones", model.name),
                  "use --mtp-num-layers 0");
  return std::move(refusals.problems);
}

void check_megatron_sizes(RuleTally& tally) {
  check_block_sizes(tally);
  if (!tally.model.experts) return;
  const Strategy& strategy = tally.strategy;
  tally.require(strategy.etp == 1 || !tally.model.mlp_bias,
                "experts with biases cannot be split by expert TP", "use --etp 1");
  tally.require(
      tally.job.dispatcher != Dispatcher::deepep || int64_t{strategy.ep} * strategy.etp > 1,
      "the DeepEP dispatcher needs experts on more than one rank",
      "use --ep 2 or more, or the alltoall dispatcher");
}

void check_megatron_strategy(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  tally.require(strategy.vpp == 1 || strategy.pp != 2 || strategy.overlap.p2p,
                "VPP on --pp 2 needs overlapped pipeline transfers",
                "leave out --no-overlap-p2p-communication, or use --pp 3 or more");
  if (strategy.cp > 1) context_communication(tally);
  check_block_strategy(tally);
  megatron_switches(tally);
  check_fsdp_and_offload(tally);
  if (tally.job.optimizer == Optimizer::muon && tally.model.experts && tally.model.mlp_bias)
    muon_with_expert_biases(tally);
  if (strategy.overlap.ep) expert_overlap(tally);
}

}  // namespace meshwright
