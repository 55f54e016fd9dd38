#include "meshwright/frameworks/megatron/block_rules.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/frameworks/megatron/stack.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {
namespace {

bool names_graph_scope(const Strategy& strategy, GraphScope scope) {
  return std::ranges::count(strategy.cuda_graph_modules, scope) > 0;
}

void check_hybrid_stack(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Profile& profile = tally.rules.profile;
  const Stages& layout = strategy.layout;
  tally.require(layout.empty() || layout.back().mtp == tally.model.mtp_layers,
                "a hybrid model's MTP layers are on the last stage", "put m beside L");
  tally.require(!strategy.overlap.tp || (tally.model.mtp_layers == 0 && !tally.model.mla),
                "a hybrid model with MTP or latent attention cannot overlap TP",
                "leave out --tp-comm-overlap");
  tally.require(!tally.model.experts || !names_graph_scope(strategy, GraphScope::mlp),
                "a hybrid model with experts cannot capture mlp in a CUDA graph",
                "take it out of --cuda-graph-modules");
  tally.require(!strategy.overlap.ep, "overlapping EP is not modelled for a hybrid model",
                "leave out --overlap-moe-expert-parallel-comm");
  tally.require(
      strategy.recompute != Recompute::full || !has_quirk(profile, "no full recompute of hybrids"),
      "this release cannot recompute whole layers of a hybrid model",
      "use --recompute selective, or --framework-version 0.18 or later");
  tally.require(tally.job.cpu_offloading_num_layers == 0,
                "a hybrid model cannot offload the activations of whole layers",
                "leave out --cpu-offloading-num-layers");
  if (!has_quirk(profile, "no --hybrid-layer-pattern")) return;
  const auto is_equal = [&](const Stage& stage) {
    return stage.decoders == layout.front().decoders;
  };
  tally.require(strategy.vpp == 1 && tally.model.num_layers() % strategy.pp == 0 &&
                    std::ranges::all_of(layout, is_equal),
                "this release cuts a hybrid model only into equal stages, without VPP",
                "use a --pp that divides the layers, or --framework-version 0.17 or later");
  tally.require(tally.model.mtp_layers == 0, "this release has no MTP in a hybrid model",
                "use --mtp-num-layers 0, or --framework-version 0.17 or later");
}

void check_block_recompute(RuleTally& tally, Stack stack) {
  using enum RecomputeModule;
  tally.require(!tally.recomputes(gdn_norm_out) || stack != Stack::plain,
                "this release has no KDA layers to recompute",
                "take gdn_norm_out out of --recompute-modules");
  tally.require(!tally.recomputes(mla_up_proj) || tally.model.mla || stack == Stack::compressed,
                "this release has no compressed attention to recompute",
                "take mla_up_proj out of --recompute-modules");
  tally.require(!tally.recomputes(mhc) || !tally.strategy.cuda_graphs,
                "recomputing mhc excludes CUDA graphs", "leave out one of the two");
  tally.require(!tally.recomputes(gdn) || !tally.recomputes(gdn_norm_out),
                "recomputing gdn includes gdn_norm_out",
                "take gdn_norm_out out of --recompute-modules");
  tally.require(!tally.recomputes(mhc) || !tally.recomputes(mlp),
                "recomputing mhc excludes recomputing mlp",
                "take one of them out of --recompute-modules");
}

/// The model's own count is held to this with the other rules of CP.
void check_a2a_heads(RuleTally& tally) {
  for (const Layer& layer : tally.rules.architecture().kinds()) {
    const auto* block = layer.find<blocks::Attention>();
    if (block == nullptr || block->kv_heads == tally.model.kv_heads) continue;
    tally.require(
        std::max(1, block->kv_heads / tally.strategy.tp) % tally.strategy.cp == 0,
        "with --cp-comm-type a2a, CP must divide a TP rank's key-value heads in every layer",
        "lower --cp or --tp, or use another --cp-comm-type");
  }
}

}  // namespace

void check_block_sizes(RuleTally& tally) {
  if (tally.strategy.cp == 1) return;
  const Stack stack = stack_of(tally.rules.architecture(), tally.rules.profile);
  tally.require(
      stack != Stack::delta_net || !has_quirk(tally.rules.profile, "no CP for linear attention"),
      "this release has no context parallelism for linear attention",
      "use --cp 1, or --framework-version 0.18 or later");
  tally.require(stack != Stack::compressed,
                "context parallelism for compressed attention needs Megatron's contiguous packed "
                "layout, which is not modelled",
                "use --cp 1");
}

void check_block_strategy(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;

  if (strategy.cp > 1 && strategy.cp_comm_type == CpCommType::a2a) check_a2a_heads(tally);
  const Stack stack = stack_of(tally.rules.architecture(), tally.rules.profile);
  if (!strategy.recompute_modules.empty()) check_block_recompute(tally, stack);
  if (takes_pattern(stack)) check_hybrid_stack(tally);
  tally.require(
      stack != Stack::sparse || strategy.cp == 1 || strategy.cp_comm_type == CpCommType::allgather,
      "sparse attention's context parallelism gathers the keys", "use --cp-comm-type allgather");
  // training/models/gpt.py, mtp_block_spec: MTP copies its stage's last layer, or else a plain one.
  const auto has_lone_mtp = [](const Stage& stage) { return stage.mtp > 0 && stage.decoders == 0; };
  tally.require(stack != Stack::sparse || std::ranges::none_of(strategy.layout, has_lone_mtp),
                "on a stage without a decoder layer, Megatron builds MTP with dense attention in "
                "place of this model's",
                "put a t before the m");
  if (stack != Stack::compressed) return;

  tally.require(!tally.model.streams || !names_graph_scope(strategy, GraphScope::moe),
                "hyper-connections exclude capturing moe in a CUDA graph",
                "capture moe_router and moe_preprocess in its place");
  tally.require(!tally.recomputes(RecomputeModule::core_attn),
                "compressed attention cannot recompute core_attn",
                "take it out of --recompute-modules");
}

LayoutFreedom megatron_layout_freedom(const Architecture& architecture, const Profile& profile) {
  const Stack stack = stack_of(architecture, profile);
  if (stack == Stack::sparse) return LayoutFreedom::mtp_after_decoder;
  if (!takes_pattern(stack)) return LayoutFreedom::any;
  return has_quirk(profile, "no --hybrid-layer-pattern") ? LayoutFreedom::equal_stages
                                                         : LayoutFreedom::mtp_with_loss;
}

std::optional<std::string> why_sparse_attention_is_unfused(const Setting& setting,
                                                           const Profile& profile) {
  if (has_sparse_kernels(setting.cluster.device, profile)) return std::nullopt;
  return has_quirk(profile, "no DSA kernels")
             ? profile.title + " has no kernels for sparse attention"
             : fmt::format("Megatron's kernels for sparse attention do not run on {}",
                           setting.cluster.device.name);
}

}  // namespace meshwright
