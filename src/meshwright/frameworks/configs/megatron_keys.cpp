#include "meshwright/frameworks/configs/megatron_keys.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/configs/trainer_job.h"
#include "meshwright/frameworks/megatron/read/flag_names.h"
#include "meshwright/frameworks/megatron/read/known_flags.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

/// The fields of TransformerConfig that Megatron's parser has under other names.
constexpr auto kConfigFields = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"num_layers_in_first_pipeline_stage", "decoder-first-pipeline-num-layers"},
    {"num_layers_in_last_pipeline_stage", "decoder-last-pipeline-num-layers"},
    {"virtual_pipeline_model_parallel_size", "num-virtual-stages-per-pipeline-rank"},
    {"num_moe_experts", "num-experts"},
    {"fp8_param", "fp8-param-gather"},
});

/// Fields with no flag of their name, which choose kernels or are implied by others.
constexpr std::array kIdleFields = {"deallocate_pipeline_outputs",
                                    "persist_layer_norm",
                                    "bias_activation_fusion",
                                    "pipeline_dtype",
                                    "params_dtype",
                                    "batch_p2p_comm",
                                    "variable_seq_lengths",
                                    "check_for_nan_in_grad",
                                    "average_in_collective",
                                    "dist_ckpt_optim_fully_reshardable"};

/// The config classes also take a layout as a list of stages, each a list of layers.
void restate_listed_layouts(Config& config, Launch& launch) {
  constexpr std::string_view kLayoutKey = "pipeline_model_parallel_layout.";
  std::map<std::string, Words> layouts;
  for (const ConfigEntry& entry : config.entries()) {
    const size_t at = entry.key.find(kLayoutKey);
    if (at == std::string::npos) continue;
    if (!shell::is_digits(entry.key.substr(at + kLayoutKey.size()))) {
      launch.unmodelled.push_back({entry.key, "a layout is read only as text or as lists"});
      return;
    }
    std::string stage;
    for (const std::string& layer : entry.values)
      stage += "EtmL"[find_name(layer, {"embedding", "decoder", "mtp", "loss"}, entry.key)];
    layouts[entry.key.substr(0, at + kLayoutKey.size() - 1)].push_back(stage);
  }
  for (const auto& [key, stages] : layouts) {
    if (config.find(key) == nullptr) config.add({key, {join(stages, "|")}});
  }
}

std::string flag_of_field(const std::string& field) {
  const auto known =
      std::ranges::find_if(kConfigFields, [&](const auto& names) { return names.first == field; });
  return known == kConfigFields.end() ? field : std::string(known->second);
}

/// YAML 1.1 has more words for these than the flags' readers know.
Words in_flag_words(Words values) {
  const std::string value = values.size() == 1 ? to_lower(values[0]) : "";
  if (value == "yes" || value == "on") return {"true"};
  if (value == "no" || value == "off") return {"false"};
  return values;
}

void take_environment(const Config& variables, Launch& launch) {
  for (const ConfigEntry& entry : variables.entries()) {
    if (!entry.values.empty() && !shell::first_hole(entry.values[0]))
      launch.environment.try_emplace(entry.key, entry.values[0]);
  }
}

/// The tests of Megatron-LM and its model zoo list flags as keys, and their runners pass one that
/// is true alone.
void translate_flag_keys(KeyTranslator& keys) {
  take_environment(keys.config.below("ENV_VARS."), keys.launch);
  const bool has_section = keys.config.has_prefix("MODEL_ARGS.");
  for (const ConfigEntry& entry : keys.config.entries()) {
    if (!is_flag_word(entry.leaf()) || (has_section && !entry.key.starts_with("MODEL_ARGS.")))
      continue;
    keys.flags.add(entry.leaf(), entry.values == Words{"true"} ? Words() : entry.values, entry.line,
                   entry.file);
  }
}

/// Of a tool that is not known, so nothing tells which of two sections is the trainer's.
void translate_plain_keys(KeyTranslator& keys) {
  std::map<std::string, const ConfigEntry*> by_leaf;
  for (const ConfigEntry& entry : keys.config.entries()) {
    const ConfigEntry& first = *by_leaf.try_emplace(entry.leaf(), &entry).first->second;
    const KnownFlag* known = find_flag(FlagOwner::megatron, dashed_name(entry.leaf()));
    if (first.values != entry.values && known != nullptr && known->effect == "modelled") {
      throw Error(fmt::format("{} and {} differ, and the tool that reads them is not known",
                              excerpt(first.key), excerpt(entry.key)),
                  "check a file with the trainer's section alone");
    }
    keys.add(entry, entry.key);
  }
  keys.launch.unmodelled.push_back(
      {"the tool that reads these keys",
       "it is not known, so Megatron's own defaults stand for what is not stated",
       Bearing::less_memory});
}

/// ms-swift turns each key into an option.
void translate_swift(KeyTranslator& keys) {
  keys.launch.dialect = LaunchDialect::swift;
  take_environment(keys.config.below("ENV."), keys.launch);
  for (const ConfigEntry& entry : keys.config.entries()) {
    if (entry.key.starts_with("ENV.") || entry.key == "config" || entry.values.empty()) continue;
    const std::string option = entry.key.substr(0, entry.key.find('.'));
    keys.flags.add("--" + option, in_flag_words(entry.values), entry.line, entry.file);
  }
}

/// Through mcore_adapter or Megatron Bridge, both of which keep Trainer's batch arguments.
void translate_factory(KeyTranslator& keys) {
  Config& config = keys.config;
  Launch& launch = keys.launch;
  keys.name_model("model_name_or_path");
  keys.rename("per_device_train_batch_size", "micro-batch-size");
  keys.rename("cutoff_len", "seq-length");
  launch.accumulation_steps =
      config.count("gradient_accumulation_steps", 1, limits::kMicroBatches).value_or(1);
  const std::string stage = config.word("stage").value_or("sft");
  const bool packs = config.is_on("neat_packing") || config.is_on("use_packed_sequences");
  launch.length_is_a_cap = !config.setting("packing").value_or(stage == "pt") && !packs;
  weigh_training_stage("stage", stage, launch);
  if (config.word("finetuning_type").value_or("lora") == "lora") {
    keys.rename("lora_rank", "lora-rank");
    keys.add_defaults("tuner-type=lora lora-dropout=0");
  } else if (config.peek("finetuning_type") != "full") {
    launch.unmodelled.push_back(
        {"finetuning_type", "frozen weights are treated as trained", Bearing::less_memory});
  }
  if (config.word("mixed_precision").value_or("").find("fp8") != std::string::npos)
    keys.add_defaults("fp8-format=hybrid fp8-recipe=tensorwise");
  for (const ConfigEntry& entry : config.entries()) {
    // The rest are Trainer's, of which a namesake of Megatron's flag may mean another thing.
    const KnownFlag* known =
        find_flag(FlagOwner::megatron, megatron_flag_name(flag_of_field(entry.leaf())).name);
    if (config.was_read(entry.key) || known == nullptr) continue;
    keys.add(entry, entry.key);
    config.accept(entry.key);
  }
  weigh_unread_options(config, launch, /*as_options=*/false);
  if (keys.flags.peek("recompute-granularity") == "full")
    keys.add_defaults("recompute-method=uniform recompute-num-layers=1");
  if (!keys.flags.is_active("fp16")) keys.add_defaults("bf16=true");
  keys.add_defaults(
      "seq-length=2048 micro-batch-size=8 mtp-num-layers=0 use-flash-attn=true "
      "moe-token-dispatcher-type=alltoall");
  launch.assumptions.emplace_back(
      "The keys are LLaMA-Factory's for Megatron, so its defaults are applied.");
}

}  // namespace

void KeyTranslator::add(const ConfigEntry& entry, const std::string& spelling) {
  if (entry.values.empty() || std::ranges::count(kIdleFields, entry.leaf()) > 0 ||
      shell::is_digits(entry.leaf()))
    return;
  const std::string flag = flag_of_field(entry.leaf());
  const std::string name = megatron_flag_name(flag).name;
  if (entry.is_preset) {
    const KnownFlag* known = find_flag(launch, name);
    if (known == nullptr || known->effect != "modelled") return;
  }
  // The parser takes a pattern of layers as one expression.
  const bool is_pattern = name.ends_with("-freq") && entry.values.size() > 1;
  flags.add(flag,
            is_pattern ? Words{fmt::format("[{}]", join(entry.values, ","))}
                       : in_flag_words(entry.values),
            entry.line, entry.file);
  if (entry.is_preset) flags.accept(name);
  launch.spellings[name] = spelling;
}

void KeyTranslator::rename(const std::string& key, const std::string& flag) {
  config.accept(key);
  launch.spellings[flag] = key;
  if (const ConfigEntry* entry = config.find(key))
    flags.add(flag, entry->values, entry->line, entry->file);
}

void KeyTranslator::add_defaults(std::string_view defaults) {
  for (const std::string_view one : split_words(defaults)) {
    const std::vector<std::string_view> sides = split(one, '=');
    flags.add_default(std::string(sides[0]), std::string(sides[1]));
  }
}

void KeyTranslator::name_model(const std::string& key) {
  config.accept(key);
  if (config.find(key) != nullptr) flags.restate("model", config.peek(key));
}

Flags megatron_flags_of(ConfiguredJob& job, ConfigFiles& files, const LaunchHints& hints,
                        Launch& launch) {
  restate_listed_layouts(job.config, launch);
  KeyTranslator keys(job, files, hints, launch);
  if (job.tool != ConfigTool::flags) launch.dialect = LaunchDialect::keys;
  switch (job.tool) {
    case ConfigTool::flags: translate_flag_keys(keys); break;
    case ConfigTool::swift: translate_swift(keys); break;
    case ConfigTool::factory: translate_factory(keys); break;
    case ConfigTool::primus: translate_primus(keys); break;
    case ConfigTool::verl: translate_verl(keys); break;
    case ConfigTool::bridge: translate_bridge(keys); break;
    default: translate_plain_keys(keys);
  }
  return std::move(keys.flags);
}

std::string config_field_of(const std::string& flag) {
  for (const auto& [field, name] : kConfigFields) {
    if (name == flag) return std::string(field);
  }
  std::string field = flag;
  for (const FlagName& other : other_flag_names(flag)) {
    if (other.is_negated || other.name.ends_with("-vp-stage")) field = other.name;
  }
  return with_underscores(field);
}

}  // namespace meshwright
