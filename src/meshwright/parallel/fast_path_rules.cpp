#include <algorithm>

#include <fmt/format.h>

#include "meshwright/parallel/strategy_rules.h"

namespace meshwright {
namespace {

void check_cp_levels(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const int a2a_size = strategy.cp_a2a_size;
  if (strategy.cp_comm_type != CpCommType::a2a_p2p) {
    tally.require(a2a_size == 1, "--cp-a2a-size needs --cp-comm-type a2a+p2p",
                  "add that, or leave it out");
    return;
  }
  tally.require(tally.rules.profile.can.hierarchical_cp,
                "this framework has no --cp-comm-type a2a+p2p",
                "use another, or --framework megatron");
  const int kv_heads = std::max(1, tally.model.kv_heads / strategy.tp);
  if (tally.must_explain(a2a_size > 1 && a2a_size < strategy.cp && strategy.cp % a2a_size == 0 &&
                             kv_heads % a2a_size == 0,
                         "a2a+p2p needs an all-to-all size between 1 and CP that divides CP and a "
                         "TP rank's key-value heads")) {
    tally.explain(fmt::format("--cp-a2a-size is {}, --cp is {} and a rank has {}", a2a_size,
                              strategy.cp, kv_heads),
                  "change those sizes, or use another --cp-comm-type");
  }
}

}  // namespace

void check_fast_paths(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Capabilities& can = tally.rules.profile.can;
  tally.require(!strategy.cuda_graphs || can.cuda_graphs,
                "CUDA graphs are not modelled under this framework",
                "leave out --cuda-graphs, or use --framework megatron");
  tally.require(strategy.cuda_graphs || strategy.cuda_graph_modules.empty(),
                "--cuda-graph-modules needs CUDA graphs", "use --cuda-graphs, or leave it out");
  tally.require(!strategy.delay_wgrad_compute || (can.delay_wgrad && strategy.overlap.ep),
                "--delay-wgrad-compute needs Megatron's --overlap-moe-expert-parallel-comm",
                "add that, or leave it out");
  check_cp_levels(tally);
}

void check_cp_is_offered(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Capabilities& can = tally.rules.profile.can;
  // The kind with two levels has a capability of its own.
  if (strategy.cp > 1 && strategy.cp_comm_type != CpCommType::a2a_p2p &&
      tally.must_explain(std::ranges::count(can.cp_comm_types, strategy.cp_comm_type) > 0,
                         "the framework must have this kind of context parallelism")) {
    tally.explain(fmt::format("--cp-comm-type is {}", name_of(strategy.cp_comm_type)),
                  fmt::format("use one of {}", listed_names(can.cp_comm_types)));
  }
}

}  // namespace meshwright
