#include "meshwright/search/fast_paths.h"

#include <algorithm>
#include <numeric>

#include "meshwright/parallel/cuda_graphs.h"

namespace meshwright {
namespace {

bool pins_graph_modules(const StrategyChoices& choices) {
  return choices.cuda_graph_modules && !choices.cuda_graph_modules->empty();
}

/// As many neighbours as can exchange heads within a domain, short of the whole group.
int usual_cp_a2a_size(const Rules& rules, const Strategy& strategy) {
  const int most = std::gcd(strategy.cp, std::max(1, rules.model.kv_heads / strategy.tp));
  const int in_domain = std::max(2, rules.cluster.devices_in(Tier::domain) / strategy.tp);
  int size = std::clamp(in_domain, 1, std::max(1, strategy.cp / 2));
  while (most % size != 0) --size;
  return size;
}

}  // namespace

void set_pinned_fast_paths(const Rules& rules, const StrategyChoices& choices, Strategy& strategy) {
  strategy.cuda_graphs = choices.cuda_graphs.value_or(pins_graph_modules(choices));
  strategy.cuda_graph_modules = choices.cuda_graph_modules.value_or(std::vector<GraphScope>());
  strategy.delay_wgrad_compute = choices.delay_wgrad_compute.value_or(false);
  if (choices.cp_a2a_size > 1 && !choices.cp_comm_type) strategy.cp_comm_type = CpCommType::a2a_p2p;
  strategy.cp_a2a_size = choices.cp_a2a_size.value_or(
      strategy.cp_comm_type == CpCommType::a2a_p2p ? usual_cp_a2a_size(rules, strategy) : 1);
}

void also_try_cp_levels(const Rules& rules, const StrategyChoices& choices,
                        std::vector<Strategy>& variants) {
  if (choices.cp_comm_type || choices.cp_a2a_size || !rules.profile.can.hierarchical_cp ||
      rules.job.lora_rank > 0)
    return;
  const int size = usual_cp_a2a_size(rules, variants.front());
  if (size == 1) return;
  variants.push_back(variants.front());
  variants.back().cp_comm_type = CpCommType::a2a_p2p;
  variants.back().cp_a2a_size = size;
}

bool tries_graphs(const Rules& rules, const StrategyChoices& choices) {
  // No measured run has them on another vendor's devices, or beside unfused kernels. ms-swift,
  // which launches LoRA, has none.
  return !choices.cuda_graphs && !pins_graph_modules(choices) && rules.profile.can.cuda_graphs &&
         rules.cluster.device.vendor == Vendor::nvidia && rules.job.fused_kernels &&
         rules.job.flash_attention && rules.job.lora_rank == 0;
}

void set_open_fast_paths(const Rules& rules, const StrategyChoices& choices, bool graphs,
                         Strategy& strategy) {
  if (tries_graphs(rules, choices)) {
    // The hooks that gather sharded parameters lie inside a layer.
    strategy.cuda_graphs = graphs && strategy.sharding() <= DpSharding::optimizer;
    settle_graph_modules(rules, choices, strategy);
  }
  if (choices.delay_wgrad_compute) return;
  strategy.delay_wgrad_compute = strategy.overlap.ep && rules.profile.can.delay_wgrad &&
                                 can_delay_captured_gradients(rules.model, rules.job);
}

void settle_graph_modules(const Rules& rules, const StrategyChoices& choices, Strategy& strategy) {
  if (pins_graph_modules(choices)) return;
  strategy.cuda_graph_modules.clear();
  if (strategy.cuda_graphs)
    strategy.cuda_graph_modules = graph_scopes(rules.model, rules.job, strategy);
}

}  // namespace meshwright
