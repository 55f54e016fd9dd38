#include <fmt/format.h>

#include "meshwright/parallel/strategy_rules.h"

namespace meshwright {
namespace {

void check_block_recompute(RuleTally& tally) {
  const Model& model = tally.model;
  using enum RecomputeModule;
  for (const RecomputeModule module : {gdn, gdn_norm_out, mhc}) {
    if (!tally.recomputes(module)) continue;
    const bool has_block = module == mhc
                               ? model.streams && model.streams->mixing == StreamMixing::hyper
                               : tally.rules.architecture().has_delta_rule();
    tally.require(has_block,
                  module == mhc
                      ? "recomputing mhc needs a model with hyper-connections"
                      : "recomputing gdn or gdn_norm_out needs a model with linear attention",
                  "take it out of --recompute-modules");
    if (tally.must_explain(tally.rules.profile.can.has(module),
                           "the framework must be able to recompute each module")) {
      tally.explain(
          fmt::format("{} cannot recompute {}", tally.rules.profile.title, name_of(module)),
          "take it out of --recompute-modules, or use the latest Megatron");
    }
  }
}

}  // namespace

void check_recompute(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Model& model = tally.model;
  tally.require(strategy.recompute == Recompute::full || strategy.recompute_num_layers == 0,
                "--recompute-num-layers needs full recompute",
                "use --recompute full, or leave it out");
  tally.require(strategy.recompute == Recompute::selective || strategy.recompute_modules.empty(),
                "--recompute-modules needs selective recompute",
                "use --recompute selective, or leave it out");
  tally.require(model.experts || !tally.recomputes(RecomputeModule::moe_act),
                "recomputing moe_act needs a model with experts",
                "take it out of --recompute-modules");
  tally.require(!tally.recomputes(RecomputeModule::mla_up_proj) || model.mla ||
                    tally.rules.architecture().find<blocks::CompressedAttention>() != nullptr,
                "recomputing mla_up_proj needs a model with latent attention",
                "take it out of --recompute-modules");
  if (!strategy.recompute_modules.empty()) check_block_recompute(tally);
}

void check_recompute_is_offered(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Capabilities& can = tally.rules.profile.can;
  if (tally.recomputes(RecomputeModule::per_op)) {
    tally.require(can.recompute_per_op, "this framework has no per-op recompute",
                  "take per_op out of --recompute-modules, or use --framework torchtitan");
    tally.require(strategy.recompute_modules.size() == 1, "per-op recompute covers a whole layer",
                  "take the others out of --recompute-modules");
  } else {
    tally.require(
        can.recompute_modules || strategy.recompute_modules.empty(),
        "this framework cannot recompute single modules",
        can.recompute_per_op ? "leave out --recompute-modules" : "use --recompute none or full");
  }
  tally.require(can.recompute_some_layers || strategy.recompute_num_layers == 0,
                "this framework recomputes all layers or none", "leave out --recompute-num-layers");
}

}  // namespace meshwright
