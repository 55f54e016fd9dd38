#include "meshwright/search/variants.h"

#include <algorithm>
#include <utility>

#include "meshwright/parallel/pipelining.h"
#include "meshwright/search/fast_paths.h"
#include "meshwright/search/shardings.h"

namespace meshwright {
namespace {

using Modules = std::vector<RecomputeModule>;

/// The modules that the model has, in order of the time that they cost for the memory they free.
Modules modules_by_cost(const Rules& rules) {
  using enum RecomputeModule;
  Modules modules;
  const Architecture& architecture = rules.architecture();
  const Capabilities& can = rules.profile.can;
  // Compressed attention came to Megatron together with hyper-connections.
  const bool is_compressed =
      can.has(mhc) && architecture.find<blocks::CompressedAttention>() != nullptr;
  // And KDA together with the recompute of gdn.
  const bool has_delta_rule = architecture.find<blocks::DeltaNet>() != nullptr ||
                              (can.has(gdn) && architecture.has_delta_rule());
  // Flash attention keeps no scores, so recomputing it frees next to nothing.
  if (!rules.job.flash_attention && !is_compressed) modules.push_back(core_attn);
  modules.push_back(layernorm);
  if (rules.model.experts) modules.push_back(moe_act);
  if (has_delta_rule && can.has(gdn_norm_out)) modules.push_back(gdn_norm_out);
  if (rules.model.mla || is_compressed) modules.push_back(mla_up_proj);
  if (has_dense_mlp(rules.model)) {
    modules.push_back(mlp);
  } else if (rules.model.streams && rules.model.streams->mixing == StreamMixing::hyper &&
             can.has(mhc)) {
    modules.push_back(mhc);
  }
  if (has_delta_rule && can.has(gdn)) modules.push_back(gdn);
  if (rules.model.experts && rules.model.experts->shared_ffn > 0 &&
      rules.profile.can.recompute_shared_experts) {
    modules.push_back(shared_experts);
  }
  if (rules.model.experts) modules.push_back(moe);
  return modules;
}

/// Each cheap module alone, then ever more of the modules together.
std::vector<Modules> module_sets(const Rules& rules) {
  using enum RecomputeModule;
  if (rules.profile.can.recompute_per_op) return {{per_op}};
  const Modules modules = modules_by_cost(rules);
  std::vector<Modules> sets;
  for (const RecomputeModule module : modules) {
    if (module == moe_act || module == mla_up_proj) sets.push_back({module});
  }
  Modules together;
  for (const RecomputeModule module : modules) {
    if (module == moe) {
      std::erase(together, moe_act);
      std::erase(together, shared_experts);
    }
    if (module == gdn) std::erase(together, gdn_norm_out);
    together.push_back(module);
    std::ranges::sort(together);
    sets.push_back(together);
  }
  return sets;
}

/// Naming modules or a number of layers also names the kind.
std::optional<Recompute> pinned_kind(const StrategyChoices& choices) {
  if (choices.recompute) return choices.recompute;
  if (choices.recompute_num_layers.value_or(0) > 0) return Recompute::full;
  if (!choices.recompute_modules.value_or(Modules{}).empty()) return Recompute::selective;
  return std::nullopt;
}

void set_usual_switches(const Rules& rules, const StrategyChoices& choices, Strategy& strategy) {
  const bool splits_sequence = rules.job.seq_length % (strategy.tp * strategy.cp) == 0;
  // As in Megatron, sequence parallelism without TP is switched off and is no error.
  strategy.sequence_parallel =
      strategy.tp > 1 && choices.sequence_parallel.value_or(splits_sequence);
  strategy.cp_comm_type = choices.cp_comm_type.value_or(rules.profile.can.cp_comm_types.front());
  Overlap& overlap = strategy.overlap;
  const auto pays = rules.profile.rules.tp_overlap_pays;
  overlap.tp =
      choices.overlap_tp.value_or(strategy.sequence_parallel && pays != nullptr &&
                                  pays(rules.model, rules.cluster, rules.job, strategy.tp));
  overlap.grad_reduce = choices.overlap_grad_reduce.value_or(
      rules.profile.can.overlap_exchanges(rules.job, strategy));
  const bool can_prefetch =
      rules.profile.can.overlap_param_gather || strategy.sharding() == DpSharding::parameters;
  overlap.param_gather = choices.overlap_param_gather.value_or(
      overlap.grad_reduce && strategy.distributed_optimizer && can_prefetch);
  overlap.ep = choices.overlap_ep.value_or(false);
  set_pinned_fast_paths(rules, choices, strategy);
}

/// Adds a changed copy of each of the first `count` options.
template <class Change>
void also_try(std::vector<Strategy>& options, size_t count, Change change) {
  for (size_t index = 0; index < count; ++index) {
    Strategy copy = options[index];
    change(copy);
    options.push_back(std::move(copy));
  }
}

void set_schedule(Strategy& strategy, PipelineSchedule schedule, const Rules& rules,
                  const StrategyChoices& choices) {
  strategy.schedule = schedule;
  if (!is_v_shaped(strategy) || rules.profile.can.overlap_exchanges_in_v) return;
  strategy.overlap.grad_reduce = choices.overlap_grad_reduce.value_or(false);
  strategy.overlap.param_gather = choices.overlap_param_gather.value_or(false);
}

/// Gives the options the pinned schedule, or adds them again under each that the framework has.
void vary_schedules(std::vector<Strategy>& options, const Rules& rules,
                    const StrategyChoices& choices) {
  if (choices.schedule) {
    for (Strategy& option : options) set_schedule(option, *choices.schedule, rules, choices);
    return;
  }
  // Stages that the user has cut were cut for 1F1B's placement.
  if (options.front().pp == 1 || choices.layout || choices.stage_sizes != StageSizes{}) return;
  const size_t count = options.size();
  for (const PipelineSchedule schedule : rules.profile.can.schedules) {
    if (&kind_of(schedule) == &kOneFOneB) continue;
    also_try(options, count,
             [&](Strategy& other) { set_schedule(other, schedule, rules, choices); });
  }
}

}  // namespace

void Recomputation::apply_to(Strategy& strategy) const {
  strategy.recompute = kind;
  strategy.recompute_num_layers = std::max(layers, 0);
  strategy.recompute_modules = modules;
}

Recomputation stated_recompute(const Profile& profile, const StrategyChoices& choices) {
  Recomputation stated = {.kind = pinned_kind(choices).value_or(Recompute::none),
                          .layers = choices.recompute_num_layers.value_or(0),
                          .modules = choices.recompute_modules.value_or(Modules{})};
  if (stated.kind == Recompute::selective && stated.modules.empty()) {
    // Each framework's default.
    stated.modules = {profile.can.recompute_per_op ? RecomputeModule::per_op
                                                   : RecomputeModule::core_attn};
  }
  return stated;
}

std::vector<Recomputation> recompute_variants(const Rules& rules, const StrategyChoices& choices) {
  const Recomputation stated = stated_recompute(rules.profile, choices);
  if (stated.layers > 0 || !choices.recompute_modules.value_or(Modules{}).empty()) return {stated};
  const auto is_open = [pinned = pinned_kind(choices)](Recompute kind) {
    return pinned.value_or(kind) == kind;
  };
  std::vector<Recomputation> options;
  if (is_open(Recompute::none)) options.emplace_back();
  if (is_open(Recompute::selective)) {
    for (Modules& modules : module_sets(rules)) {
      options.push_back({.kind = Recompute::selective, .modules = std::move(modules)});
    }
  }
  if (is_open(Recompute::full)) {
    if (!choices.recompute_num_layers && rules.profile.can.recompute_some_layers) {
      options.push_back({.kind = Recompute::full, .layers = Recomputation::kFewestThatFit});
    }
    options.push_back({.kind = Recompute::full});
  }
  return options;
}

std::vector<Strategy> switch_variants(const Rules& rules, const StrategyChoices& choices,
                                      Strategy split) {
  std::vector<Strategy> options = sharding_variants(rules, choices, std::move(split));
  for (Strategy& option : options) set_usual_switches(rules, choices, option);
  const Strategy sized = options.front();
  if (sized.cp > 1 && !choices.cp_comm_type) {
    const size_t shardings = options.size();
    // Dense latent attention has keys and values for every head, too many to gather whole.
    const bool expands_keys =
        rules.model.mla && rules.architecture().find<blocks::SparseLatentAttention>() == nullptr;
    for (const CpCommType type : rules.profile.can.cp_comm_types) {
      if (type == sized.cp_comm_type || (type == CpCommType::allgather && expands_keys)) continue;
      also_try(options, shardings, [type](Strategy& other) { other.cp_comm_type = type; });
    }
  }
  also_try_cp_levels(rules, choices, options);
  // ms-swift, which launches LoRA, cannot overlap EP.
  if (sized.ep > 1 && !choices.overlap_ep && rules.profile.can.overlap_ep &&
      rules.job.lora_rank == 0) {
    also_try(options, options.size(), [](Strategy& other) { other.overlap.ep = true; });
  }
  // Where it is not overlapped, one all-reduce can beat sequence parallelism's two collectives.
  if (sized.sequence_parallel && !choices.sequence_parallel && !sized.overlap.tp &&
      !rules.model.experts) {
    also_try(options, options.size(), [](Strategy& other) { other.sequence_parallel = false; });
  }
  vary_schedules(options, rules, choices);
  return options;
}

void set_vpp(Strategy& strategy, int vpp, const Rules& rules, const StrategyChoices& choices) {
  const Capabilities& can = rules.profile.can;
  strategy.vpp = vpp;
  if (choices.schedule == PipelineSchedule::interleaved)
    strategy.schedule = vpp > 1 ? PipelineSchedule::one_f_one_b : PipelineSchedule::interleaved;
  // Megatron itself switches the overlap off without VPP, and ignores the group size.
  strategy.overlap.p2p = can_overlap_p2p(strategy) && choices.overlap_p2p.value_or(can.overlap_p2p);
  int group = vpp > 1 ? choices.micro_batch_group_size.value_or(0) : 0;
  if (vpp > 1 && !choices.micro_batch_group_size && can.micro_batch_groups &&
      !is_v_shaped(strategy)) {
    group = least_group_size(rules.job.global_batch_size / strategy.dp / strategy.micro_batch,
                             strategy.pp);
  }
  strategy.micro_batch_group_size = group == strategy.pp ? 0 : group;
}

}  // namespace meshwright
