#include "meshwright/frameworks/megatron/read/dialect_edits.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/frameworks/megatron/read/dialect_terms.h"
#include "meshwright/frameworks/megatron/read/flag_edits.h"
#include "meshwright/frameworks/megatron/sharding.h"
#include "meshwright/frameworks/planning.h"

namespace meshwright {
namespace {

/// ms-swift takes these from the model, or settles them itself.
constexpr std::array kLeftToSwift = {"max-position-embeddings", "padded-vocab-size", "ckpt-format",
                                     "init-model-with-meta-device",
                                     "megatron-fsdp-main-grads-dtype"};

std::string with_values(std::string option, const Words& values) {
  for (const std::string& value : values) option += " " + shell_quote(value);
  return option;
}

/// Its switches take true or false. Its defaults are its own, so a switch that goes is said to be
/// off. Returns false if it has no such option.
bool add_swift_edit(const Launch& launch, const FlagChange& change, LaunchEdits& edits) {
  if (std::ranges::count(kLeftToSwift, change.name) > 0) return true;
  const std::optional<FlagName> option = option_in_dialect(launch, change.name);
  if (!option) return !change.values;
  const auto set = [&](const Words& values) {
    edits.set.push_back(with_values(option->name, values));
  };
  if (change.is_of_switch()) {
    set({change.values.has_value() != option->is_negated ? "true" : "false"});
  } else if (change.values) {
    set(*change.values);
  } else if (change.name == "recompute-granularity") {
    set({"none"});
  } else if (!launch.implied_flags.contains(change.name)) {
    edits.drop.push_back(option->name);
  }
  return true;
}

/// It has few of today's flags, and its limits leave only these free.
std::optional<LaunchEdits> early_edits(const Strategy& before, const Strategy& after) {
  const bool keeps_recompute = before.recompute == after.recompute &&
                               before.recompute_num_layers == after.recompute_num_layers;
  if (before.layout != after.layout || (!keeps_recompute && after.recompute != Recompute::full))
    return std::nullopt;
  LaunchEdits edits;
  if (before.tp != after.tp)
    edits.set.push_back(fmt::format("--tensor-model-parallel-size {}", after.tp));
  if (before.micro_batch != after.micro_batch)
    edits.set.push_back(fmt::format("--micro-batch-size {}", after.micro_batch));
  if (!keeps_recompute) edits.set.emplace_back("--checkpoint-activations");
  return edits;
}

}  // namespace

Words changed_variables(const Launch& launch, const Setting& setting, const Strategy& before,
                        const Plan& plan) {
  const Strategy& after = plan.strategy;
  const auto needed_by = [&](const Strategy& strategy) {
    Plan bare{.strategy = strategy, .device_order = plan.device_order};
    write_launch(setting, bare);
    return bare.environment;
  };
  const std::string connections = "CUDA_DEVICE_MAX_CONNECTIONS";
  std::map<std::string, std::string> given = needed_by(before);
  if (launch.dialect == LaunchDialect::swift) given[connections] = "1";
  for (const auto& [name, value] : launch.environment) given[name] = value;
  std::map<std::string, std::string> needed = needed_by(after);
  if (uses_megatron_fsdp(after) && given[connections] == "1") needed[connections] = "32";
  Words exports;
  for (const auto& [name, value] : needed) {
    if (given[name] != value) exports.push_back(name + "=" + shell_quote(value));
  }
  return exports;
}

TrainerLimits megatron_trainer_limits(const Launch& launch, const Strategy& strategy) {
  using enum LaunchDialect;
  TrainerLimits limits;
  StrategyChoices& choices = limits.choices;
  if (launch.dialect == early) {
    choices = choices_of(strategy);
    choices.tp = choices.micro_batch = std::nullopt;
    if (strategy.layout.empty()) choices.layout.reset();
    choices.recompute = Recompute::full;
    choices.recompute_num_layers = 0;
  }
  // Both need micro-batches of one shape.
  if (launch.length_is_a_cap || launch.dialect == swift) {
    choices.cuda_graphs = false;
    if (!strategy.overlap.tp) choices.overlap_tp = false;
  }
  if (launch.dialect == swift) {
    choices.overlap_ep = choices.delay_wgrad_compute = false;
    choices.rank_order = kDefaultRankOrder;
    choices.dp_shard_size = 0;
    choices.schedule = PipelineSchedule::one_f_one_b;
    if (launch.job.optimizer == Optimizer::muon)
      choices.distributed_optimizer = strategy.distributed_optimizer;
  }
  if (launch.dialect == slime) {
    choices.distributed_optimizer = true;
    // The length of its sequences follows from CP.
    if (launch.flags.contains("use-dynamic-batch-size")) {
      choices.micro_batch = 1;
      choices.cp = strategy.cp;
    }
  }
  limits.may_swap = launch.dialect == megatron;
  return limits;
}

std::optional<LaunchEdits> megatron_edits(const Launch& launch, const Setting& setting,
                                          const Strategy& before, const Plan& plan) {
  if (launch.dialect == LaunchDialect::early) return early_edits(before, plan.strategy);
  LaunchEdits edits{.exports = changed_variables(launch, setting, before, plan)};
  for (const FlagChange& change : flag_changes(launch, setting, before, plan)) {
    if (launch.dialect == LaunchDialect::swift) {
      if (!add_swift_edit(launch, change, edits)) return std::nullopt;
    } else if (change.values) {
      edits.set.push_back(with_values("--" + change.name, *change.values));
    } else if (!launch.implied_flags.contains(change.name)) {
      edits.drop.push_back("--" + change.name);
    }
  }
  return edits;
}

}  // namespace meshwright
