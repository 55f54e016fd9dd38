#include "meshwright/frameworks/configs/trainer_tuning.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/transformers/config_files.h"
#include "meshwright/frameworks/transformers/model_classes.h"

namespace meshwright {
namespace {

/// By which a script shows that it trains less than all weights, or holds less for them.
constexpr std::array kSavingWords = {"peft",          "lora",   "checkpointing", "quantiz",
                                     "requires_grad", "freeze", "liger",         "unsloth"};

void restate_own_script(const ConfigFiles::File& script, ConfigFiles& files, Config& options) {
  const auto has = [&](const char* code) { return script.text.find(code) != std::string::npos; };
  const auto state = [&](const char* key, const std::string& value) {
    if (options.find(key) == nullptr) options.add({key, {value}});
  };
  constexpr std::string_view kLength = "\nSEQ_LENGTH = ";
  if (const size_t at = script.text.find(kLength); at != std::string::npos) {
    const size_t start = at + kLength.size();
    state("seq_length", script.text.substr(start, script.text.find('\n', start) - start));
  }
  state("packing", "true");
  if (has("attn_implementation=\"eager\"")) state("attn_implementation", "eager");
  if (has("load_in_4bit=True")) state("load_in_4bit", "true");
  if (has("policy.param_dtype, torch.float32")) state("fsdp_config.reduce_dtype", "fp32");
  if (!has("peft.get_peft_model")) return;
  const std::string folder = script.path.substr(0, script.path.rfind('/') + 1);
  const Config adapter = files.require(folder + transformers::kLoraFile, "its script");
  state("use_peft", "true");
  state("lora_r", adapter.peek("r"));
  state("lora_dropout", adapter.peek("lora_dropout"));
  if (const ConfigEntry* modules = adapter.find("target_modules")) options.add(*modules);
  if (const ConfigEntry* stacks = adapter.find("target_parameters")) options.add(*stacks);
}

std::string_view module_leaf(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

/// The targets that the family's class of transformers has under these names.
void read_adapted_modules(const Words& modules, Launch& launch) {
  const auto is_named = [&](const std::string& module) {
    return std::ranges::count(modules, module_leaf(module), module_leaf) > 0;
  };
  Job& job = launch.job;
  if (modules.empty() || is_named("all") || is_named("all-linear") ||
      std::ranges::all_of(transformers::adapted_modules(launch.model, job), is_named))
    return;
  Words known;
  std::vector<LoraTarget> targets;
  for (auto target = static_cast<size_t>(LoraTarget::q_proj);
       target < names_of(LoraTarget()).size(); ++target) {
    Job with_one = job;
    with_one.lora_targets = {static_cast<LoraTarget>(target)};
    const Words its = transformers::adapted_modules(launch.model, with_one);
    if (std::ranges::any_of(its, is_named)) targets.push_back(with_one.lora_targets[0]);
    append(known, its);
  }
  job.lora_targets = targets;
  for (const std::string& module : modules) {
    if (std::ranges::count(known, module_leaf(module), module_leaf) > 0) continue;
    launch.approximate("LoRA on " + excerpt(module), "no adapter there, or all if none is known",
                       Bearing::memory, MemoryReach{.gradients = 1, .optimizer = 1});
  }
}

void read_adapters(ConfiguredJob& job, Launch& launch) {
  Config& options = job.config;
  const int rank = options.count("lora_r", 1, limits::kDimension).value_or(8);
  launch.job.lora_rank = options.count("lora_rank", 1, limits::kDimension).value_or(rank);
  Words modules;
  for (const char* key : {"target_modules", "lora_target", "lora_target_modules"})
    append(modules, options.list(key));
  read_adapted_modules(modules, launch);
  // peft finds no linear layers among experts that are stacked.
  if (options.list("target_parameters").empty() && launch.model.experts) {
    launch.approximate("LoRA without target_parameters", "adapters on the routed experts too",
                       Bearing::less_memory, MemoryReach{.gradients = 1, .optimizer = 1});
  }
  const double usual_dropout = job.tool == ConfigTool::swift ? 0.05 : 0;
  if (options.real("lora_dropout", 0, 1).value_or(usual_dropout) > 0) {
    launch.approximate("LoRA's dropout", "none, which keeps no copy of each adapter's input",
                       Bearing::more_memory, MemoryReach{.activations = 0.25});
  }
}

void read_quantization(ConfiguredJob& job, Launch& launch) {
  Config& options = job.config;
  std::string method = "bnb";
  for (const char* key : {"quant_method", "quantization_method"})
    method = options.word(key).value_or(method);
  std::string bits = options.is_on("load_in_4bit") ? "4" : options.is_on("load_in_8bit") ? "8" : "";
  for (const char* key : {"quant_bits", "quantization_bit", "bits"})
    bits = options.word(key).value_or(bits);
  if (bits.empty() || bits == "16") return;
  if (bits == "4" && (method == "bnb" || method == "bitsandbytes") && launch.job.lora_rank > 0 &&
      !launch.model.experts) {
    launch.job.base_precision = BasePrecision::nf4;
  } else {
    launch.approximate(fmt::format("{} in {} bits", excerpt(method), excerpt(bits)),
                       "16-bit weights", Bearing::less_memory, MemoryReach{.weights = 1});
  }
}

void read_trainer_optimizer(ConfiguredJob& job, Launch& launch) {
  const std::string name = job.config.word("optim").value_or("adamw_torch_fused");
  const std::string given = fmt::format("{} {}", job.spelled("optim"), excerpt(name));
  if (name == "adamw_torch") {
    launch.approximate(given, "the fused AdamW, which has no temporaries", Bearing::more_memory,
                       MemoryReach{.optimizer = 0.5});
  } else if (name.find("fused") == std::string::npos && name != "adamw_hf") {
    launch.approximate(
        given, "AdamW in fp32 on the device",
        name.find("ademamix") == std::string::npos ? Bearing::less_memory : Bearing::memory,
        MemoryReach{.optimizer = 1});
  }
}

}  // namespace

void read_training_script(ConfiguredJob& job, ConfigFiles& files, Launch& launch) {
  if (job.tool != ConfigTool::trainer) return;
  const std::optional<ConfigFiles::File> script = files.find(job.script);
  if (script && script->text.find("as Meshwright planned it") < script->text.find('\n')) {
    job.is_our_script = true;
    return restate_own_script(*script, files, job.config);
  }
  const std::string code = script ? to_lower(script->text) : "";
  if (script && std::ranges::none_of(kSavingWords, [&](const char* word) {
        return code.find(word) != std::string::npos;
      }))
    return;
  launch.unmodelled.push_back(
      {job.script.empty() ? "the training script" : shell::show_holes(job.script),
       "its code is not read, and may add LoRA, quantization or checkpointing",
       Bearing::less_memory});
}

void read_trainer_tuning(ConfiguredJob& job, Launch& launch) {
  Config& options = job.config;
  std::string tuner = job.tool == ConfigTool::trainer ? "full" : "lora";
  for (const char* key : {"use_peft", "use_lora", "lora_enable"})
    tuner = options.is_on(key) ? "lora" : tuner;
  for (const char* key : {"sft_type", "train_type", "tuner_type", "finetuning_type"})
    tuner = options.word(key).value_or(tuner);
  if (tuner == "lora") {
    read_adapters(job, launch);
  } else {
    for (const char* key : {"lora_r", "lora_rank", "lora_dropout", "lora_target", "target_modules"})
      options.accept(key);
    if (tuner != "full") {
      launch.approximate("tuning by " + excerpt(tuner), "training all weights",
                         Bearing::less_memory, std::nullopt);
    }
  }
  read_quantization(job, launch);
  read_trainer_optimizer(job, launch);
}

}  // namespace meshwright
