// From ppo_megatron_trainer.yaml and verl/workers of volcengine/verl@b178a3cd.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/configs/megatron_keys.h"
#include "meshwright/frameworks/launch_size.h"

namespace meshwright {
namespace {

std::string actor_key(std::string_view rest) {
  return fmt::format("actor_rollout_ref.actor.{}", rest);
}

/// These offloads are between the training steps, and not during one.
constexpr std::array kVerlOwnKeys = {
    "param_offload",      "grad_offload", "optimizer_offload",         "use_mbridge",
    "vanilla_mbridge",    "dtype",        "use_dist_checkpointing",    "dist_checkpointing_path",
    "use_remove_padding", "_target_",     "dist_checkpointing_prefix", "forward_only"};

/// Those of the actor that Megatron gets as they are.
void add_actor_keys(KeyTranslator& keys) {
  for (const ConfigEntry& entry : keys.config.entries()) {
    const bool is_megatrons =
        entry.key.starts_with(actor_key("megatron.")) ||
        entry.key.starts_with(actor_key("optim.override_optimizer_config.")) ||
        entry.key == actor_key("optim.optimizer");
    if (is_megatrons && std::ranges::count(kVerlOwnKeys, entry.leaf()) == 0) {
      // Hydra's ++ sets a key whether or not it exists.
      const bool may_be_new = entry.key.find(".override_") != std::string::npos;
      keys.add(entry, (may_be_new ? "++" : "") + entry.key);
    }
  }
  const bool is_half = keys.config.word(actor_key("megatron.dtype")) == "float16";
  keys.add_defaults(is_half ? "fp16=true" : "bf16=true");
  keys.add_defaults(
      "sequence-parallel=true use-distributed-optimizer=true use-flash-attn=true "
      "moe-token-dispatcher-type=alltoall moe-grouped-gemm=true no-bias-dropout-fusion=true");
  if (!keys.config.is_on("actor_rollout_ref.model.mtp.enable"))
    keys.add_defaults("mtp-num-layers=0");
}

/// A step is one mini-batch of prompts, each with its responses.
void restate_verl_batch(KeyTranslator& keys) {
  Config& config = keys.config;
  const auto size = [&](const std::string& key, int usual) -> int64_t {
    return config.count(key, 1, limits::kGlobalBatch).value_or(usual);
  };
  const auto split_by = [&](const char* name) -> int64_t {
    return keys.flags.count(name, 1, limits::kLayers).value_or(1);
  };
  const int64_t cp = split_by("context-parallel-size");
  const int64_t tp = split_by("tensor-model-parallel-size");
  const int64_t devices = expected_size(keys.hints, keys.launch).devices;
  int64_t length = size("data.max_prompt_length", 512) + size("data.max_response_length", 512);
  int64_t samples = std::min<int64_t>(
      size(actor_key("ppo_mini_batch_size"), 256) * size("actor_rollout_ref.rollout.n", 1),
      limits::kGlobalBatch);
  keys.launch.spellings["seq-length"] = "data.max_response_length";
  if (config.is_on(actor_key("use_dynamic_bsz"))) {
    const std::string key = actor_key("ppo_max_token_len_per_gpu");
    const int64_t tokens = size(key, 16384) * cp;
    if (tokens < length) {
      keys.launch.problems.push_back(
          {fmt::format("{} allows {} tokens, but a prompt and its response may have {}", key,
                       tokens, length),
           fmt::format("use {}={}", key, (length + cp - 1) / cp)});
    }
    // Samples are packed, and verl evens out the number of micro-batches over the ranks.
    const int64_t rounds = (samples * length + tokens * devices - 1) / (tokens * devices);
    samples = rounds * devices;
    length = tokens;
    keys.flags.restate("micro-batch-size", "1");
    keys.launch.spellings["seq-length"] = key;
  } else if (const auto whole = config.count(actor_key("ppo_micro_batch_size"), 1, 1 << 20)) {
    const int64_t replicas = devices / (tp * cp * split_by("pipeline-model-parallel-size"));
    keys.flags.restate("micro-batch-size", std::to_string(std::max<int64_t>(
                                               *whole / std::max<int64_t>(replicas, 1), 1)));
  } else {
    keys.rename(actor_key("ppo_micro_batch_size_per_gpu"), "micro-batch-size");
  }
  // It pads each sequence to what TP and CP divide.
  const int64_t step = tp * (cp > 1 ? 2 * cp : 1);
  keys.flags.restate("seq-length", std::to_string((length + step - 1) / step * step));
  keys.flags.restate("global-batch-size", std::to_string(samples));
  keys.launch.spellings["global-batch-size"] = actor_key("ppo_mini_batch_size");
  keys.launch.shrinks_batch = keys.launch.length_is_a_cap = true;
}

void weigh_verl_workers(Config& config, Launch& launch) {
  const bool has_reference =
      config.is_on(actor_key("use_kl_loss")) || config.is_on("algorithm.use_kl_in_reward");
  if (has_reference && !config.is_on("actor_rollout_ref.ref.megatron.param_offload")) {
    launch.unmodelled.push_back({"the reference model",
                                 "without ref.megatron.param_offload its weights stay on the "
                                 "devices, and are not counted",
                                 Bearing::more_memory, MemoryReach{.weights = 1}});
  }
  const bool needs_critic = config.word("algorithm.adv_estimator").value_or("gae") == "gae";
  if (config.setting("critic.enable").value_or(needs_critic)) {
    launch.unmodelled.push_back({"the critic",
                                 "GAE trains one on the same devices, which is not counted",
                                 Bearing::more_memory});
  }
  for (const char* key : {"reward_model.enable", "reward.reward_model.enable"}) {
    if (config.is_on(key))
      launch.unmodelled.push_back({key, "the reward model is not counted", Bearing::more_memory});
  }
  const std::string sleeps = "actor_rollout_ref.rollout.free_cache_engine";
  if (!config.setting(sleeps).value_or(true)) {
    launch.unmodelled.push_back(
        {sleeps, "the rollout engine keeps its memory during training", Bearing::more_memory});
  }
}

}  // namespace

void translate_verl(KeyTranslator& keys) {
  Config& config = keys.config;
  Launch& launch = keys.launch;
  const bool is_on_megatron = config.has_prefix(actor_key("megatron.")) ||
                              config.peek(actor_key("strategy")) == "megatron" ||
                              config.peek("config_name").find("megatron") != std::string::npos;
  if (!is_on_megatron) {
    throw Error("this is not a Megatron job: verl's actor is on FSDP, whose keys are not read",
                "give its sizes to `meshwright simulate --framework transformers`");
  }
  const std::string name = config.peek("config_name");
  if (!name.empty() && !name.starts_with("ppo_megatron_trainer") &&
      !name.starts_with("ppo_trainer")) {
    launch.unmodelled.push_back(
        {shell::show_holes(name), "this config is not read, and may change verl's defaults"});
  }
  state_size(config.peek("trainer.nnodes"), config.peek("trainer.n_gpus_per_node"), launch);
  keys.name_model("actor_rollout_ref.model.path");
  add_actor_keys(keys);
  restate_verl_batch(keys);
  if (config.is_active("actor_rollout_ref.model.lora.rank")) {
    keys.rename("actor_rollout_ref.model.lora.rank", "lora-rank");
    keys.rename("actor_rollout_ref.model.lora.target_modules", "target-modules");
    keys.add_defaults("tuner-type=lora lora-dropout=0");
  }
  if (const char* key = "actor_rollout_ref.model.use_fused_kernels"; config.is_on(key)) {
    launch.unmodelled.push_back({key, "the logits are treated as kept, which they are not",
                                 Bearing::less_memory, MemoryReach{.activations = 1}});
  }
  weigh_verl_workers(config, launch);
  launch.assumptions.emplace_back(
      "The command is verl's, so its defaults are applied. Only the actor's update is judged, and "
      "not the rollout or the passes that compute log-probabilities.");
}

}  // namespace meshwright
