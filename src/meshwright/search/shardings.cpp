#include "meshwright/search/shardings.h"

#include <algorithm>

#include "meshwright/base/numbers.h"
#include "meshwright/parallel/sharding.h"

namespace meshwright {
namespace {

std::vector<DpSharding> levels_to_try(const Rules& rules, const StrategyChoices& choices,
                                      const Strategy& split) {
  using enum DpSharding;
  if (choices.dp_sharding) return {*choices.dp_sharding};
  if (choices.distributed_optimizer == false) return {none};
  // These two exist only for sharded parameters.
  if (rules.job.parameter_cpu_offload || choices.reshard_after_forward == false)
    return {parameters};
  const Capabilities& can = rules.profile.can;
  if (choices.distributed_optimizer == true) {
    const bool has_it = std::ranges::count(can.dp_shardings, optimizer) > 0;
    return {has_it ? optimizer : can.usual_dp_shardings.front()};
  }
  if (choices.dp_shard_size > 0 && rules.profile.runtime.sharder == Sharder::fsdp2)
    return {parameters};
  if (needs_deepspeed(rules.job, rules.profile)) return {parameters, gradients, optimizer};
  std::vector<DpSharding> levels = can.usual_dp_shardings;
  // On one replica, sharded state is the same job as none.
  if (split.dp == 1 && std::ranges::count(levels, optimizer) > 0) std::erase(levels, none);
  // Nor has a lone rank anything to shard.
  if (split.dp * split.cp == 1 && std::ranges::count(levels, none) > 0) return {none};
  return levels;
}

/// All replicas, then ever fewer of them down to one domain of fast links, below which a copy only
/// takes more memory.
std::vector<int> shard_sizes_to_try(const Rules& rules, const StrategyChoices& choices,
                                    const Strategy& strategy) {
  if (choices.dp_shard_size) return {*choices.dp_shard_size};
  std::vector<int> sizes = {0};
  if (!rules.profile.can.shard_over_some_replicas || strategy.sharding() != DpSharding::parameters)
    return sizes;
  const std::vector<int> replicas = divisors(strategy.dp);
  for (auto count = replicas.rbegin() + 1; count != replicas.rend(); ++count) {
    const int size = *count * strategy.cp;
    if (size * strategy.tp >= rules.cluster.devices_in(Tier::domain)) sizes.push_back(size);
  }
  return sizes;
}

}  // namespace

std::vector<Strategy> sharding_variants(const Rules& rules, const StrategyChoices& choices,
                                        Strategy split) {
  std::vector<Strategy> options;
  for (const DpSharding level : levels_to_try(rules, choices, split)) {
    split.set_sharding(level);
    const bool may_keep = level == DpSharding::parameters && rules.profile.can.keep_gathered &&
                          sharder_of(rules.job, split, rules.profile) == Sharder::fsdp2;
    for (const int size : shard_sizes_to_try(rules, choices, split)) {
      split.dp_shard_size = size;
      // Resharding in a pipeline would gather for every pass, so it is the second choice there.
      split.reshard_after_forward =
          choices.reshard_after_forward.value_or(!may_keep || split.pp == 1);
      options.push_back(split);
      if (!may_keep || choices.reshard_after_forward) continue;
      split.reshard_after_forward = !split.reshard_after_forward;
      options.push_back(split);
    }
  }
  return options;
}

}  // namespace meshwright
