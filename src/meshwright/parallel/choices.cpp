#include "meshwright/parallel/choices.h"

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/parallel/layout.h"

namespace meshwright {

StrategyChoices choices_of(const Strategy& strategy) {
  StrategyChoices choices = {.tp = strategy.tp,
                             .cp = strategy.cp,
                             .pp = strategy.pp,
                             .vpp = strategy.vpp,
                             .ep = strategy.ep,
                             .etp = strategy.etp,
                             .dp = strategy.dp,
                             .micro_batch = strategy.micro_batch,
                             .recompute = strategy.recompute,
                             .recompute_num_layers = strategy.recompute_num_layers,
                             .recompute_modules = strategy.recompute_modules,
                             .sequence_parallel = strategy.sequence_parallel,
                             .distributed_optimizer = strategy.distributed_optimizer,
                             .cp_comm_type = strategy.cp_comm_type,
                             .overlap_tp = strategy.overlap.tp,
                             .overlap_grad_reduce = strategy.overlap.grad_reduce,
                             .overlap_param_gather = strategy.overlap.param_gather,
                             .overlap_p2p = strategy.overlap.p2p,
                             .overlap_ep = strategy.overlap.ep,
                             .rank_order = strategy.rank_order};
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
  require_count_in(choices.pp.value_or(1), 1, limits::kLayers, "--pp");
  require_count_in(choices.vpp.value_or(1), 1, limits::kLayers, "--vpp");
  require_count_in(choices.ep.value_or(1), 1, limits::kDevices, "--ep");
  require_count_in(choices.etp.value_or(1), 1, limits::kDevices, "--etp");
  require_count_in(choices.dp.value_or(1), 1, limits::kDevices, "--dp");
  require_count_in(choices.micro_batch.value_or(1), 1, limits::kGlobalBatch, "--micro-batch-size");
  require_count_in(choices.recompute_num_layers.value_or(0), 0, limits::kLayers,
                   "--recompute-num-layers");
}

}  // namespace meshwright
