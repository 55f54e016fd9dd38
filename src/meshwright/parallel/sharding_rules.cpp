#include <algorithm>

#include <fmt/format.h>

#include "meshwright/parallel/sharding.h"
#include "meshwright/parallel/strategy_rules.h"

namespace meshwright {
namespace {

void check_shard_size(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const int size = strategy.shard_size();
  const int replicas = strategy.dp * strategy.cp;
  if (size == replicas) return;
  tally.require(strategy.sharding() != DpSharding::none, "--dp-shard-size needs sharding",
                "set --dp-sharding, or leave it out");
  tally.require(tally.rules.profile.can.shard_over_some_replicas,
                "this framework shards over all replicas", "leave out --dp-shard-size");
  tally.require(strategy.sharding() != DpSharding::optimizer ||
                    tally.rules.profile.runtime.sharder == Sharder::megatron,
                "this framework shards the optimizer alone over all replicas",
                "leave out --dp-shard-size, or use --dp-sharding parameters");
  if (tally.must_explain(replicas % size == 0 && size % strategy.cp == 0,
                         "the shard size must divide DP x CP, and be a multiple of CP")) {
    tally.explain(
        fmt::format("--dp-shard-size is {}, DP {} and CP {}", size, strategy.dp, strategy.cp),
        fmt::format("use --dp-shard-size {}, or CP times a divisor of DP", replicas));
  }
  if (tally.model.experts &&
      tally.must_explain(int64_t{size} * strategy.tp % (int64_t{strategy.ep} * strategy.etp) == 0,
                         "EP x expert TP must divide the shard size x TP")) {
    tally.explain(fmt::format("--ep {} x --etp {} does not divide --dp-shard-size {} x --tp {}",
                              strategy.ep, strategy.etp, size, strategy.tp),
                  "raise --dp-shard-size, or lower --ep");
  }
}

}  // namespace

void check_sharding(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Profile& profile = tally.rules.profile;
  const DpSharding level = strategy.sharding();
  if (tally.must_explain(std::ranges::count(profile.can.dp_shardings, level) > 0,
                         "the framework must have this kind of sharding")) {
    tally.explain(fmt::format("--dp-sharding is {}, and --framework {} has {}", name_of(level),
                              name_of(tally.job.framework), listed_names(profile.can.dp_shardings)),
                  "use one of those, or another --framework");
  }
  check_shard_size(tally);
  if (!strategy.reshard_after_forward) {
    tally.require(level == DpSharding::parameters,
                  "--no-reshard-after-forward needs sharded parameters",
                  "use --dp-sharding parameters, or leave it out");
    tally.require(
        profile.can.keep_gathered && sharder_of(tally.job, strategy, profile) == Sharder::fsdp2,
        "only FSDP2 keeps parameters gathered after the forward pass",
        "leave out --no-reshard-after-forward, or use --dp-sharding gradients");
  }
  tally.require(!tally.job.parameter_cpu_offload || level == DpSharding::parameters,
                "--parameter-cpu-offload needs sharded parameters", "use --dp-sharding parameters");
  if (level < DpSharding::gradients) return;
  tally.require(tally.job.hook == GradientHook::none,
                "a gradient hook serves DDP, and no sharding of gradients or parameters",
                "leave out --hook, or use --dp-sharding optimizer");
  tally.require(
      tally.job.optimizer != Optimizer::muon ||
          (profile.runtime.muon == MuonSite::owner &&
           sharder_of(tally.job, strategy, profile) == Sharder::fsdp2),
      "Muon needs whole matrices, which only Meshwright's own gathers from FSDP2's shards",
      "use --optimizer adam, or a framework with FSDP2 and --dp-sharding parameters");
}

}  // namespace meshwright
