#include "meshwright/parallel/choices.h"

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/strategy_fields.h"

namespace meshwright {

StrategyChoices choices_of(const Strategy& strategy) {
  StrategyChoices choices;
  for_each_choice([&](const auto& field) {
    const auto& value = value_in(strategy, field.member);
    if constexpr (!std::is_same_v<decltype(value), const Stages&>) choices.*field.choice = value;
  });
  // Up to sharded optimizer state, distributed_optimizer says it all.
  if (strategy.sharding() <= DpSharding::optimizer) choices.dp_sharding.reset();
  if (!strategy.layout.empty()) choices.layout = format_layout(strategy.layout);
  return choices;
}

CpCommType parse_cp_comm_type(std::string_view name, std::string_view what) {
  return same_name(trim(name), "all_gather") ? CpCommType::allgather
                                             : parse_name<CpCommType>(name, what);
}

void require_in_range(const StrategyChoices& choices) {
  require_count_in(choices.tp.value_or(1), 1, limits::kDevices, "--tp");
  require_count_in(choices.cp.value_or(1), 1, limits::kDevices, "--cp");
  require_count_in(choices.cp_a2a_size.value_or(1), 1, limits::kDevices, "--cp-a2a-size");
  require_count_in(choices.pp.value_or(1), 1, limits::kLayers, "--pp");
  require_count_in(choices.vpp.value_or(1), 1, limits::kLayers, "--vpp");
  require_count_in(choices.ep.value_or(1), 1, limits::kDevices, "--ep");
  require_count_in(choices.etp.value_or(1), 1, limits::kDevices, "--etp");
  require_count_in(choices.dp.value_or(1), 1, limits::kDevices, "--dp");
  require_count_in(choices.dp_shard_size.value_or(0), 0, limits::kDevices, "--dp-shard-size");
  require_count_in(choices.micro_batch.value_or(1), 1, limits::kGlobalBatch, "--micro-batch-size");
  require_count_in(choices.micro_batch_group_size.value_or(0), 0, limits::kMicroBatches,
                   "--micro-batch-group-size");
  require_count_in(choices.recompute_num_layers.value_or(0), 0, limits::kLayers,
                   "--recompute-num-layers");
  if (choices.dp_sharding &&
      choices.distributed_optimizer == (choices.dp_sharding == DpSharding::none)) {
    throw Error(fmt::format("--dp-sharding is {}, but the distributed optimizer is {}",
                            name_of(*choices.dp_sharding),
                            choices.distributed_optimizer == true ? "on" : "off"),
                "give only --dp-sharding");
  }
}

}  // namespace meshwright
