#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/megatron/arguments.h"
#include "meshwright/frameworks/megatron/dispatchers.h"
#include "meshwright/frameworks/megatron/graphs.h"
#include "meshwright/frameworks/megatron/quantization.h"
#include "meshwright/frameworks/megatron/rotary.h"
#include "meshwright/frameworks/megatron/rules.h"
#include "meshwright/frameworks/megatron/transformer_engine.h"

// Megatron as NVIDIA ships it, on Transformer Engine.
#include "meshwright/frameworks/megatron/block_arguments.h"
#include "meshwright/frameworks/megatron/block_rules.h"
#include "meshwright/frameworks/megatron/stack.h"
#include "meshwright/frameworks/profiles.h"

namespace meshwright {
namespace {

void add_te_cp_args(ArgList& args, CpCommType type) {
  args.add("--cp-comm-type", type == CpCommType::allgather ? "all_gather" : name_of(type));
}

void add_te_kernel_args(ArgList& args, const Setting& setting) {
  args.add_if(setting.model.experts && setting.job.fused_kernels, "--moe-permute-fusion");
  args.add_if(setting.job.fused_kernels && !has_fused_rotary(setting.model), "--no-rope-fusion");
  args.add_if(!setting.job.flash_attention, "--attention-backend", "unfused");
  add_block_kernel_args(args, setting, profile_of(setting.job));
}

void write_te_launch(const Setting& setting, const Profile& profile, Plan& plan) {
  if (plan.strategy.overlap.tp && !has_multicast(setting.cluster.device))
    plan.environment["UB_SKIPMC"] = "1";
  write_megatron_launch(setting, profile, {add_te_cp_args, add_te_kernel_args}, plan);
  add_megatron_script(setting, profile, plan);
}

void settle_attention(Setting& setting, std::vector<std::string>& warnings) {
  Job& job = setting.job;
  if (!job.flash_attention) return;
  const Profile& profile = profile_of(job);
  const Stack stack = stack_of(Architecture(setting.model), profile);
  const bool is_sparse = stack == Stack::sparse || stack == Stack::compressed;
  const std::optional<std::string> cause =
      is_sparse ? why_sparse_attention_is_unfused(setting, profile)
                : why_attention_is_unfused(setting.model, setting.cluster.device);
  if (!cause) return;
  job.flash_attention = false;
  warnings.push_back(*cause +
                     (is_sparse ? ", so it computes every score"
                                : ", so Transformer Engine runs attention unfused") +
                     ", and the prediction allows for that");
}

void check_all_sizes(RuleTally& tally) {
  if (tally.strategy.cp > 1) check_yarn_table(tally);
  check_megatron_sizes(tally);
  check_quantized_sizes(tally);
  check_dispatcher(tally);
  check_transformer_engine_sizes(tally);
}

void check_whole_strategy(RuleTally& tally) {
  check_megatron_strategy(tally);
  check_precision(tally);
  check_graphs(tally);
  check_transformer_engine(tally);
}

}  // namespace

const FrameworkCode kMegatron = {
    .rules = {megatron_job_problems, check_all_sizes, check_whole_strategy, tp_overlap_pays,
              megatron_layout_freedom},
    .write_launch = write_te_launch,
    .settle_job = settle_attention,
    .reads_launches = true};

}  // namespace meshwright
