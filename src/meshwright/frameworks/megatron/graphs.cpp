#include "meshwright/frameworks/megatron/graphs.h"

#include <algorithm>
#include <vector>

#include "meshwright/frameworks/quirks.h"
#include "meshwright/model/architecture.h"
#include "meshwright/parallel/cuda_graphs.h"
#include "meshwright/parallel/dispatcher.h"

// The rules are those of TransformerConfig.__post_init__ and validate_args.

namespace meshwright {
namespace {

bool names_graph_modules(const Profile& profile) {
  return !has_quirk(profile, "no --cuda-graph-modules");
}

void add_whole_step_args(ArgList& args, const Setting& setting, const Profile& profile,
                         const Strategy& strategy) {
  if (names_graph_modules(profile)) {
    args.add("--cuda-graph-impl", "full_iteration");
  } else {
    args.add("--cuda-graph-impl", "local");
    args.add("--cuda-graph-scope", "full_iteration");
    // 0.16 asks for it in training too.
    args.add_if(strategy.ep > 1, "--moe-pad-experts-for-cuda-graph-inference");
  }
  args.add("--no-check-for-nan-in-loss-and-grad");
  if (!setting.model.experts || setting.job.pad_experts) return;
  // Fixed buffers spare the host the token counts, and the stash keeps only the rows in use.
  args.add("--moe-expert-rank-capacity-factor", kRankCapacityFactor);
  args.add("--use-transformer-engine-op-fuser");
  args.add_if(!setting.model.gated_mlp, "--use-fused-weighted-squared-relu");
  args.add("--moe-paged-stash");
}

/// TEGroupedMLP._is_fused_impl_supported, and the paged stash's own rule.
void check_captured_dropless_experts(RuleTally& tally) {
  using enum Activation;
  const Model& model = tally.model;
  tally.require(tally.strategy.etp == 1,
                "a full_iteration graph runs dropless experts in the op fuser, which has no "
                "expert TP",
                "use --etp 1, or capture only parts of layers");
  tally.require(model.gated_mlp ? model.activation == silu || model.activation == clamped_quick_gelu
                                : model.activation == squared_relu,
                "a full_iteration graph runs dropless experts in the op fuser, which has only "
                "SwiGLU, quick GEGLU and squared ReLU",
                "capture only parts of layers");
  tally.require(
      tally.job.cpu_offloading_num_layers == 0,
      "a full_iteration graph stashes the experts' activations, which excludes offloading them",
      "leave out --cpu-offloading-num-layers, or the graph");
}

void check_whole_step(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Profile& profile = tally.rules.profile;
  tally.require(strategy.cuda_graph_modules.size() == 1,
                "a full_iteration graph takes no other modules", "name it alone");
  tally.require(!tally.model.experts || tally.job.pad_experts ||
                    (dispatcher_of(tally.job, strategy) == Dispatcher::hybridep &&
                     profile.can.capture_dropless_steps),
                "a full_iteration graph needs experts of fixed shapes: padded ones, or HybridEP's "
                "from Megatron Core 0.18",
                "use the hybridep dispatcher with EP, or capture only parts of layers");
  tally.require(!strategy.overlap.ep || names_graph_modules(profile),
                "this release cannot overlap EP within a full_iteration graph",
                "leave one out, or use a later --framework-version");
  if (tally.model.experts && !tally.job.pad_experts) check_captured_dropless_experts(tally);
}

void check_layer_parts(RuleTally& tally, const auto& captures) {
  using enum GraphScope;
  const Model& model = tally.model;
  const auto needs = [&](bool holds, std::string_view rule) {
    tally.require(holds, rule, "change --cuda-graph-modules, or leave out CUDA graphs");
  };
  tally.require(tally.strategy.recompute != Recompute::full,
                "CUDA graphs of layers exclude full recompute",
                "use selective recompute, or --cuda-graph-modules full_iteration");
  needs(model.experts || (!captures(moe) && !captures(moe_router)),
        "capturing moe or moe_router needs a model with experts");
  needs(!captures(mlp) || has_dense_mlp(model), "capturing mlp needs dense layers");
  needs(!captures(moe) || (tally.job.pad_experts && !captures(moe_router)),
        "capturing moe needs padded experts, and excludes moe_router");
  needs(!captures(moe_preprocess) || captures(moe_router),
        "capturing moe_preprocess needs moe_router");
  needs(!captures(moe_router) || !tally.recomputes(RecomputeModule::moe),
        "capturing moe_router excludes recomputing moe");
  needs(!tally.strategy.overlap.ep || (!captures(moe) && !captures(mlp)),
        "overlapping EP excludes capturing moe or mlp");
}

/// A graph cannot set its random numbers back.
void check_recomputed_noise(RuleTally& tally, const auto& captures) {
  const Model& model = tally.model;
  const auto repeats = [&](GraphScope scope, RecomputeModule module) {
    return captures(scope) && tally.recomputes(module);
  };
  const bool drops_scores = model.dropout && model.attention_dropout > 0;
  const bool jitters = model.experts && model.experts->input_jitter > 0;
  tally.require(!(drops_scores && repeats(GraphScope::attn, RecomputeModule::core_attn)) &&
                    !(model.dropout && repeats(GraphScope::mlp, RecomputeModule::mlp)) &&
                    !((model.dropout || jitters) && repeats(GraphScope::moe, RecomputeModule::moe)),
                "a module with dropout cannot be both captured in a CUDA graph and recomputed",
                "take it out of --recompute-modules or --cuda-graph-modules");
}

void check_delayed_gradients(RuleTally& tally, const auto& captures) {
  const Model& model = tally.model;
  tally.require(!captures(GraphScope::attn) || can_delay_captured_gradients(model, tally.job),
                "captured attention can delay its weight gradients only without biases, and with "
                "fused accumulation",
                "leave out --delay-wgrad-compute, or take attn out of --cuda-graph-modules");
  tally.require(!captures(GraphScope::moe_router) || !model.experts ||
                    model.experts->shared_ffn == 0 || tally.job.fused_kernels,
                "captured shared experts can delay their weight gradients only with fused "
                "accumulation",
                "leave out --delay-wgrad-compute, or take moe_router out of --cuda-graph-modules");
}

}  // namespace

void add_graph_args(ArgList& args, const Setting& setting, const Profile& profile,
                    const Strategy& strategy) {
  if (!strategy.cuda_graphs) return;
  if (captures_whole_step(strategy)) return add_whole_step_args(args, setting, profile, strategy);
  args.add("--cuda-graph-impl", "transformer_engine");
  args.add(names_graph_modules(profile) ? "--cuda-graph-modules" : "--cuda-graph-scope");
  for (const GraphScope scope : graph_scopes(setting.model, setting.job, strategy))
    args.words.emplace_back(name_of(scope));
}

void check_graphs(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  if (!strategy.cuda_graphs) return;
  tally.require(tally.job.cpu_offloading_num_layers == 0 || captures_whole_step(strategy),
                "CUDA graphs of layers exclude offloading their activations",
                "leave out one of the two");
  if (captures_whole_step(strategy)) {
    check_whole_step(tally);
    return check_recomputed_noise(tally, [](GraphScope /*scope*/) { return true; });
  }
  const std::vector<GraphScope> scopes = graph_scopes(tally.model, tally.job, strategy);
  const auto captures = [&](GraphScope scope) { return std::ranges::count(scopes, scope) > 0; };
  check_layer_parts(tally, captures);
  check_recomputed_noise(tally, captures);
  if (strategy.delay_wgrad_compute && strategy.overlap.grad_reduce)
    check_delayed_gradients(tally, captures);
}

}  // namespace meshwright
