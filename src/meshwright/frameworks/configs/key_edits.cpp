#include "meshwright/frameworks/configs/key_edits.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/frameworks/configs/megatron_keys.h"
#include "meshwright/frameworks/megatron/read/dialect_edits.h"
#include "meshwright/frameworks/megatron/read/flag_edits.h"
#include "meshwright/frameworks/megatron/read/flag_names.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

// Fields, by the config class that has them.
constexpr std::string_view kEngineFields =
    "tensor_model_parallel_size pipeline_model_parallel_size virtual_pipeline_model_parallel_size "
    "context_parallel_size expert_model_parallel_size expert_tensor_parallel_size "
    "sequence_parallel use_distributed_optimizer";
constexpr std::string_view kDdpFields = "overlap_grad_reduce overlap_param_gather";
constexpr std::string_view kTransformerFields =
    "recompute_granularity recompute_method recompute_num_layers recompute_modules cp_comm_type "
    "pipeline_model_parallel_layout num_layers_in_first_pipeline_stage overlap_p2p_comm "
    "num_layers_in_last_pipeline_stage account_for_embedding_in_pipeline_split "
    "account_for_loss_in_pipeline_split mtp_num_layers microbatch_group_size_per_vp_stage";
/// Those that both of LLaMA-Factory's ways to Megatron have.
constexpr std::string_view kFactoryFields =
    "tensor_model_parallel_size pipeline_model_parallel_size virtual_pipeline_model_parallel_size "
    "context_parallel_size expert_model_parallel_size sequence_parallel use_distributed_optimizer "
    "overlap_grad_reduce overlap_param_gather recompute_granularity recompute_method "
    "recompute_num_layers account_for_embedding_in_pipeline_split "
    "account_for_loss_in_pipeline_split";
/// What a tool takes from the model, or settles itself.
constexpr std::string_view kLeftToTools =
    "max-position-embeddings padded-vocab-size global-batch-size";

/// "" if the tool has none.
std::string key_for(const Launch& launch, const std::string& flag) {
  if (const auto written = launch.spellings.find(flag); written != launch.spellings.end())
    return written->second;
  std::string field = config_field_of(flag);
  const bool is_engines = is_listed(kEngineFields, field);
  const bool is_ddps = is_listed(kDdpFields, field);
  const bool is_models = is_listed(kTransformerFields, field);
  switch (launch.config.tool) {
    case ConfigTool::verl:
      if (is_engines) return "actor_rollout_ref.actor.megatron." + field;
      if (!is_ddps && !is_models) return "";
      return fmt::format("++actor_rollout_ref.actor.megatron.override_{}_config.{}",
                         is_ddps ? "ddp" : "transformer", field);
    case ConfigTool::bridge:
      if (field == "micro_batch_size") return "train." + field;
      if (field == "use_distributed_optimizer") return "optimizer." + field;
      return is_ddps ? "ddp." + field : is_engines || is_models ? "model." + field : "";
    case ConfigTool::factory: return is_listed(kFactoryFields, field) ? field : "";
    default: break;
  }
  // Primus has the parser's names.
  if (flag.starts_with("no-") || flag.starts_with("microbatch-")) return field;
  return with_underscores(flag);
}

std::string value_for(const FlagChange& change, const std::string& key) {
  if (change.is_of_switch()) {
    const bool is_negated = megatron_flag_name(key.substr(key.rfind('.') + 1)).is_negated;
    return change.values.has_value() != is_negated ? "true" : "false";
  }
  if (!change.values) {
    const bool is_size =
        change.name.ends_with("-parallel-size") && !change.name.starts_with("virt");
    return is_size ? "1" : change.name == "cp-comm-type" ? "p2p" : "null";
  }
  const Words& values = *change.values;
  if (values.size() > 1 || change.name.ends_with("-modules"))
    return fmt::format("[{}]", join(values, ","));
  return values[0];
}

/// Whether the job is as the plan has it without the key that its tool lacks.
bool is_implied(const FlagChange& change, const Setting& setting, const Strategy& after) {
  return is_listed(kLeftToTools, change.name) ||
         (change.name == "expert-tensor-parallel-size" &&
          (!setting.model.experts || after.etp == after.tp)) ||
         (change.name == "mtp-num-layers" && setting.model.mtp_layers == 0) ||
         change.values == Words{"core_attn"} || change.values == Words{"p2p"};
}

}  // namespace

TrainerLimits key_limits(const Launch& launch, const Strategy& strategy) {
  TrainerLimits limits = megatron_trainer_limits(launch, strategy);
  StrategyChoices& choices = limits.choices;
  if (launch.config.tool == ConfigTool::primus) return limits;
  choices.cuda_graphs = strategy.cuda_graphs;
  choices.overlap_tp = strategy.overlap.tp;
  choices.overlap_ep = strategy.overlap.ep;
  choices.delay_wgrad_compute = strategy.delay_wgrad_compute;
  choices.rank_order = kDefaultRankOrder;
  choices.dp_shard_size = 0;
  choices.schedule = PipelineSchedule::one_f_one_b;
  if (launch.config.tool == ConfigTool::factory) choices.cp_comm_type = CpCommType::p2p;
  // Where verl packs by tokens, the length of its sequences follows from CP.
  if (launch.config.tool == ConfigTool::verl && !launch.spellings.contains("micro-batch-size")) {
    choices.micro_batch = strategy.micro_batch;
    choices.cp = strategy.cp;
  }
  return limits;
}

std::optional<LaunchEdits> key_edits(const Launch& launch, const Setting& setting,
                                     const Strategy& before, const Plan& plan) {
  const Strategy& after = plan.strategy;
  const ConfigTool tool = launch.config.tool;
  LaunchEdits edits{.exports = changed_variables(launch, setting, before, plan)};
  const auto set = [&](const std::string& key, const std::string& value) {
    // Hydra's grammar takes a layout only in quotes of its own.
    const bool needs_quotes = (tool == ConfigTool::verl || tool == ConfigTool::bridge) &&
                              value.find_first_of("(|") != std::string::npos;
    const std::string quoted = shell_quote(needs_quotes ? "\"" + value + "\"" : value);
    edits.set.push_back(launch.config.takes_options ? fmt::format("--{} {}", key, quoted)
                                                    : fmt::format("{}={}", key, quoted));
  };
  for (const FlagChange& change : flag_changes(launch, setting, before, plan)) {
    if (is_listed(kLeftToTools, change.name) && tool != ConfigTool::primus) continue;
    const std::string key = key_for(launch, change.name);
    if (key.empty() && change.values && !is_implied(change, setting, after)) return std::nullopt;
    if (key.empty()) continue;
    // Without it, expert TP is TP.
    const bool follows_tp = change.name == "expert-tensor-parallel-size" && !change.values;
    set(key, follows_tp ? "null" : value_for(change, key));
  }
  const int steps = setting.job.global_batch_size / (after.dp * after.micro_batch);
  if (tool == ConfigTool::factory && steps != launch.accumulation_steps)
    set("gradient_accumulation_steps", std::to_string(steps));
  return edits;
}

}  // namespace meshwright
