// The options of Trainer, ms-swift and LLaMA-Factory that no reader models.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/frameworks/configs/trainer_job.h"
#include "meshwright/frameworks/megatron/read/ignored_flags.h"

namespace meshwright {
namespace {

/// A name that ends in `*` stands for all that start so.
struct OptionEffect {
  std::string_view names;
  Bearing bearing;
  std::optional<MemoryReach> reach;
  std::string_view reason;  ///< Empty for those that are harmless.
};

/// The first that lists an option wins.
constexpr auto kOptionEffects = std::to_array<OptionEffect>({
    {"accelerator_config* adam_* add_* apollo_* badam_* bnb_4bit_* config deepspeed deepspeed.* "
     "ddp_* double_quantization ds3_gather_for_generation fsdp fsdp.* fsdp_* galore_* "
     "gradient_checkpointing_kwargs* group_by_length liger_kernel_config* lora_alpha lora_bias "
     "lora_dtype loraplus_* lorap_* low_cpu_mem_usage merge_lora model_author model_revision "
     "model_type max_completion_length num_generations padding_free quantization_type "
     "resume_only_model rope_scaling* bias_activation_fusion use_rslora vllm_* "
     "freeze_vit freeze_aligner freeze_vision_tower freeze_multi_modal_projector "
     "vit_gradient_checkpointing moe_aux_loss_coef local_rank offload_model offload_optimizer "
     "freeze_trainable_* weight_decay ENV.*",
     Bearing::none,
     {},
     ""},
    {"freeze_* trainable_parameters* lisa_activated_layers use_llama_pro use_badam",
     Bearing::less_memory, MemoryReach{.gradients = 1, .optimizer = 1, .activations = 1},
     "frozen weights are treated as trained, so the job will need less time and memory"},
    {"use_galore use_apollo use_adam_mini use_muon optimizer", Bearing::less_memory,
     MemoryReach{.gradients = 1, .optimizer = 1}, "the optimizer is treated as AdamW"},
    {"use_unsloth* tuner_backend use_kt device_map auto_find_batch_size mixture_of_depths "
     "activation_offloading sequence_parallel_size deepspeed_autotp_size use_hyper_parallel",
     Bearing::less_memory,
     {},
     "not modelled, so the job will need less memory than predicted"},
    {"task_type num_labels", Bearing::less_memory, MemoryReach{.activations = 1},
     "it is modelled with logits over the vocabulary, which it may not have"},
    {"modules_to_save additional_target use_dora upcast_* resize_vocab new_special_tokens",
     Bearing::more_memory, MemoryReach{.weights = 0.8, .activations = 0.5},
     "not modelled, so the job will need more memory than predicted"},
    {"zero_hpz_partition_size activation_checkpointing_kwargs* teacher_model reward_model "
     "ref_model",
     Bearing::more_memory,
     {},
     "not modelled, so the job will need more memory than predicted"},
    {"target_regex adapters adapter_name_or_path", Bearing::memory,
     MemoryReach{.gradients = 1, .optimizer = 1},
     "not modelled, so the job may have other adapters than the prediction counts"},
    {"fp8*", Bearing::memory, MemoryReach{.weights = 0.5, .activations = 0.5},
     "it is treated as bf16"},
});

bool is_option_of(const OptionEffect& effect, const std::string& key) {
  return std::ranges::any_of(split_words(effect.names), [&](std::string_view name) {
    return name.ends_with('*') ? key.starts_with(name.substr(0, name.size() - 1)) : key == name;
  });
}

/// Those with which an option does nothing.
bool is_idle_value(const std::string& value) {
  return value == "1" || value == "peft" || value == "causal_lm";
}

}  // namespace

void weigh_training_stage(const std::string& option, const std::string& stage, Launch& launch) {
  if (stage == "sft" || stage == "pt") return;
  const std::string name = fmt::format("{} {}", option, stage);
  const bool has_pairs = stage != "ppo" && stage != "grpo" && stage != "gkd";
  if (!has_pairs) {
    launch.unmodelled.push_back(
        {name, "it is treated as fine-tuning, without its generation and its other models",
         Bearing::memory});
    return;
  }
  launch.unmodelled.push_back(
      {name,
       "it is treated as fine-tuning, without a reference model or the second sequence of a pair",
       Bearing::more_memory, MemoryReach{.weights = 1, .activations = 2}});
}

void weigh_unread_options(const Config& options, Launch& launch, bool as_options) {
  constexpr size_t kMostNamed = 100;
  for (const ConfigEntry& entry : options.entries()) {
    const std::string& key = entry.key;
    if (options.was_read(key) || !options.is_active(key)) continue;
    if (launch.unmodelled.size() > kMostNamed) {
      launch.unmodelled.push_back({"more options", "they are too many to weigh"});
      return;
    }
    const std::string name = (as_options ? "--" : "") + key;
    const auto effect = std::ranges::find_if(
        kOptionEffects, [&](const OptionEffect& one) { return is_option_of(one, key); });
    if (effect == kOptionEffects.end()) {
      if (sounds_weighty(key))
        launch.unmodelled.push_back({name, "not known, and by the name may change the job"});
    } else if (!effect->reason.empty() &&
               (!is_idle_value(entry.values[0]) || key.starts_with("use_"))) {
      launch.unmodelled.push_back(
          {name, std::string(effect->reason), effect->bearing, effect->reach});
    }
  }
}

}  // namespace meshwright
