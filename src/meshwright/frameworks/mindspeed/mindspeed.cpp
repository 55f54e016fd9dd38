#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/megatron/arguments.h"
#include "meshwright/frameworks/megatron/block_rules.h"
#include "meshwright/frameworks/megatron/rules.h"
#include "meshwright/frameworks/mindspeed/flags.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/pipelining.h"

namespace meshwright {
namespace {

std::vector<Problem> mindspeed_job_problems(const Model& model, const Job& job,
                                            const Profile& profile) {
  std::vector<Problem> problems = megatron_job_problems(model, job, profile);
  if (model.experts && job.dispatcher == Dispatcher::deepep) {
    problems.push_back(
        {"--framework mindspeed has no DeepEP dispatcher", "use the alltoall dispatcher"});
  }
  return problems;
}

void mindspeed_sizes(RuleTally& tally) {
  tally.require(tally.strategy.cp == 1 || tally.model.mtp_layers == 0 ||
                    has_quirk(tally.rules.profile, "CP with MTP"),
                "--framework mindspeed has no context parallelism with MTP",
                "use --cp 1 or --mtp-num-layers 0, or MindSpeed-LLM with --framework-version llm");
  check_megatron_sizes(tally);
}

void dual_pipe_rules(RuleTally& tally) {
  const auto needs = [&](bool holds, std::string_view rule) {
    tally.require(holds, rule, "change that, or use another schedule");
  };
  needs(!tally.strategy.overlap.grad_reduce,
        "MindSpeed's DualPipeV excludes --overlap-grad-reduce");
  needs(tally.strategy.cp == 1, "MindSpeed's DualPipeV excludes context parallelism");
  needs(!tally.model.tied_embeddings, "MindSpeed's DualPipeV needs untied embeddings");
}

void mindspeed_strategy(RuleTally& tally) {
  if (tally.strategy.schedule == PipelineSchedule::dualpipev) dual_pipe_rules(tally);
  tally.require(!tally.recomputes(RecomputeModule::shared_experts),
                "--framework mindspeed cannot recompute shared_experts alone",
                "take it out of --recompute-modules");
  check_megatron_strategy(tally);
}

void add_mindspeed_cp_args(ArgList& args, CpCommType type) {
  args.add("--context-parallel-algo", kMindSpeedCpAlgorithms.at(static_cast<size_t>(type)));
}

void add_mindspeed_kernel_args(ArgList& args, const Setting& setting) {
  const auto& [model, cluster, job] = setting;
  if (!job.fused_kernels) return;
  args.add_if(model.experts && job.dispatcher == Dispatcher::alltoall, "--moe-permute-fusion");
  args.add_if(model.norm == Norm::rms, "--use-fused-rmsnorm");
  args.add_if(model.gated_mlp && model.activation == Activation::silu, "--use-fused-swiglu");
  args.add_if(model.learned_positions == 0, "--use-fused-rotary-pos-emb");
}

std::vector<std::string> missing_from_mindspeed(const Model& model,
                                                std::vector<std::string> words) {
  constexpr auto kLaterFlags = std::to_array<std::string_view>(
      {"--window-size", "--window-attn-skip-freq", "--softmax-type", "--quick-geglu",
       "--glu-linear-offset", "--activation-func-clamp-value", "--moe-shared-expert-gate",
       "--experimental-attention-variant", "--attention-output-gate", "--moe-latent-size",
       "--no-rope-freq", "--qk-l2-norm", "--moe-apply-probs-on-input", "--mamba-num-heads"});
  std::erase_if(
      words, [&](const std::string& word) { return std::ranges::count(kLaterFlags, word) == 0; });
  if (model.experts && model.mlp_bias) words.emplace_back("experts with biases");
  return words;
}

/// MindSpeed's DualPipeV takes no layout and cuts equal stages, so short ones are filled with
/// layers that do nothing. Returns the numbers of those.
std::vector<int> pad_stages(const Stages& layout, Model& model) {
  const int longest = std::ranges::max(layout, {}, &Stage::decoders).decoders;
  std::vector<int> placeholders;
  for (int stage = 0; stage < std::ssize(layout); ++stage) {
    for (int layer = stage * longest + layout[stage].decoders; layer < (stage + 1) * longest;
         ++layer) {
      placeholders.push_back(layer);
      model.layers.insert(model.layers.begin() + layer,
                          LayerKind(model.layers[std::max(layer - 1, 0)]));
    }
  }
  return placeholders;
}

void add_dual_pipe_args(const std::vector<int>& placeholders, Plan& plan) {
  ArgList args;
  args.add("--schedules-method", "dualpipev");
  args.add("--dualpipev-dw-detach");
  args.add_if(!placeholders.empty(), "--noop-layers",
              fmt::format("{}", fmt::join(placeholders, ",")));
  append(plan.megatron_args, args.words);
  plan.launch_notes.emplace_back(
      "DualPipeV is modelled in DeepSeek's order of passes, from which MindSpeed's differs at the "
      "ends of a step, and without --moe-fb-overlap. No measured run uses it.");
  if (!placeholders.empty()) {
    plan.launch_notes.emplace_back(
        "--num-layers counts the --noop-layers that even out the stages. Convert a checkpoint "
        "with the same two flags.");
  }
}

void write_mindspeed_launch(const Setting& setting, const Profile& profile, Plan& plan) {
  const bool is_dual_pipe = plan.strategy.schedule == PipelineSchedule::dualpipev;
  Setting padded = setting;
  std::vector<int> placeholders;
  if (is_dual_pipe && !plan.strategy.layout.empty())
    placeholders = pad_stages(plan.strategy.layout, padded.model);
  write_megatron_launch(padded, profile, {add_mindspeed_cp_args, add_mindspeed_kernel_args}, plan);
  if (is_dual_pipe) add_dual_pipe_args(placeholders, plan);
  add_megatron_script(setting, profile, plan);
  if (const auto missing = missing_from_mindspeed(setting.model, plan.megatron_args);
      !missing.empty()) {
    plan.model_gaps.push_back(
        fmt::format("Megatron core 0.12.1 lacks {}: this model needs a trainer that adds them on "
                    "top of MindSpeed, under that trainer's names.",
                    join(missing, ", ")));
  }
  const Stages& layout = plan.strategy.layout;
  if (!layout.empty() && layout.back().mtp < setting.model.mtp_layers) {
    plan.launch_notes.emplace_back(
        "MindSpeed accepts this layout but builds MTP on the last stage, which will be slower and "
        "fuller than predicted: put m beside L.");
  }
}

}  // namespace

const FrameworkCode kMindSpeed = {.rules = {mindspeed_job_problems, mindspeed_sizes,
                                            mindspeed_strategy, nullptr, megatron_layout_freedom},
                                  .write_launch = write_mindspeed_launch,
                                  .reads_launches = true};

}  // namespace meshwright
