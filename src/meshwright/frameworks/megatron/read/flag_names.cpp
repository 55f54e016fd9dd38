#include "meshwright/frameworks/megatron/read/flag_names.h"

#include <algorithm>
#include <array>
#include <utility>

#include "meshwright/base/text.h"

namespace meshwright {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

/// What older Megatron, its argument dump, MindSpeed-LLM and ms-swift call the same thing.
constexpr auto kFlagSynonyms = std::to_array<Renaming>({
    {"disable-moe-grouped-gemm", "no-moe-grouped-gemm"},
    {"fp4", "fp4-format"},
    {"fp8", "fp8-format"},
    {"layernorm-epsilon", "norm-epsilon"},
    {"layernorm-zero-centered-gamma", "apply-layernorm-1p"},
    {"microbatch-group-size-per-vp-stage", "microbatch-group-size-per-virtual-pipeline-stage"},
    {"moe-intermediate-size", "moe-ffn-hidden-size"},
    {"multi-head-latent-attention", "multi-latent-attention"},
    {"n-group", "moe-router-num-groups"},
    {"num-nextn-predict-layers", "mtp-num-layers"},
    {"qk-nope-head-dim", "qk-head-dim"},
    {"qk-rope-head-dim", "qk-pos-emb-head-dim"},
    {"routed-scaling-factor", "moe-router-topk-scaling-factor"},
    {"shared-expert-gate", "moe-shared-expert-gate"},
    {"topk-group", "moe-router-group-topk"},
    {"use-gated-attention", "attention-output-gate"},
});

/// What the dump and ms-swift show as true unless the flag beside it is given.
constexpr auto kNegatedFlags = std::to_array<Renaming>({
    {"add-bias-linear", "disable-bias-linear"},
    {"add-position-embedding", "no-position-embedding"},
    {"apply-rope-fusion", "no-rope-fusion"},
    {"bias-dropout-fusion", "no-bias-dropout-fusion"},
    {"bias-gelu-fusion", "no-bias-gelu-fusion"},
    {"bias-swiglu-fusion", "no-bias-swiglu-fusion"},
    {"gradient-accumulation-fusion", "no-gradient-accumulation-fusion"},
    {"overlap-p2p-comm", "no-overlap-p2p-communication"},
    {"yarn-correction-range-round-to-int", "no-yarn-correction-range-round-to-int"},
});

}  // namespace

std::string dashed_name(std::string_view spelling) {
  std::string name = to_lower(spelling.substr(0, spelling.find_last_not_of(":,") + 1));
  std::ranges::replace(name, '_', '-');
  return name.erase(0, name.find_first_not_of('-'));
}

std::string flag_of_option(std::string_view option) {
  for (const auto& [ours, theirs] : kShortOptions) {
    if (same_name(option, ours)) return std::string(theirs);
  }
  return dashed_name(option);
}

FlagName megatron_flag_name(std::string_view spelling) {
  std::string name = dashed_name(spelling);
  for (const auto& [synonym, usual] : kFlagSynonyms) {
    if (name == synonym) return {std::string(usual)};
  }
  for (const auto& [positive, negative] : kNegatedFlags) {
    if (name == positive) return {std::string(negative), true};
  }
  return {std::move(name)};
}

std::vector<FlagName> other_flag_names(std::string_view name) {
  std::vector<FlagName> names;
  for (const auto& [synonym, usual] : kFlagSynonyms) {
    if (name == usual) names.push_back({std::string(synonym)});
  }
  for (const auto& [positive, negative] : kNegatedFlags) {
    if (name == negative) names.push_back({std::string(positive), true});
  }
  return names;
}

}  // namespace meshwright
