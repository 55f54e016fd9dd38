#include "meshwright/tasks/launch.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/launch_advice.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/parallel/rank_groups.h"
#include "meshwright/parallel/rules.h"

namespace meshwright {
namespace {

/// Runs `step`, and keeps what it throws as a problem. Returns whether it threw nothing.
template <class Step>
bool passes(std::vector<Problem>& problems, Step step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    problems.push_back(error.problem());
    return false;
  }
}

Stages stages_without_layout(const Launch& launch) {
  const std::vector<int>& placeholders = launch.placeholder_layers;
  Stages stages = stages_from_sizes(
      launch.stage_sizes, launch.strategy.pp,
      launch.model.num_layers() + static_cast<int>(placeholders.size()), launch.model.mtp_layers);
  int first = 0;
  for (Stage& stage : stages) {
    const int end = first + stage.decoders;
    stage.decoders -= static_cast<int>(std::ranges::lower_bound(placeholders, end) -
                                       std::ranges::lower_bound(placeholders, first));
    first = end;
  }
  return stages;
}

bool place_stages(const Launch& launch, PlacedLaunch& placed) {
  Strategy& strategy = placed.strategy;
  if (!launch.layout) {
    strategy.vpp = launch.stage_sizes.num_virtual_stages_per_pipeline_rank.value_or(1);
    return passes(placed.problems, [&] {
      strategy.layout = stages_without_layout(launch);
      strategy.vpp = static_cast<int>(strategy.layout.size()) / strategy.pp;
    });
  }
  passes(placed.problems, [&] { require_no_stage_sizes(launch.stage_sizes); });
  return passes(placed.problems, [&] {
    strategy.vpp = PipelineLayout(*launch.layout, strategy.pp).vpp();
    strategy.layout = parse_stages(*launch.layout, strategy.pp, launch.model.num_layers(),
                                   launch.model.mtp_layers, &placed.warnings);
  });
}

bool place_ranks(const Cluster& cluster, PlacedLaunch& placed) {
  Strategy& strategy = placed.strategy;
  return passes(placed.problems, [&] {
    const RankGrid dense = {
        .world_size = cluster.size(), .tp = strategy.tp, .cp = strategy.cp, .pp = strategy.pp};
    strategy.dp = RankGroups(dense).group_size(GroupKind::dp);
  });
}

void place_shards(int instances, PlacedLaunch& placed) {
  Strategy& strategy = placed.strategy;
  const int replicas = strategy.dp * strategy.cp;
  if (replicas % instances != 0) {
    placed.problems.push_back(
        {fmt::format(
             "--num-distributed-optimizer-instances {} does not divide DP x CP, which is {}",
             instances, replicas),
         "use a divisor, or drop it"});
  } else if (strategy.dp % instances != 0) {
    placed.unmodelled.push_back({"an optimizer instance that cuts a CP group",
                                 "not modelled, so the job will need more memory than predicted",
                                 Bearing::more_memory, MemoryReach{.optimizer = instances - 1.0}});
  } else if (instances > 1) {
    strategy.dp_shard_size = replicas / instances;
  }
}

}  // namespace

void copy_margins(const Job& from, Job& to) {
  to.routing_imbalance = from.routing_imbalance;
  to.routing_imbalance_given = from.routing_imbalance_given;
  to.memory_headroom_gib = from.memory_headroom_gib;
  to.memory_headroom_given = from.memory_headroom_given;
}

PlacedLaunch place_launch(const Launch& launch, const Cluster& cluster) {
  PlacedLaunch placed{
      {launch.model, cluster, launch.job}, launch.strategy, launch.problems, launch.warnings};
  placed.unmodelled = launch.unmodelled;
  Strategy& strategy = placed.strategy;
  Job& job = placed.setting.job;
  if (launch.world_size.value_or(cluster.size()) != cluster.size()) {
    placed.warnings.push_back(fmt::format(
        "the launch has {} ranks, but it is checked on the {} of --nodes {} and "
        "--devices-per-node {}",
        *launch.world_size, cluster.size(), cluster.hosts(), cluster.devices_in(Tier::host)));
  }
  const bool has_stages = place_stages(launch, placed);
  const bool has_ranks = place_ranks(cluster, placed);
  if (has_ranks) place_shards(launch.optimizer_instances, placed);
  strategy.overlap.p2p = strategy.overlap.p2p && can_overlap_p2p(strategy);
  if (strategy.vpp == 1 || is_v_shaped(strategy) || strategy.micro_batch_group_size == strategy.pp)
    strategy.micro_batch_group_size = 0;
  if (job.global_batch_size == 0) {
    const double samples = 1.0 * strategy.micro_batch * strategy.dp * launch.accumulation_steps;
    job.global_batch_size = static_cast<int>(std::min<double>(samples, limits::kGlobalBatch));
  }
  if (const int64_t step = int64_t{strategy.micro_batch} * strategy.dp;
      launch.shrinks_batch && job.global_batch_size > step) {
    job.global_batch_size -= static_cast<int>(job.global_batch_size % step);
  }
  settle_job(placed.setting, placed.warnings);
  std::ranges::move(problems_on_device(launch, cluster.device),
                    std::back_inserter(placed.problems));
  placed.setting_is_valid = passes(placed.problems, [&] { require_valid(placed.setting); });
  if (has_ranks) {
    const std::vector<Problem> broken = rules_of(placed.setting).problems(strategy);
    placed.problems.insert(placed.problems.end(), broken.begin(), broken.end());
    placed.strategy_is_valid = has_stages && broken.empty();
  }
  for (Problem& problem : placed.problems) {
    problem = {in_launch_terms(launch, problem.message), in_launch_terms(launch, problem.fix)};
  }
  return placed;
}

}  // namespace meshwright
