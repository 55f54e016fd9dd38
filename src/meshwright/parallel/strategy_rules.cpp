#include <algorithm>
#include <cstdint>
#include <string>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/units.h"
#include "meshwright/parallel/rank_groups.h"
#include "meshwright/parallel/rule_check.h"
#include "meshwright/parallel/rules.h"
#include "meshwright/parallel/transformer_engine.h"

namespace meshwright {
namespace {

class StrategyRules : public RuleCheck {
 public:
  using RuleCheck::RuleCheck;

  BrokenRules check_sizes() {
    tensor_sizes();
    context_size();
    expert_sizes();
    batch_size();
    if (is(Framework::megatron)) check_transformer_engine_sizes(*this);
    if (strategy.rank_order != kDefaultRankOrder) rank_order();
    return broken();
  }

  BrokenRules check_all() {
    check_sizes();
    pipeline();
    pipeline_layout();
    sequence_parallelism();
    if (strategy.cp > 1 && !is(Framework::pytorch)) context_communication();
    recompute();
    if (is(Framework::pytorch)) {
      pytorch_switches();
    } else {
      megatron_switches();
      if (strategy.overlap.ep) expert_overlap();
    }
    if (is(Framework::megatron)) check_transformer_engine(*this);
    return broken();
  }

 private:
  bool is(Framework framework) const { return job.framework == framework; }

  void tensor_sizes() {
    const int tp = strategy.tp;
    require_divides("--tp", tp, model.heads, "TP must divide the attention heads");
    // Since 0.16, Megatron replicates key-value heads where there are fewer than TP ranks.
    if (!model.mla && !(is(Framework::megatron) && tp % model.kv_heads == 0)) {
      require_divides("--tp", tp, model.kv_heads, "TP must divide the key-value heads");
    }
    if (!std::ranges::all_of(model.layers, &LayerKind::moe)) {
      require_divides("--tp", tp, model.ffn, "TP must divide the width of the MLP");
    }
    if (model.experts) {
      require_divides("--tp", tp, model.experts->shared_ffn,
                      "TP must divide the width of the shared experts");
    }
  }

  void context_size() {
    const int cp = strategy.cp;
    if (cp == 1) return;
    require(!is(Framework::pytorch), "--framework pytorch has no context parallelism",
            "use --cp 1, or --framework megatron");
    require(!is(Framework::mindspeed) || model.mtp_layers == 0,
            "--framework mindspeed has no context parallelism with MTP",
            "use --cp 1, or --mtp-num-layers 0");
    if (must_explain(job.seq_length % (2 * cp) == 0, "2 x CP must divide the sequence length")) {
      explain(
          fmt::format("--cp is {} and --seq-length is {}", cp, job.seq_length),
          fmt::format("use --seq-length {}, or another --cp", round_up(job.seq_length, 2 * cp)));
    }
  }

  void expert_sizes() {
    const int ep = strategy.ep;
    const int etp = strategy.etp;
    if (model.experts) {
      require_divides("--ep", ep, model.experts->count, "EP must divide the number of experts");
      require_divides("--etp", etp, model.experts->ffn,
                      "expert TP must divide the width of an expert");
      require(etp == 1 || !model.mlp_bias, "experts with biases cannot be split by expert TP",
              "use --etp 1");
      require(job.dispatcher != Dispatcher::deepep || int64_t{ep} * etp > 1,
              "the DeepEP dispatcher needs experts on more than one rank",
              "use --ep 2 or more, or the alltoall dispatcher");
    } else if (must_explain(ep == 1, "EP needs a model with experts")) {
      explain(fmt::format("--ep is {} and {} has none", ep, model.name), "use --ep 1");
    }
    const int stage_devices = strategy.tp * strategy.cp * strategy.dp;
    if (must_explain(stage_devices % (int64_t{etp} * ep) == 0,
                     "EP x expert TP must divide the devices of a pipeline stage")) {
      explain(fmt::format("--ep {} x --etp {} does not divide {} ({} devices over --pp {})", ep,
                          etp, stage_devices, strategy.world_size(), strategy.pp),
              "change --ep, --etp, --pp or --nodes");
    }
  }

  void batch_size() {
    const int64_t batch = job.global_batch_size;
    if (must_explain(batch % step_batch() == 0, "micro-batch x DP must divide the global batch")) {
      explain(fmt::format("--micro-batch-size {} x DP {} does not divide --global-batch-size {}",
                          strategy.micro_batch, strategy.dp, batch),
              fmt::format("use --global-batch-size {}, or change the micro-batch or DP",
                          round_up(batch, step_batch())));
    }
    if (must_explain(micro_batches() <= limits::kMicroBatches,
                     "the micro-batches of a step must be within the limit")) {
      explain(fmt::format("there are {} and the limit is {}", with_commas(micro_batches()),
                          with_commas(limits::kMicroBatches)),
              "lower --global-batch-size, or raise --micro-batch-size");
    }
  }

  void rank_order() {
    const std::optional<Problem> problem = find_grid_problem(rank_grid(strategy));
    if (must_explain(!problem, "the rank order must suit the sizes") && problem) {
      explain(*problem);
    }
  }

  void pipeline() {
    const int pp = strategy.pp;
    const int vpp = strategy.vpp;
    if (vpp > 1 && must_explain(pp > 1, "VPP needs a pipeline")) {
      explain(fmt::format("there are {} stages on --pp 1", vpp), "set --pp, or use one stage");
    }
    if (vpp > 1 && pp == 2 && !is(Framework::pytorch)) {
      require(strategy.overlap.p2p, "VPP on --pp 2 needs overlapped pipeline transfers",
              "leave out --no-overlap-p2p-communication, or use --pp 3 or more");
    }
    if (job.global_batch_size % step_batch() != 0) return;
    const bool enough =
        vpp > 1 ? micro_batches() % pp == 0 : micro_batches() >= pp || !is(Framework::pytorch);
    if (must_explain(enough, vpp > 1 ? "with VPP, PP must divide the micro-batches of a step"
                                     : "PyTorch's 1F1B needs at least PP micro-batches")) {
      explain(fmt::format("--pp is {} and there are {} (--global-batch-size {} over DP {} and "
                          "--micro-batch-size {})",
                          pp, micro_batches(), job.global_batch_size, strategy.dp,
                          strategy.micro_batch),
              fmt::format("use --global-batch-size {}, or {}",
                          round_up(micro_batches(), int64_t{pp}) * step_batch(),
                          vpp > 1 ? "--vpp 1" : "a smaller --pp"));
    }
  }

  void pipeline_layout() {
    const Stages& layout = strategy.layout;
    const int64_t stages = int64_t{strategy.pp} * strategy.vpp;
    if (layout.empty()) {
      if (must_explain(stages <= most_stages(model), "every pipeline stage needs a layer")) {
        explain(fmt::format("--pp {} x --vpp {} is {} stages for {} layers", strategy.pp,
                            strategy.vpp, stages, model.num_layers()),
                "lower --pp or --vpp");
      }
      return;
    }
    if (must_explain(std::ssize(layout) == stages, "a layout must have PP x VPP stages")) {
      explain(fmt::format("it has {} for --pp {} and --vpp {}", layout.size(), strategy.pp,
                          strategy.vpp),
              "change --pp, or leave out --vpp or the layout");
      return;
    }
    const auto has_mtp = [](const Stage& stage) { return stage.mtp > 0; };
    require(std::none_of(layout.begin(), layout.end() - strategy.pp, has_mtp),
            "MTP must be in the last chunk of its pipeline rank", "move m to a later stage");
  }

  void sequence_parallelism() {
    const int tp = strategy.tp;
    if (tp == 1) return;
    require(strategy.sequence_parallel || !model.experts,
            "training experts with TP needs sequence parallelism",
            "add --sequence-parallel, or use --tp 1");
    const int parts = tp * strategy.cp;
    if (strategy.sequence_parallel &&
        must_explain(job.seq_length % parts == 0,
                     "with sequence parallelism, TP x CP must divide the sequence length")) {
      explain(fmt::format("--tp {} x --cp {} does not divide --seq-length {}", tp, strategy.cp,
                          job.seq_length),
              fmt::format("use --seq-length {}", round_up(job.seq_length, parts)));
    }
  }

  void context_communication() {
    const CpCommType type = strategy.cp_comm_type;
    require(job.flash_attention, "context parallelism needs flash attention",
            "turn flash attention on, or use --cp 1");
    const int kv_heads = std::max(1, model.kv_heads / strategy.tp);
    if (type == CpCommType::a2a &&
        must_explain(kv_heads % strategy.cp == 0,
                     "with --cp-comm-type a2a, CP must divide a TP rank's key-value heads")) {
      explain(fmt::format("--cp is {} and a rank has {}", strategy.cp, kv_heads),
              "lower --cp or --tp, or use another --cp-comm-type");
    }
  }

  void recompute() {
    require(strategy.recompute == Recompute::full || strategy.recompute_num_layers == 0,
            "--recompute-num-layers needs full recompute", "use --recompute full, or leave it out");
    require(strategy.recompute == Recompute::selective || strategy.recompute_modules.empty(),
            "--recompute-modules needs selective recompute",
            "use --recompute selective, or leave it out");
    require(model.experts || !recomputes(RecomputeModule::moe_act),
            "recomputing moe_act needs a model with experts", "take it out of --recompute-modules");
    require(model.mla || !recomputes(RecomputeModule::mla_up_proj),
            "recomputing mla_up_proj needs a model with latent attention",
            "take it out of --recompute-modules");
    require(!is(Framework::mindspeed) || !recomputes(RecomputeModule::shared_experts),
            "--framework mindspeed cannot recompute shared_experts alone",
            "take it out of --recompute-modules");
  }

  void pytorch_switches() {
    const Overlap& overlap = strategy.overlap;
    require(strategy.recompute != Recompute::selective,
            "--framework pytorch has no selective recompute", "use --recompute none or full");
    require(!overlap.tp && !overlap.param_gather && !overlap.p2p && !overlap.ep,
            "--framework pytorch overlaps only the reduction of gradients",
            "leave out the other overlap switches");
  }

  void megatron_switches() {
    const Overlap& overlap = strategy.overlap;
    require(!overlap.tp || (strategy.sequence_parallel && strategy.tp > 1),
            "--tp-comm-overlap needs TP and sequence parallelism",
            "use --tp 2 or more with --sequence-parallel, or leave it out");
    require(!overlap.param_gather || (overlap.grad_reduce && strategy.distributed_optimizer),
            "--overlap-param-gather needs --overlap-grad-reduce and --use-distributed-optimizer",
            "add those, or leave it out");
    require(!job.swap_optimizer || strategy.distributed_optimizer,
            "--swap-optimizer needs the distributed optimizer", "add --use-distributed-optimizer");
  }

  void expert_overlap() {
    const auto needs = [&](bool holds, std::string_view rule) {
      require(holds, rule, "change that, or leave out --overlap-moe-expert-parallel-comm");
    };
    needs(is(Framework::megatron), "overlapping EP needs --framework megatron");
    needs(strategy.ep > 1, "overlapping EP needs --ep 2 or more");
    needs(job.dispatcher != Dispatcher::allgather,
          "overlapping EP needs the alltoall or deepep dispatcher");
    needs(strategy.pp == 1 || strategy.vpp > 1, "overlapping EP in a pipeline needs VPP");
    needs(model.mtp_layers <= (strategy.pp > 1 ? 1 : 0),
          "overlapping EP allows one MTP layer in a pipeline, and none without");
    needs(strategy.recompute != Recompute::full && !recomputes(RecomputeModule::moe),
          "overlapping EP excludes full recompute and recomputing moe");
  }
};

}  // namespace

std::vector<Problem> strategy_problems(const Model& model, const Cluster& cluster, const Job& job,
                                       const Strategy& strategy) {
  std::vector<Problem> problems;
  StrategyRules(model, cluster, job, strategy, &problems).check_all();
  return problems;
}

BrokenRules broken_rules(const Model& model, const Cluster& cluster, const Job& job,
                         const Strategy& strategy) {
  return StrategyRules(model, cluster, job, strategy).check_all();
}

BrokenRules broken_size_rules(const Model& model, const Cluster& cluster, const Job& job,
                              const Strategy& strategy) {
  return StrategyRules(model, cluster, job, strategy).check_sizes();
}

}  // namespace meshwright
