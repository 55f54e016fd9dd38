#include "meshwright/frameworks/megatron/read/expert_flags.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/megatron/read/layer_pattern.h"

namespace meshwright {
namespace {

constexpr int kDefaultTopK = 2;

void read_expert_widths(Flags& flags, Experts& experts) {
  flags.overwrite("moe-ffn-hidden-size", experts.ffn);
  const int most_shared = limits::kDimension / std::max(experts.ffn, 1);
  if (const auto shared = flags.count("n-shared-experts", 0, most_shared)) {
    experts.shared_ffn = *shared * experts.ffn;
  }
  flags.overwrite("moe-shared-expert-intermediate-size", experts.shared_ffn, 0);
  flags.overwrite("moe-shared-expert-gate", experts.shared_gate);
  flags.overwrite("moe-latent-size", experts.latent, 0);
}

void read_router(Flags& flags, Experts& experts) {
  flags.overwrite("moe-router-topk", experts.top_k);
  if (const auto score = flags.word("moe-router-score-function")) {
    experts.score = *score == "softmax"        ? RouterScore::softmax
                    : *score == "sqrtsoftplus" ? RouterScore::sqrtsoftplus
                                               : RouterScore::sigmoid;
  }
  if (flags.is_on("moe-router-pre-softmax")) experts.normalize_top_k = false;
  flags.overwrite("moe-router-enable-expert-bias", experts.balancing_bias);
  // Megatron refuses this flag beside a softmax, so a fix must not print the two.
  if (flags.is_active("moe-router-enable-expert-bias") && experts.score == RouterScore::softmax)
    experts.score = RouterScore::sigmoid;
  flags.overwrite("moe-apply-probs-on-input", experts.weighs_input);
  flags.overwrite("moe-router-num-groups", experts.groups);
  flags.overwrite("moe-router-group-topk", experts.group_top_k);
  flags.overwrite("moe-router-topk-scaling-factor", experts.scaling_factor);
  flags.overwrite("moe-input-jitter-eps", experts.input_jitter);
  // Both flags take a list, of which the first is kept.
  const Words weights = flags.list("moe-aux-loss-coeff");
  experts.aux_loss_coeff = weights.empty() ? 0 : to_real(weights[0]).value_or(0);
  experts.aux_loss_is_mean = false;
  const Words kinds = flags.list("moe-router-load-balancing-type");
  experts.aux_loss_by_sequence = !kinds.empty() && kinds[0] == "seq_aux_loss";
}

/// Counts that Megatron refuses are problems, and give way to the nearest that can be modelled.
void settle_router_counts(Experts& experts, std::vector<Problem>& problems) {
  const auto refuse = [&](std::string message) {
    problems.push_back({std::move(message), "correct one of the two"});
  };
  if (experts.count % experts.groups != 0) {
    refuse(fmt::format("--moe-router-num-groups {} does not divide --num-experts {}",
                       experts.groups, experts.count));
    experts.groups = 1;
  }
  if (experts.group_top_k > experts.groups && experts.groups > 1) {
    refuse(fmt::format("--moe-router-group-topk {} is more than --moe-router-num-groups {}",
                       experts.group_top_k, experts.groups));
  }
  if (experts.top_k > experts.count) {
    refuse(fmt::format("--moe-router-topk {} is more than --num-experts {}", experts.top_k,
                       experts.count));
  }
  experts.group_top_k = std::min(experts.group_top_k, experts.groups);
  experts.top_k = std::min(experts.top_k, experts.count);
}

void read_expert_layers(Flags& flags, Launch& launch) {
  Model& model = launch.model;
  const std::vector<int> marks = read_layer_marks(flags, "moe-layer-freq", launch,
                                                  [](int layer, int n) { return layer % n == 0; });
  for (size_t layer = 0; layer < marks.size(); ++layer) model.layers[layer].moe = marks[layer] != 0;
  const int dense = flags.count("first-k-dense-replace", -1, model.num_layers()).value_or(0);
  for (int layer = 0; layer < dense; ++layer) model.layers[layer].moe = false;
}

}  // namespace

void read_expert_flags(Flags& flags, Launch& launch) {
  Model& model = launch.model;
  Experts experts = model.experts.value_or(Experts{.top_k = kDefaultTopK, .ffn = model.ffn});
  flags.overwrite("num-experts", experts.count, 0);
  if (experts.count == 0 || !model.experts) {
    for (LayerKind& layer : model.layers) layer.moe = experts.count > 0;
  }
  model.experts.reset();
  if (experts.count == 0) return;
  experts.router_bias = model.mlp_bias;
  read_expert_widths(flags, experts);
  read_router(flags, experts);
  settle_router_counts(experts, launch.problems);
  model.experts = experts;
  read_expert_layers(flags, launch);
}

}  // namespace meshwright
