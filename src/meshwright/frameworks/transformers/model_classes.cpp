#include "meshwright/frameworks/transformers/model_classes.h"

#include <algorithm>
#include <array>
#include <string>

#include <fmt/format.h>

#include "meshwright/frameworks/words.h"
#include "meshwright/parallel/lora_targets.h"

namespace meshwright::transformers {
namespace {

/// How a class differs from Llama's. Lists of names are separated by spaces.
struct ModelClass {
  std::string_view families;
  std::string_view qkv = {};  ///< If they are not q_proj, k_proj and v_proj, or latent attention's.
  std::string_view output = "o_proj";
  std::string_view fc1 = {};  ///< If they are not gate_proj and up_proj.
  std::string_view fc2 = "down_proj";
  std::string_view mixers = {};  ///< The projections of its recurrent and convolution blocks.
  std::string_view dense_mlp = "mlp";
  std::string_view shared_experts = "shared_experts";
  std::string_view fused = "sdpa";
  std::string_view packed = "flash_attention_2";  ///< Empty if it takes no flash attention.
  bool has_encoders = false;    ///< Every published model has some, whatever the config says.
  bool drops_encoders = false;  ///< AutoModelForCausalLM builds only its text model.
  std::string_view gap = {};
};

constexpr std::string_view kQwenMixers = "in_proj_qkv in_proj_z in_proj_a in_proj_b out_proj";
constexpr std::string_view kMasksInPlace =
    "transformers computes sparse attention as dense attention under a mask, which takes more time "
    "and memory than predicted.";

// As in transformers 5.27.
constexpr auto kClasses = std::to_array<ModelClass>({
    {.families = "gpt2",
     .qkv = "c_attn",
     .output = "attn.c_proj",
     .fc1 = "c_fc",
     .fc2 = "mlp.c_proj"},
    {.families = "phi3", .qkv = "qkv_proj", .fc1 = "gate_up_proj"},
    {.families = "glm glm4", .fc1 = "gate_up_proj"},
    {.families = "gemma2", .fused = "flash_attention_2"},
    {.families = "gemma4_text gemma4_unified_text mistral4 qwen3_vl_moe_text glm4v_moe_text",
     .has_encoders = true},
    {.families = "qwen2_moe", .shared_experts = "shared_expert"},
    {.families = "gpt_oss",
     .fused = "kernels-community/vllm-flash-attn3",
     .packed = "kernels-community/vllm-flash-attn3"},
    {.families = "mimo_v2_flash", .fused = "flash_attention_4", .packed = "flash_attention_4"},
    {.families = "llama4_text",
     .dense_mlp = "feed_forward",
     .shared_experts = "shared_expert",
     .packed = "",
     .drops_encoders = true},
    {.families = "granitemoeshared granitemoehybrid",
     .fc1 = "input_linear",
     .fc2 = "output_linear",
     .mixers = "in_proj out_proj",
     .dense_mlp = "shared_mlp",
     .shared_experts = "shared_mlp"},
    // peft refuses its out_proj, which a fused kernel reads past the adapter.
    {.families = "nemotron_h", .mixers = "in_proj", .dense_mlp = "mixer"},
    {.families = "lfm2 lfm2_moe",
     .output = "self_attn.out_proj",
     .fc1 = "w1 w3",
     .fc2 = "w2",
     .mixers = "conv.in_proj conv.out_proj",
     .dense_mlp = "feed_forward"},
    {.families = "qwen3_next",
     .mixers = "in_proj_qkvz in_proj_ba out_proj",
     .shared_experts = "shared_expert"},
    {.families = "qwen3_5_text qwen3_5_moe_text",
     .mixers = kQwenMixers,
     .shared_experts = "shared_expert",
     .drops_encoders = true},
    {.families = "qwen4_text qwen4_moe_text qwen4_exp_text",
     .mixers = kQwenMixers,
     .shared_experts = "shared_expert",
     .packed = "",
     .drops_encoders = true,
     .gap = kMasksInPlace},
    {.families = "olmo_hybrid", .mixers = "a_proj b_proj g_proj"},
    {.families = "kimi_linear",
     .mixers = "k_proj v_proj b_proj f_a_proj f_b_proj g_a_proj g_b_proj"},
    {.families = "deepseek_v32 glm_moe_dsa", .packed = "", .gap = kMasksInPlace},
    {.families = "deepseek_v4",
     .qkv = "q_a_proj self_attn.q_b_proj self_attn.kv_proj",
     .output = "o_b_proj",
     .fused = "eager",
     .packed = "",
     .gap = "transformers has only unfused attention for this model, which takes far more time and "
            "memory than predicted."},
    {.families = "bailing_moe",
     .gap = "transformers has no class for this model. Its own code needs trust_remote_code in "
            "train.py, and has other names for its layers."},
});

const ModelClass& class_of(const Model& model) {
  static constexpr ModelClass kLlama = {};
  const auto found = std::ranges::find_if(
      kClasses, [&](const ModelClass& one) { return is_listed(one.families, model.family); });
  return found == kClasses.end() ? kLlama : *found;
}

/// The modules that do the work of `target`.
std::string_view modules_for(const Model& model, LoraTarget target) {
  using enum LoraTarget;
  const ModelClass& named = class_of(model);
  if (target == o_proj) return named.output;
  if (target == down_proj) return named.fc2;
  if (covers(fc1, target)) {
    if (target == gate_proj && !model.gated_mlp) return {};
    return named.fc1.empty() ? name_of(target) : named.fc1;
  }
  if (!named.qkv.empty()) return named.qkv;
  if (!model.mla) return name_of(target);
  if (target != q_proj) return "kv_a_proj_with_mqa kv_b_proj";
  return model.mla->q_lora_rank > 0 ? "q_a_proj q_b_proj" : "q_proj";
}

/// Beside experts, the MLPs must be named by their owners. peft reads a bare gate_proj as a part of
/// the stacked experts, and doubles their rank.
Words mlp_prefixes(const Model& model) {
  if (!model.experts) return {""};
  const ModelClass& named = class_of(model);
  const auto has_mlp = [](const LayerKind& layer) {
    if (layer.blocks.empty()) return !layer.moe;
    return std::ranges::any_of(
        layer.blocks, [](const BlockSpec& block) { return block.name.starts_with("mlp"); });
  };
  Words prefixes;
  if (std::ranges::any_of(model.layers, has_mlp))
    prefixes.push_back(fmt::format("{}.", named.dense_mlp));
  if (model.experts->shared_ffn > 0) prefixes.push_back(fmt::format("{}.", named.shared_experts));
  return prefixes;
}

}  // namespace

Words adapted_modules(const Model& model, const Job& job) {
  Words modules;
  const auto add = [&](const std::string& prefix, std::string_view names) {
    for (const std::string_view name : split_words(names))
      add_once(modules, prefix + std::string(name));
  };
  for (const LoraTarget target : lora_modules(job)) {
    const bool is_attention = covers(LoraTarget::attention, target);
    for (const std::string& prefix : is_attention ? Words{""} : mlp_prefixes(model))
      add(prefix, modules_for(model, target));
  }
  if (adapts_every_linear(job)) add("", class_of(model).mixers);
  return modules;
}

Words adapted_parameters(const Model& model, const Job& job) {
  Words stacks;
  if (model.experts && is_adapted(job, LoraTarget::up_proj))
    stacks.emplace_back(model.gated_mlp ? "experts.gate_up_proj" : "experts.up_proj");
  if (model.experts && is_adapted(job, LoraTarget::down_proj))
    stacks.emplace_back("experts.down_proj");
  return stacks;
}

std::string_view attention_of(const Model& model, const Job& job) {
  if (!job.flash_attention) return "eager";
  return job.document_length > 0 ? class_of(model).packed : class_of(model).fused;
}

bool can_pack(const Model& model) {
  // Flash attention would lose the mask by which Gemma's image tokens see each other.
  return !class_of(model).packed.empty() &&
         !(loads_encoders(model) && model.family.starts_with("gemma"));
}

bool loads_encoders(const Model& model) {
  const ModelClass& known = class_of(model);
  return (model.multimodal || known.has_encoders) && !known.drops_encoders;
}

Words model_gaps(const Model& model, const Job& job) {
  Words gaps;
  if (const std::string_view gap = class_of(model).gap; !gap.empty()) gaps.emplace_back(gap);
  if (loads_encoders(model))
    gaps.emplace_back("transformers also loads the encoders, whose memory is not counted.");
  if (!adapted_parameters(model, job).empty()) {
    gaps.emplace_back(
        "peft adds an adapter to stacked experts by forming their whole weights, whose time and "
        "memory are not counted. --lora-targets attention avoids that.");
  }
  return gaps;
}

}  // namespace meshwright::transformers
