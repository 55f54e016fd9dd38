#include "meshwright/frameworks/megatron/lora.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/arg_list.h"
#include "meshwright/frameworks/launch_script.h"
#include "meshwright/frameworks/megatron/sharding.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/model/architecture.h"
#include "meshwright/parallel/lora_targets.h"

namespace meshwright {
namespace {

// From MegatronArguments of modelscope/ms-swift@3602360a.

/// It takes these with underscores, and a switch with `true` after it.
constexpr std::string_view kSwiftFlags =
    "mtp-num-layers global-batch-size micro-batch-size bf16 fp16 fp8-format fp8-recipe "
    "fp8-param-gather fp4-format fp4-recipe fp4-param-gather use-precision-aware-optimizer "
    "exp-avg-dtype exp-avg-sq-dtype tensor-model-parallel-size sequence-parallel "
    "context-parallel-size cp-comm-type pipeline-model-parallel-size "
    "pipeline-model-parallel-layout expert-model-parallel-size expert-tensor-parallel-size "
    "recompute-granularity recompute-method recompute-num-layers recompute-modules optimizer "
    "muon-num-ns-steps muon-tp-mode use-distributed-optimizer use-megatron-fsdp "
    "data-parallel-sharding-strategy optimizer-cpu-offload optimizer-offload-fraction "
    "overlap-grad-reduce overlap-param-gather tp-comm-overlap moe-token-dispatcher-type "
    "moe-enable-deepep moe-grouped-gemm moe-permute-fusion moe-expert-capacity-factor "
    "moe-pad-expert-input-to-capacity cross-entropy-loss-fusion cross-entropy-fusion-impl "
    "attention-backend";

/// It settles these itself, or swift_arguments() says them in other words.
constexpr std::string_view kSettledBySwift =
    "max-position-embeddings make-vocab-size-divisible-by padded-vocab-size seq-length "
    "use-flash-attn ckpt-format init-model-with-meta-device megatron-fsdp-main-grads-dtype "
    "dataloader-inter-document-masking microbatch-group-size-per-virtual-pipeline-stage "
    "no-overlap-p2p-communication no-moe-grouped-gemm no-rope-fusion no-bias-gelu-fusion "
    "no-bias-swiglu-fusion no-bias-dropout-fusion no-gradient-accumulation-fusion";

/// Megatron's names of the layers that get an adapter.
Words adapted_modules(const Model& model, const Job& job) {
  using enum LoraTarget;
  Words names;
  if (is_adapted(job, q_proj)) {
    if (!model.mla) {
      names = {"linear_qkv"};
    } else if (model.mla->q_lora_rank > 0) {
      names = {"linear_q_down_proj", "linear_q_up_proj"};
    } else {
      names = {"linear_q_proj"};
    }
    if (model.mla) append(names, Words{"linear_kv_down_proj", "linear_kv_up_proj"});
  }
  if (is_adapted(job, o_proj)) names.emplace_back("linear_proj");
  if (is_adapted(job, up_proj)) names.emplace_back("linear_fc1");
  if (is_adapted(job, down_proj)) names.emplace_back("linear_fc2");
  if (adapts_every_linear(job) &&
      (lists_block(model, blocks::Mamba::kName) || lists_block(model, blocks::DeltaNet::kName)))
    append(names, Words{"in_proj", "out_proj"});
  return names;
}

/// Returns the flags that ms-swift has no argument for.
Words translate_for_swift(std::span<const std::string> flags, Words& arguments) {
  Words lacking;
  for (auto flag = flags.begin(); flag != flags.end();) {
    const auto next = std::find_if(flag + 1, flags.end(), is_flag_word);
    const std::string name = flag->substr(2);
    if (is_listed(kSwiftFlags, name)) {
      arguments.push_back("--" + with_underscores(name));
      arguments.insert(arguments.end(), flag + 1, next);
      if (next == flag + 1) arguments.emplace_back("true");
    } else if (!is_listed(kSettledBySwift, name)) {
      lacking.push_back(*flag);
    }
    flag = next;
  }
  return lacking;
}

/// Those that Megatron lacks, and those whose defaults are not Megatron's.
Words swift_arguments(const Setting& setting, const Plan& plan) {
  const Job& job = setting.job;
  const Strategy& strategy = plan.strategy;
  const auto has = [&](const char* flag) {
    return std::ranges::count(plan.megatron_args, flag) > 0;
  };
  ArgList args;
  args.add("--tuner_type", "lora");
  args.add("--lora_rank", job.lora_rank);
  args.add("--lora_alpha", 2 * job.lora_rank);
  args.add("--lora_dropout", 0);
  args.add("--target_modules");
  append(args.words,
         adapts_every_linear(job) ? Words{"all-linear"} : adapted_modules(setting.model, job));
  args.add("--max_length", job.seq_length);
  args.add_if(job.document_length > 0, "--packing", true);
  args.add_if(strategy.recompute == Recompute::none, "--recompute_granularity", "none");
  args.add_if(!strategy.distributed_optimizer, "--use_distributed_optimizer", false);
  args.add_if(strategy.micro_batch_group_size > 0, "--microbatch_group_size_per_vp_stage",
              strategy.micro_batch_group_size);
  args.add_if(has("--no-overlap-p2p-communication"), "--overlap_p2p_comm", false);
  args.add_if(has("--no-moe-grouped-gemm"), "--moe_grouped_gemm", false);
  args.add_if(has("--no-bias-dropout-fusion"), "--bias_dropout_fusion", false);
  args.add_if(!has("--no-rope-fusion"), "--apply_rope_fusion", true);
  args.add_if(!job.fused_kernels, "--gradient_accumulation_fusion", false);
  args.add_if(!job.fused_kernels, "--bias_activation_fusion", false);
  return std::move(args.words);
}

std::string swift_command(const Cluster& cluster) {
  std::string command = "export NPROC_PER_NODE=" + local_ranks_word(cluster);
  if (const int hosts = cluster.hosts(); hosts > 1) {
    command += fmt::format(
        " NNODES={} NODE_RANK=\"${{NODE_RANK:?}}\" MASTER_ADDR=\"${{MASTER_ADDR:?}}\"", hosts);
  }
  return command + "\nexec megatron sft";
}

void add_mindspeed_lora(const Setting& setting, Plan& plan) {
  ArgList args;
  args.add("--lora-r", setting.job.lora_rank);
  args.add("--lora-alpha", 2 * setting.job.lora_rank);
  args.add("--lora-target-modules");
  append(args.words, adapted_modules(setting.model, setting.job));
  append(plan.megatron_args, args.words);
  plan.launch_notes.emplace_back("The flags of LoRA are MindSpeed-LLM's.");
}

}  // namespace

void write_lora_launch(const Setting& setting, const Profile& profile,
                       std::span<const std::string> job_args, Plan& plan) {
  if (has_quirk(profile, "--lora-r")) return add_mindspeed_lora(setting, plan);
  const int rank = setting.job.lora_rank;
  plan.arguments = swift_arguments(setting, plan);
  const Words lacking = translate_for_swift(job_args, plan.arguments);
  // ms-swift sets it to 1 unless it is given.
  if (uses_megatron_fsdp(plan.strategy)) plan.environment["CUDA_DEVICE_MAX_CONNECTIONS"] = "32";
  add_launch_script(setting, swift_command(setting.cluster), plan);

  Words notes = {
      fmt::format("Megatron-LM has no LoRA, and its flags alone would train every weight. {} runs "
                  "the job in ms-swift: pass it --model and --dataset.",
                  kLaunchScript),
      fmt::format("In Megatron-Bridge, give a recipe the same sizes and peft=LoRA(dim={}, "
                  "alpha={}, target_modules=[\"{}\"]).",
                  rank, 2 * rank, join(adapted_modules(setting.model, setting.job), "\", \""))};
  if (!lacking.empty()) {
    notes.push_back(fmt::format(
        "ms-swift has no {}, so there the job will differ from the prediction. Plan without them "
        "for ms-swift.",
        join(lacking, ", ")));
  }
  plan.launch_notes.insert(plan.launch_notes.begin(), notes.begin(), notes.end());
}

}  // namespace meshwright
