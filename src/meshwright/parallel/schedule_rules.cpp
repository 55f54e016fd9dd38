#include <fmt/format.h>

#include "meshwright/parallel/pipelining.h"
#include "meshwright/parallel/strategy_rules.h"

namespace meshwright {
namespace {

void check_framework_has_it(RuleTally& tally) {
  const Profile& profile = tally.rules.profile;
  const PipelineSchedule schedule = named_schedule(tally.strategy);
  if (!tally.must_explain(profile.can.has(schedule), "the framework must have the schedule"))
    return;
  tally.explain(
      {fmt::format("{} has no {} schedule", profile.title, name_of(schedule)),
       fmt::format("use one of {}, or another --framework; simulate predicts any schedule",
                   listed_names(profile.can.schedules))});
}

void check_stage_count(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const std::string_view name = name_of(strategy.schedule);
  if (strategy.schedule != PipelineSchedule::one_f_one_b && strategy.pp == 1) {
    if (tally.must_explain(false, "a schedule needs a pipeline"))
      tally.explain(fmt::format("--schedule is {} on --pp 1", name), "set --pp, or leave it out");
    return;
  }
  if (strategy.vpp > 1 && tally.must_explain(strategy.pp > 1, "VPP needs a pipeline")) {
    tally.explain(fmt::format("there are {} stages on --pp 1", strategy.vpp),
                  "set --pp, or use one stage");
  }
  tally.require(strategy.schedule != PipelineSchedule::interleaved || strategy.vpp > 1,
                "the interleaved schedule needs VPP", "use --vpp 2 or more, or --schedule 1f1b");
  const int only = kind_of(strategy.schedule).only_vpp;
  if (only > 0 && tally.must_explain(strategy.vpp == only, "VPP must suit the schedule")) {
    tally.explain(
        fmt::format("{} needs --vpp {} and it is {}", name, only, strategy.vpp),
        fmt::format("leave out --vpp, or give a layout of {} stages", only * strategy.pp));
  }
}

void check_groups(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const bool has_groups = tally.rules.profile.can.micro_batch_groups;
  const int group = strategy.micro_batch_group_size;
  const int64_t count = tally.micro_batches();
  if (group == 0) {
    if (strategy.vpp == 1 || is_v_shaped(strategy)) return;
    tally.require_micro_batches(
        count % strategy.pp == 0, "with VPP, PP must divide the micro-batches of a step",
        has_groups && count > strategy.pp ? "--vpp 1, or set --micro-batch-group-size" : "--vpp 1");
    return;
  }
  tally.require(has_groups && !is_v_shaped(strategy),
                "only Megatron's interleaving takes a micro-batch group size",
                "leave out --micro-batch-group-size");
  if (tally.must_explain(groups_fill_the_pipeline(count, group, strategy.pp),
                         "each group of micro-batches, the last too, must have at least PP")) {
    const int least = least_group_size(static_cast<int>(count), strategy.pp);
    tally.explain(fmt::format("--micro-batch-group-size is {} for {} micro-batches on --pp {}",
                              group, count, strategy.pp),
                  count < strategy.pp ? "raise --global-batch-size, or use --vpp 1"
                                      : fmt::format("use --micro-batch-group-size {}",
                                                    least > 0 ? least : strategy.pp));
  }
}

void check_enough_micro_batches(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const auto least_on = kind_of(strategy.schedule).least_micro_batches;
  if (least_on == nullptr) return;
  const int least = least_on(strategy.pp);
  if (tally.must_explain(tally.micro_batches() >= least,
                         "there must be enough micro-batches to fill the schedule")) {
    tally.explain(
        fmt::format("{} needs {} on --pp {} and there are {}", name_of(strategy.schedule), least,
                    strategy.pp, tally.micro_batches()),
        fmt::format("use --global-batch-size {}, or a smaller --pp", least * tally.step_batch()));
  }
}

}  // namespace

void check_schedule(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  check_framework_has_it(tally);
  check_stage_count(tally);
  if (tally.job.global_batch_size % tally.step_batch() == 0) {
    check_groups(tally);
    check_enough_micro_batches(tally);
  }
  if (!splits_backward(strategy)) return;
  // Autograd would recompute the layer again for each of its weights.
  tally.require(!tally.rules.profile.runtime.retains_graph || strategy.recompute == Recompute::none,
                "recompute is not modelled where autograd splits the backward pass",
                "use --recompute none, or --schedule 1f1b or interleaved");
  if (is_v_shaped(strategy) && !strategy.layout.empty()) {
    tally.require(strategy.layout.back().mtp == tally.model.mtp_layers,
                  "a V-shaped schedule keeps MTP in the last stage", "put m beside L");
  }
}

}  // namespace meshwright
