// From primus/core/launcher/parser.py and primus/configs of AMD-AGI/Primus@fd1eeabb.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/configs/megatron_keys.h"

namespace meshwright {
namespace {

/// The presets that list every argument with its default.
constexpr std::array kPrimusDefaultFiles = {
    "trainer_base.yaml",   "module_base.yaml",     "primus_megatron_module.yaml",
    "primus_turbo.yaml",   "torch_compile.yaml",   "zero_bubble.yaml",
    "language_model.yaml", "primus_pipeline.yaml", "primus_megatron_model.yaml"};

/// Where those of pre_trainer.yaml and language_model.yaml are not Megatron's.
constexpr std::string_view kPrimusDefaults =
    "micro-batch-size=2 global-batch-size=16 seq-length=1024 bf16=true use-flash-attn=true "
    "use-distributed-optimizer=true sequence-parallel=true mtp-num-layers=0";

/// Its kernels and their tuning, which leave the job as it is.
constexpr std::array kPrimusKernelWords = {
    "turbo",     "fused_router", "legacy_grouped_gemm", "primus_topk", "force_load_balancing_type",
    "pp_warmup", "dump_pp",      "rocm_mem_info"};

/// With all that it extends.
Config with_bases(const Config& own, const std::string& path, KeyTranslator& keys) {
  Config merged;
  const ConfigEntry* extends = own.find("extends");
  for (const std::string& name : extends == nullptr ? Words() : extends->values) {
    const std::optional<ConfigFiles::File> base = keys.files.find(name, path);
    if (!base) {
      throw Error(fmt::format("a config extends {}, which cannot be found", excerpt(name)),
                  "check the config in Primus's checkout");
    }
    merged.merge(with_bases(keys.files.load(*base), base->path, keys));
  }
  for (ConfigEntry entry : own.entries()) {
    entry.is_preset = std::ranges::count(kPrimusDefaultFiles, entry.file) > 0;
    if (entry.key != "extends") merged.add(std::move(entry));
  }
  return merged;
}

std::optional<Config> primus_preset(std::string name, const char* kind, KeyTranslator& keys) {
  if (name.empty()) return std::nullopt;
  if (!names_config_file(name)) name += ".yaml";
  const auto file = keys.files.find(fmt::format("primus/configs/{}/megatron/{}", kind, name));
  if (!file) return std::nullopt;
  return with_bases(keys.files.load(*file), file->path, keys);
}

void weigh_primus_keys(Config& all, KeyTranslator& keys) {
  const auto weigh = [&](const char* key, const char* reason, Bearing bearing) {
    all.accept(key);
    if (all.is_active(key)) keys.launch.unmodelled.push_back({key, reason, bearing});
  };
  for (const char* key : {"patch_zero_bubble", "patch_primus_pipeline"})
    weigh(key, "Primus's own schedules are treated as Megatron's", Bearing::everything);
  weigh("recompute_layer_ids", "it is treated as the other recompute keys say",
        Bearing::everything);
  weigh("decoder_pipeline_manual_split_list", "the layers are treated as split evenly",
        Bearing::everything);
  weigh("enable_primus_turbo", "its kernels are treated as Transformer Engine's", Bearing::none);
  weigh("no_fp8_weight_transpose_cache", "the transposed fp8 weights are treated as kept",
        Bearing::less_memory);
  all.accept("model_type");
  if (all.is_active("model_type") && all.peek("model_type") != "gpt")
    keys.launch.unmodelled.push_back(
        {"model_type", "it builds another model than the one that is modelled"});
  const bool uses_deepep =
      all.is_active("use_turbo_deepep") || to_count(all.peek("turbo_sync_free_moe_stage")) > 1;
  if (uses_deepep && all.is_active("enable_primus_turbo")) {
    keys.launch.approximate("Primus-Turbo's DeepEP", "an all-to-all", Bearing::memory,
                            MemoryReach{.activations = 0.1});
  }
}

}  // namespace

void translate_primus(KeyTranslator& keys) {
  Config module = with_bases(keys.config, "", keys).below("modules.pre_trainer.");
  const std::string framework = module.word("framework").value_or("");
  if (framework != "megatron") {
    throw Error(fmt::format("of Primus's modules, only a pre_trainer with framework: megatron is "
                            "read, and this config has {}",
                            framework.empty() ? "none" : excerpt(framework)),
                "give its sizes to `meshwright simulate`");
  }
  const std::optional<Config> trainer = primus_preset(module.peek("config"), "modules", keys);
  const std::optional<Config> model = primus_preset(module.peek("model"), "models", keys);
  Config all = model.value_or(Config());
  all.merge(trainer.value_or(Config()));
  all.merge(module.below("overrides."));
  for (const ConfigEntry& entry : keys.config.entries()) {
    if (entry.key.find('.') == std::string::npos && all.has_prefix(entry.key)) all.add(entry);
  }
  if (!trainer && module.word("config").value_or("pre_trainer.yaml") != "pre_trainer.yaml")
    keys.launch.unmodelled.push_back({module.peek("config"), "the preset cannot be found"});
  weigh_primus_keys(all, keys);
  for (const ConfigEntry& entry : all.entries()) {
    const bool is_kernel = std::ranges::any_of(kPrimusKernelWords, [&](const char* word) {
      return entry.key.find(word) != std::string::npos;
    });
    if (!is_kernel && !all.was_read(entry.key) && entry.key.find('.') == std::string::npos)
      keys.add(entry, entry.key);
  }
  keys.add_defaults(kPrimusDefaults);
  if (!model) {
    const std::string name = module.peek("model");
    keys.flags.restate("model", name.substr(0, name.rfind(".y")));
    keys.add_defaults("moe-token-dispatcher-type=alltoall moe-grouped-gemm=true");
    if (!name.empty()) {
      keys.launch.unmodelled.push_back(
          {shell::show_holes(name), "the preset cannot be found, and may set sizes or recompute",
           Bearing::less_memory});
    }
  }
  keys.launch.assumptions.emplace_back("The config is Primus's, so its defaults are applied.");
}

}  // namespace meshwright
