#include "meshwright/frameworks/megatron/arguments.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/frameworks/launch_script.h"
#include "meshwright/frameworks/megatron/block_arguments.h"
#include "meshwright/frameworks/megatron/dispatchers.h"
#include "meshwright/frameworks/megatron/graphs.h"
#include "meshwright/frameworks/megatron/lora.h"
#include "meshwright/frameworks/megatron/model_arguments.h"
#include "meshwright/frameworks/megatron/notes.h"
#include "meshwright/frameworks/megatron/quantization.h"
#include "meshwright/frameworks/megatron/sharding.h"
#include "meshwright/frameworks/megatron/stack.h"
#include "meshwright/frameworks/megatron/transformer_engine.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/parallel/rank_groups.h"

namespace meshwright {
namespace {

void add_batch_args(ArgList& args, const Setting& setting, const Profile& profile,
                    const Strategy& strategy) {
  const auto& [model, cluster, job] = setting;
  args.add_if(model.mtp_layers > 0, "--mtp-num-layers", model.mtp_layers);
  const int positions = model.learned_positions > 0 ? model.learned_positions : model.max_positions;
  args.add("--max-position-embeddings", std::max(positions, job.seq_length));
  args.add("--make-vocab-size-divisible-by", job.make_vocab_size_divisible_by);
  // Megatron takes the vocabulary from the tokenizer unless it is given this.
  args.add_if(
      !has_quirk(profile, "no --padded-vocab-size"), "--padded-vocab-size",
      round_up<int64_t>(model.vocab, int64_t{job.make_vocab_size_divisible_by} * strategy.tp));
  args.add("--seq-length", job.seq_length);
  args.add("--global-batch-size", job.global_batch_size);
  args.add("--micro-batch-size", strategy.micro_batch);
  add_precision_args(args, job, profile);
  args.add_if(job.grad_reduce_in_bf16, "--grad-reduce-in-bf16");
}

void add_size_args(ArgList& args, const Model& model, const Dialect& dialect,
                   const Strategy& strategy, bool is_hybrid) {
  args.add("--tensor-model-parallel-size", strategy.tp);
  args.add_if(strategy.sequence_parallel, "--sequence-parallel");
  args.add("--context-parallel-size", strategy.cp);
  if (strategy.cp > 1 || strategy.cp_comm_type != CpCommType::p2p)
    dialect.add_cp_args(args, strategy.cp_comm_type);
  if (strategy.cp_comm_type == CpCommType::a2a_p2p) {
    args.add("--hierarchical-context-parallel-sizes", strategy.cp_a2a_size);
    args.words.push_back(std::to_string(strategy.cp / strategy.cp_a2a_size));
  }
  args.add("--pipeline-model-parallel-size", strategy.pp);
  args.add_if(strategy.pp > 1 && is_one_f_one_b(strategy) && !is_hybrid,
              "--pipeline-model-parallel-layout", format_layout(strategy.layout));
  args.add_if(strategy.micro_batch_group_size > 0,
              "--microbatch-group-size-per-virtual-pipeline-stage",
              strategy.micro_batch_group_size);
  args.add_if(model.experts.has_value(), "--expert-model-parallel-size", strategy.ep);
  // Megatron builds the expert grid for dense models too, and another order can refuse its default.
  args.add_if(model.experts || strategy.rank_order != kDefaultRankOrder,
              "--expert-tensor-parallel-size", strategy.etp);
  args.add_if(strategy.rank_order == kTpPpDpRankOrder, "--use-tp-pp-dp-mapping");
}

/// Megatron counts each of our layers as `blocks` of its own.
void add_recompute_args(ArgList& args, const Strategy& strategy, int blocks) {
  if (strategy.recompute == Recompute::none) return;
  args.add("--recompute-granularity", name_of(strategy.recompute));
  if (strategy.recompute == Recompute::full) {
    args.add("--recompute-method", strategy.recompute_num_layers > 0 ? "block" : "uniform");
    args.add("--recompute-num-layers", blocks * std::max(strategy.recompute_num_layers, 1));
  } else if (!strategy.recompute_modules.empty()) {
    args.add("--recompute-modules");
    for (const RecomputeModule module : strategy.recompute_modules) {
      args.words.emplace_back(name_of(module));
    }
  }
}

void add_optimizer_args(ArgList& args, const Job& job, const Profile& profile,
                        const Strategy& strategy) {
  const bool is_muon = job.optimizer == Optimizer::muon;
  const bool has_own_name =
      is_muon && strategy.distributed_optimizer && has_quirk(profile, "dist_muon");
  if (is_muon) {
    args.add("--optimizer", has_own_name ? "dist_muon" : "muon");
    for (const auto& [flag, value] : modelled_muon_flags(profile)) args.add(flag.c_str(), value);
  }
  args.add_if(strategy.distributed_optimizer && !has_own_name, "--use-distributed-optimizer");
  args.add_if(job.swap_optimizer, "--swap-optimizer");
}

void add_overlap_args(ArgList& args, const Strategy& strategy) {
  args.add_if(strategy.overlap.grad_reduce, "--overlap-grad-reduce");
  args.add_if(strategy.overlap.param_gather, "--overlap-param-gather");
  args.add_if(strategy.overlap.tp, "--tp-comm-overlap");
  args.add_if(strategy.vpp > 1 && !strategy.overlap.p2p, "--no-overlap-p2p-communication");
  args.add_if(strategy.overlap.ep, "--overlap-moe-expert-parallel-comm");
  args.add_if(strategy.delay_wgrad_compute, "--delay-wgrad-compute");
}

void add_dispatch_args(ArgList& args, const Device& device, const Job& job, const Profile& profile,
                       const Strategy& strategy) {
  add_dispatcher_args(args, job, profile, strategy);
  args.add_if(has_grouped_gemm(device), "--moe-grouped-gemm");
  args.add_if(!has_grouped_gemm(device) && groups_gemms_by_default(profile),
              "--no-moe-grouped-gemm");
  args.add_if(job.force_load_balancing, "--moe-router-force-load-balancing");
  args.add_if(job.pad_experts, "--moe-expert-capacity-factor", 1);
  args.add_if(job.pad_experts, "--moe-pad-expert-input-to-capacity");
}

void add_kernel_args(ArgList& args, const Setting& setting, const Dialect& dialect) {
  const auto& [model, cluster, job] = setting;
  const bool is_swiglu = model.gated_mlp && model.activation == Activation::silu;
  args.add_if(job.flash_attention, "--use-flash-attn");
  args.add_if(job.fused_cross_entropy || job.compiled_cross_entropy, "--cross-entropy-loss-fusion");
  args.add_if(job.fused_cross_entropy, "--cross-entropy-fusion-impl", "te");
  dialect.add_kernel_args(args, setting);
  args.add_if(!job.fused_kernels, "--no-rope-fusion");
  args.add_if(!job.fused_kernels, "--no-gradient-accumulation-fusion");
  // TEGroupedMLP refuses this fusion where experts have biases.
  args.add_if(model.experts && model.mlp_bias, "--no-bias-dropout-fusion");
  // Megatron fuses GELU with its bias, in the tanh form, and refuses to where there is no bias.
  // Outside a grouped GEMM, the fused form clamps before it adds the bias.
  const bool clamps_early =
      model.activation == Activation::clamped_quick_gelu && !has_grouped_gemm(cluster.device);
  const bool can_fuse_activation =
      is_swiglu || (model.mlp_bias && !model.exact_gelu && !clamps_early);
  args.add_if(!job.fused_kernels || !can_fuse_activation,
              is_swiglu ? "--no-bias-swiglu-fusion" : "--no-bias-gelu-fusion");
}

std::map<std::string, std::string> megatron_environment(const Device& device,
                                                        const Strategy& strategy) {
  std::map<std::string, std::string> environment;
  // One hardware queue keeps TP and CP transfers ahead of the GEMMs that they overlap with. EP's
  // overlap needs its two streams on separate queues, and FSDP refuses a single one.
  const bool wants_one_queue =
      (strategy.tp > 1 || strategy.cp > 1) && !uses_megatron_fsdp(strategy);
  if (orders_by_hardware_queue(device) && (wants_one_queue || strategy.overlap.ep)) {
    environment["CUDA_DEVICE_MAX_CONNECTIONS"] = strategy.overlap.ep ? "32" : "1";
  }
  // With expandable segments, NCCL must not register a graph's buffers.
  if (strategy.cuda_graphs) environment["NCCL_GRAPH_REGISTER"] = "0";
  return environment;
}

}  // namespace

void write_megatron_launch(const Setting& setting, const Profile& profile, const Dialect& dialect,
                           Plan& plan) {
  const auto& [model, cluster, job] = setting;
  const Strategy& strategy = plan.strategy;
  const bool is_hybrid = takes_pattern(stack_of(Architecture(model), profile));
  ArgList args{megatron_model_args(model, profile, strategy.layout)};
  const size_t model_words = args.words.size();
  add_batch_args(args, setting, profile, strategy);
  add_size_args(args, model, dialect, strategy, is_hybrid);
  add_recompute_args(args, strategy, is_hybrid ? blocks_per_layer(model) : 1);
  add_optimizer_args(args, job, profile, strategy);
  add_sharding_args(args, job, profile, strategy);
  add_overlap_args(args, strategy);
  if (model.experts) add_dispatch_args(args, cluster.device, job, profile, strategy);
  add_kernel_args(args, setting, dialect);
  add_graph_args(args, setting, profile, strategy);
  plan.megatron_args = std::move(args.words);
  plan.environment.merge(megatron_environment(cluster.device, strategy));
  plan.environment.merge(dispatcher_environment(setting, strategy));
  plan.files = precision_files(job);
  plan.model_gaps = megatron_model_gaps(model, job, profile);
  append(plan.launch_notes, megatron_notes(setting, profile, strategy));
  append(plan.launch_notes, block_notes(setting, profile));
  append(plan.launch_notes, sharding_notes(job, profile, strategy));
  if (job.lora_rank > 0)
    write_lora_launch(setting, profile, std::span(plan.megatron_args).subspan(model_words), plan);
}

void add_megatron_script(const Setting& setting, const Profile& profile, Plan& plan) {
  if (plan.files.contains(kLaunchScript)) return;
  const Stack stack = stack_of(Architecture(setting.model), profile);
  add_launch_script(setting,
                    fmt::format("# Set MEGATRON_DIR to the trainer's checkout, and pass the flags "
                                "for your data, tokenizer,\n"
                                "# learning rate and checkpoints.\n"
                                "exec {} \"${{MEGATRON_DIR:-.}}/{}\"",
                                torchrun_command(setting.cluster), training_script(stack, profile)),
                    plan);
}

std::map<std::string, std::string> modelled_muon_flags(const Profile& profile) {
  return {
      {"--muon-num-ns-steps", "5"},
      {"--muon-tp-mode", profile.runtime.muon == MuonSite::shards ? "blockwise" : "duplicated"}};
}

}  // namespace meshwright
