// From run_recipe.py and recipes/common.py of NVIDIA-NeMo/Megatron-Bridge@067f987d.

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/frameworks/configs/megatron_keys.h"
#include "meshwright/frameworks/megatron/read/known_models.h"

namespace meshwright {
namespace {

/// The parts of its ConfigContainer whose fields are Megatron's arguments.
constexpr std::array kBridgeSections = {"model.",     "train.",        "ddp.",
                                        "optimizer.", "comm_overlap.", "mixed_precision."};

/// The runner's short options.
constexpr auto kBridgeOptions = std::to_array<std::pair<std::string_view, const char*>>({
    {"-gb", "train.global_batch_size"},
    {"-mb", "train.micro_batch_size"},
    {"-sl", "dataset.seq_length"},
    {"-tp", "model.tensor_model_parallel_size"},
    {"-pp", "model.pipeline_model_parallel_size"},
    {"-cp", "model.context_parallel_size"},
    {"-vp", "model.virtual_pipeline_model_parallel_size"},
    {"-ep", "model.expert_model_parallel_size"},
    {"-etp", "model.expert_tensor_parallel_size"},
});

void restate_bridge_options(KeyTranslator& keys) {
  const Words& words = keys.launch.command;
  for (const auto& [option, key] : kBridgeOptions) {
    ConfigEntry entry{key};
    const auto given = std::ranges::find(words, option);
    if (words.end() - given >= 2) entry.values = {given[1]};
    if (const ConfigEntry* spelled = keys.config.find(entry.leaf()))
      entry.values = {spelled->values[0]};
    if (!entry.values.empty() && keys.config.find(key) == nullptr) keys.config.add(entry);
  }
}

/// A saved run_config.yaml has the model in the terms of TransformerConfig.
void restate_bridge_model(KeyTranslator& keys) {
  Config& config = keys.config;
  if (const auto shares = config.setting("model.share_embeddings_and_output_weights"))
    keys.flags.restate("untie-embeddings-and-output-weights", *shares ? "false" : "true");
  if (config.is_on("model.gated_linear_unit")) keys.add_defaults("swiglu=true");
  if (config.is_active("model.num_query_groups") &&
      !config.is_active("model.multi_latent_attention"))
    keys.add_defaults("group-query-attention=true");
  if (const auto in_fp32 = config.setting("ddp.grad_reduce_in_fp32"))
    keys.flags.restate("grad-reduce-in-bf16", *in_fp32 ? "false" : "true");
}

/// `gpt_oss_20b` of `gpt_oss_20b_pretrain_config`.
std::string model_of_recipe(const std::string& recipe) {
  return recipe.substr(0, std::min({recipe.find("_pretrain"), recipe.find("_sft"),
                                    recipe.find("_peft"), recipe.find("_finetune")}));
}

/// A recipe is taken to set that without which Megatron would refuse its model.
void add_what_recipes_need(const Model& model, KeyTranslator& keys) {
  if (model.experts) keys.add_defaults("sequence-parallel=true");
  const auto slides = [](const LayerKind& layer) { return layer.window > 0; };
  if (model.attention_sinks || std::ranges::any_of(model.layers, slides))
    keys.add_defaults("cp-comm-type=a2a");
}

void weigh_recipe(const std::string& recipe, const std::optional<Model>& model,
                  KeyTranslator& keys) {
  const std::string name = "the recipe " + shell::show_holes(recipe);
  Words open;
  for (const char* size : {"tensor", "pipeline", "expert"}) {
    const std::string key = fmt::format("model.{}_model_parallel_size", size);
    const bool matters = size != std::string_view("expert") || !model || model->experts;
    if (matters && keys.config.find(key) == nullptr) open.push_back(key);
  }
  const int pp = keys.flags.count("pipeline-model-parallel-size", 1, 1 << 20).value_or(1);
  if (pp > 1 && (!model || model->num_layers() % pp != 0) &&
      !keys.flags.is_active("pipeline-model-parallel-layout"))
    open.emplace_back("model.pipeline_model_parallel_layout");
  std::vector<Unmodelled>& unmodelled = keys.launch.unmodelled;
  if (!open.empty()) {
    unmodelled.push_back({name, fmt::format("its Python is not read, and sets {} (--set KEY=VALUE)",
                                            join(open, ", "))});
    return;
  }
  unmodelled.push_back(
      {name, "its Python is not read, and may recompute, offload or freeze", Bearing::less_memory});
  unmodelled.push_back({name, "it may add virtual stages or CUDA graphs", Bearing::more_memory,
                        MemoryReach{.activations = 0.5}});
}

}  // namespace

void translate_bridge(KeyTranslator& keys) {
  Config& config = keys.config;
  const bool is_saved_run = config.find("_target_") != nullptr;
  restate_bridge_options(keys);
  restate_bridge_model(keys);
  for (const char* section : kBridgeSections) {
    for (ConfigEntry entry : config.entries()) {
      if (!entry.key.starts_with(section) || config.was_read(entry.key) ||
          std::ranges::count(entry.key, '.') > 1)
        continue;
      entry.is_preset = is_saved_run;
      keys.add(entry, entry.key);
    }
  }
  keys.rename("checkpoint.ckpt_format", "ckpt-format");
  // The runner takes the model's length from the dataset's.
  if (config.find("dataset.seq_length") != nullptr) keys.rename("dataset.seq_length", "seq-length");
  std::string recipe = config.peek("recipe");
  if (recipe.empty()) recipe = config.peek("model");
  keys.flags.restate("model", model_of_recipe(recipe));
  if (!is_saved_run) {
    const std::optional<Model> model =
        keys.hints.model ? keys.hints.model : model_named_by(model_of_recipe(recipe));
    if (model) add_what_recipes_need(*model, keys);
    weigh_recipe(recipe.empty() ? "of the job" : recipe, model, keys);
  } else if (config.has_prefix("peft.")) {
    keys.launch.unmodelled.push_back(
        {"peft", "frozen weights are treated as trained", Bearing::less_memory});
  }
  if ((recipe + config.peek("mixed_precision")).find("fp8") != std::string::npos)
    keys.add_defaults("fp8-format=hybrid fp8-recipe=tensorwise");
  if (!keys.flags.is_active("fp16")) keys.add_defaults("bf16=true");
  keys.add_defaults(
      "use-distributed-optimizer=true overlap-grad-reduce=true use-flash-attn=true "
      "expert-tensor-parallel-size=1 moe-token-dispatcher-type=alltoall moe-grouped-gemm=true "
      "cross-entropy-loss-fusion=true no-bias-dropout-fusion=true");
  if (keys.flags.is_active("use-distributed-optimizer") &&
      keys.flags.is_active("overlap-grad-reduce"))
    keys.add_defaults("overlap-param-gather=true");
  keys.launch.assumptions.emplace_back(
      "The keys are Megatron Bridge's, so what its recipes usually set stands for the rest.");
}

}  // namespace meshwright
