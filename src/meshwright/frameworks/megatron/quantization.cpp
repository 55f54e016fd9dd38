#include "meshwright/frameworks/megatron/quantization.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "meshwright/base/units.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/precision.h"

namespace meshwright {
namespace {

constexpr const char* kFp8MlpFile = "fp8-mlp.yaml";

/// common/gemm/cublaslt_gemm.cu: each side of a quantized GEMM leads in one of the three passes.
void check_aligned_weights(RuleTally& tally) {
  for (const Linear& linear : tally.rules.linears()) {
    NumberFormatRow format = row_of(recipe_of(tally.job).gemms(linear.role));
    // Weights are gathered in whole blocks.
    if (tally.job.fp8_param_gather)
      format.alignment = std::max(format.alignment, format.weight_scale_rows);
    const char* option = linear.experts > 0 ? "--etp" : "--tp";
    const auto breaks = [&](const char* side, double size, Linear::Cut cut) {
      const int shards = linear.cut != cut    ? 1
                         : linear.experts > 0 ? tally.strategy.etp
                                              : tally.strategy.tp;
      const auto width = static_cast<int64_t>(size);
      if (format.alignment == 1 || width % (int64_t{format.alignment} * shards) == 0) return false;
      if (!tally.must_explain(false, "each side of a rank's quantized weights must be aligned"))
        return true;
      const std::string rule = fmt::format("in {}, {} must divide each side of a rank's weights",
                                           format.name, format.alignment);
      tally.explain(
          width % format.alignment == 0
              ? Problem{fmt::format("{}, but {} {} cuts the {} {} of {} into {:g}", rule, option,
                                    shards, width, side, linear.name, size / shards),
                        fmt::format("lower {}, or use --precision bf16", option)}
              : Problem{fmt::format("{}, but {} has {} {}", rule, linear.name, width, side),
                        "use --precision bf16"});
      return true;
    };
    if (breaks("inputs", linear.inputs, Linear::Cut::rows) ||
        breaks("outputs", linear.outputs, Linear::Cut::columns))
      return;
  }
}

/// The same, and pytorch/utils.py, assert_dim_for_fp8_exec, which sees a sequence-parallel input
/// before it is gathered. Megatron pads the experts' tokens itself.
void check_aligned_tokens(RuleTally& tally) {
  constexpr int64_t kRowsOfAnInput = 8;
  const Strategy& strategy = tally.strategy;
  const int64_t shards = strategy.sequence_parallel ? strategy.tp : 1;
  int64_t multiple = 1;
  for (const Linear& linear : tally.rules.linears()) {
    const int64_t alignment = row_of(recipe_of(tally.job).gemms(linear.role)).alignment;
    if (alignment == 1 || linear.experts > 0) continue;
    multiple = std::lcm(
        multiple, std::lcm(alignment, shards * (linear.cut == Linear::Cut::none ? alignment
                                                                                : kRowsOfAnInput)));
  }
  multiple *= strategy.cp;
  const int64_t tokens = int64_t{strategy.micro_batch} * tally.job.seq_length;
  if (tally.must_explain(tokens % multiple == 0,
                         "quantized GEMMs need a rank's tokens to be aligned")) {
    tally.explain(fmt::format("a micro-batch has {}, and these sizes need a multiple of {}", tokens,
                              multiple),
                  fmt::format("use --seq-length {}, or --precision bf16",
                              round_up<int64_t>(tally.job.seq_length, multiple)));
  }
}

void add_quantization_args(ArgList& args, const Job& job, const Profile& profile) {
  const NumberFormat format = recipe_of(job).mlp_gemms;
  if (format == NumberFormat::nvfp4) {
    args.add("--fp4-format", "e2m1");
    args.add("--fp4-recipe", "nvfp4");
    args.add_if(job.fp8_param_gather, "--fp4-param-gather");
    return;
  }
  const bool is_mxfp8 = format == NumberFormat::mxfp8;
  // With a scale for each block, gradients too have range enough in E4M3.
  args.add("--fp8-format", has_block_scales(format) ? "e4m3" : "hybrid");
  args.add("--fp8-recipe", name_of(is_mxfp8 ? Fp8Recipe::mxfp8 : job.fp8_recipe));
  args.add_if(job.precision == Precision::fp8_mlp, "--te-precision-config-file", kFp8MlpFile);
  args.add_if(job.fp8_param_gather, "--fp8-param-gather");
  args.add_if(
      job.fp8_param_gather && is_mxfp8 && has_quirk(profile, "asks to reuse the gradient buffer"),
      "--reuse-grad-buf-for-mxfp8-param-ag");
}

}  // namespace

void add_precision_args(ArgList& args, const Job& job, const Profile& profile) {
  args.add(recipe_of(job).weights == NumberFormat::fp16 ? "--fp16" : "--bf16");
  if (quantizes(job)) add_quantization_args(args, job, profile);
  if (job.optimizer_state_dtype == StateDtype::fp32) return;
  args.add("--use-precision-aware-optimizer");
  args.add("--exp-avg-dtype", name_of(job.optimizer_state_dtype));
  args.add("--exp-avg-sq-dtype", name_of(job.optimizer_state_dtype));
}

std::map<std::string, std::string> precision_files(const Job& job) {
  if (job.precision != Precision::fp8_mlp) return {};
  return {{kFp8MlpFile, R"(configs:
  bf16:
    transformer_engine_config_type: TEQuantizationParams
    training_recipe: {}
matchers:
  attention: {type: glob, pattern: "*self_attention*", config: bf16, enabled: true}
  mtp_projection: {type: glob, pattern: "*eh_proj*", config: bf16, enabled: true}
)"}};
}

void add_precision_problems(const Job& job, const Profile& profile,
                            std::vector<Problem>& problems) {
  if (has_block_scales(recipe_of(job.precision).mlp_gemms) && !profile.can.fp8_recipes) {
    problems.push_back({fmt::format("--framework {} has no --precision {}", name_of(job.framework),
                                    name_of(job.precision)),
                        "use --precision bf16, or --framework megatron"});
  }
  if (!job.fp8_param_gather) return;
  if (job.precision == Precision::fp8_mlp) {
    problems.push_back(
        {"--fp8-param-gather would quantize attention's weights too, which --precision fp8-mlp "
         "keeps in bf16",
         "leave it out, or use --precision fp8"});
  }
  if (job.optimizer_cpu_offload && job.precision != Precision::nvfp4 && !has_delayed_scaling(job)) {
    problems.push_back({"with the optimizer on the host, --fp8-param-gather needs delayed scaling",
                        "use --precision fp8 --fp8-recipe delayed, or leave one of the two out"});
  }
  // Its sharded Muon is an optimizer of its own, and not the distributed one that this needs.
  if (job.optimizer == Optimizer::muon && has_quirk(profile, "dist_muon")) {
    problems.push_back({profile.title + " cannot gather quantized weights under Muon",
                        "leave out --fp8-param-gather, or use --framework-version 0.18 or later"});
  }
  if (job.precision == Precision::nvfp4 && has_quirk(profile, "no --fp4-param-gather")) {
    problems.push_back({profile.title + " cannot gather weights in fp4",
                        "leave out the parameter gather, or use a later --framework-version"});
  }
}

void check_quantized_sizes(RuleTally& tally) {
  if (quantizes(tally.job)) check_aligned_weights(tally);
}

void check_precision(RuleTally& tally) {
  const Job& job = tally.job;
  tally.require(tally.strategy.distributed_optimizer ||
                    (!job.fp8_param_gather && job.optimizer_state_dtype == StateDtype::fp32),
                "quantized parameters and 16-bit moments need the distributed optimizer",
                "add --use-distributed-optimizer");
  if (!quantizes(job)) return;
  check_aligned_tokens(tally);
  tally.require(!has_delayed_scaling(job) || (!tally.recomputes(RecomputeModule::layernorm) &&
                                              !tally.recomputes(RecomputeModule::moe_act)),
                "delayed scaling cannot recompute layernorm or moe_act",
                "use --fp8-recipe tensorwise, or take them out of --recompute-modules");
}

}  // namespace meshwright
