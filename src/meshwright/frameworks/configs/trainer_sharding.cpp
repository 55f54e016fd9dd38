// From Accelerate 1.16, DeepSpeed's config, and the presets in swift/config of ms-swift.

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/configs/trainer_job.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

/// Accelerate's file has a key in a section, and its command has it without.
std::string launcher_value(const Config& launcher, const char* section, const std::string& key) {
  const std::string option = launcher.peek(key);
  return option.empty() ? launcher.peek(fmt::format("{}.{}", section, key)) : option;
}

bool launches(const Config& launcher, const std::string& kind) {
  return same_name(launcher.peek("distributed_type"), kind) || launcher.is_active("use_" + kind);
}

void state_zero(const std::string& stage, const std::string& optimizer_device,
                const std::string& parameter_device, Config& options) {
  const std::string zero = "deepspeed.zero_optimization.";
  options.add({zero + "stage", {stage}});
  options.add({zero + "offload_optimizer.device", {optimizer_device}});
  options.add({zero + "offload_param.device", {parameter_device}});
}

void read_zero_offload(Config& zero, Launch& launch) {
  const auto is_offloaded = [&](const char* part) {
    const std::string device = zero.word(fmt::format("{}.device", part)).value_or("none");
    if (device == "nvme") launch.approximate("an offload to NVMe", "one to host memory");
    return device != "none";
  };
  Job& job = launch.job;
  const DpSharding level = launch.strategy.sharding();
  const bool has_optimizer = is_offloaded("offload_optimizer") || zero.is_on("cpu_offload");
  job.optimizer_cpu_offload = has_optimizer && level != DpSharding::none;
  if (level != DpSharding::parameters) return;
  const double ratio = zero.real("offload_optimizer.ratio", 0, 1).value_or(1);
  if (has_optimizer) job.optimizer_offload_fraction = ratio;
  if (!is_offloaded("offload_param")) return;
  if (has_optimizer && ratio == 1 && job.base_precision != BasePrecision::nf4) {
    job.parameter_cpu_offload = true;
    job.optimizer_cpu_offload = false;
  } else {
    launch.approximate("offload_param", "parameters on the devices", Bearing::less_memory,
                       MemoryReach{.weights = 1});
  }
}

void read_deepspeed(Config& options, Launch& launch) {
  Config zero = options.below("deepspeed.zero_optimization.");
  const auto level = static_cast<DpSharding>(zero.count("stage", 0, 3).value_or(0));
  launch.job.deepspeed = true;
  launch.strategy.set_sharding(level);
  launch.strategy.overlap.grad_reduce =
      zero.setting("overlap_comm").value_or(level == DpSharding::parameters);
  read_zero_offload(zero, launch);
  const auto weigh = [&](const std::string& key, const char* reason, Bearing bearing) {
    if (options.is_active("deepspeed." + key) && options.peek("deepspeed." + key) != "1")
      launch.unmodelled.push_back({key, reason, bearing});
  };
  for (const char* key :
       {"zero_optimization.zero_hpz_partition_size", "zero_optimization.mics_shard_size"})
    weigh(key, "shards are modelled over all ranks", Bearing::more_memory);
  for (const char* key : {"tensor_parallel.autotp_size", "sequence_parallel_size"})
    weigh(key, "it splits the job in a way that is not modelled", Bearing::memory);
  const std::string optimizer = to_lower(options.peek("deepspeed.optimizer.type"));
  if (!optimizer.empty() && optimizer.find("adam") == std::string::npos) {
    launch.approximate("DeepSpeed's optimizer " + excerpt(optimizer), "AdamW", Bearing::less_memory,
                       MemoryReach{.optimizer = 1});
  }
}

/// The keys of Trainer's fsdp_config and of Accelerate's, without the `fsdp_` that they may have.
Config fsdp_settings(ConfiguredJob& job, ConfigFiles& files) {
  Config all = job.launcher.below("fsdp_config.");
  all.merge(job.launcher.below("fsdp_"));
  const std::string preset = job.config.peek("fsdp");
  if (names_config_file(preset)) all.merge(files.require(preset, "--fsdp").below("fsdp_config."));
  if (job.config.find("fsdp_config") != nullptr)
    all.merge(files.require(job.config.peek("fsdp_config"), job.spelled("fsdp_config")));
  all.merge(job.config.below("fsdp_config."));
  if (preset == "fsdp2") all.add({"activation_checkpointing", {"true"}});
  // Accelerate's file means FSDP1 unless it says otherwise, and Trainer's option FSDP2.
  Config settings;
  if (!job.config.is_active("fsdp")) settings.add({"version", {"1"}});
  settings.merge(all);
  settings.merge(all.below("fsdp_"));
  return settings;
}

void read_fsdp(ConfiguredJob& job, ConfigFiles& files, ExpectedSize cluster, Launch& launch) {
  const int devices = cluster.devices;
  Config fsdp = fsdp_settings(job, files);
  Words kinds = job.config.list("fsdp");
  for (const char* key : {"sharding_strategy", "reshard_after_forward"})
    kinds.push_back(fsdp.word(key).value_or(""));
  const auto is = [&](std::initializer_list<const char*> names) {
    return std::ranges::find_first_of(kinds, names) != kinds.end();
  };
  Strategy& strategy = launch.strategy;
  if (is({"no_shard", "3"})) return;
  strategy.set_sharding(DpSharding::parameters);
  strategy.reshard_after_forward = !is({"shard_grad_op", "hybrid_shard_zero2", "false", "2", "5"});
  const std::string shards =
      launcher_value(job.launcher, "parallelism_config", "parallelism_config_dp_shard_size");
  int64_t size = to_count(shards).value_or(0);
  if (is({"hybrid_shard", "hybrid_shard_zero2", "4", "5"})) size = cluster.devices_per_node;
  if (size > 1 && size < devices) strategy.dp_shard_size = static_cast<int>(size);
  for (const char* kind : {"tp", "cp", "sp"}) {
    const std::string key = fmt::format("parallelism_config_{}_size", kind);
    if (to_count(launcher_value(job.launcher, "parallelism_config", key)) > 1)
      launch.unmodelled.push_back({key, "it splits the job in a way that is not modelled"});
  }
  launch.config.recomputes_in_fsdp = fsdp.is_on("activation_checkpointing");
  if (launch.config.recomputes_in_fsdp) strategy.recompute = Recompute::full;
  if (fsdp.is_on("offload_params") || fsdp.is_on("cpu_offload") || is({"offload"})) {
    launch.job.parameter_cpu_offload = launch.job.base_precision != BasePrecision::nf4;
    if (!launch.job.parameter_cpu_offload) {
      launch.approximate("an offload of nf4 weights", "none", Bearing::less_memory,
                         MemoryReach{1, 1, 1, 0});
    }
  }
  launch.job.grad_reduce_in_bf16 = fsdp.peek("reduce_dtype") != "fp32";
  if (fsdp.peek("version") == "1") {
    launch.approximate("FSDP1", "FSDP2", Bearing::memory,
                       MemoryReach{.weights = 0.5, .gradients = 0.5, .optimizer = 0.5});
  }
  const std::string policy = fsdp.word("auto_wrap_policy").value_or("transformer_based_wrap");
  if (policy != "transformer_based_wrap") {
    launch.approximate("the wrap policy " + excerpt(policy), "one unit for each layer",
                       Bearing::more_memory, std::nullopt);
  }
  if (launch.accumulation_steps > 1 && devices > 1 &&
      !job.config.is_on("accelerator_config.gradient_accumulation_kwargs.sync_each_batch")) {
    launch.unmodelled.push_back(
        {job.spelled("gradient_accumulation_steps"),
         "without sync_each_batch, FSDP keeps whole gradients until the last micro-batch, and they "
         "are treated as sharded",
         Bearing::more_memory, MemoryReach{.gradients = devices - 1.0}});
  }
}

void weigh_replicas(ConfiguredJob& job, int devices, Launch& launch) {
  const bool has_masters =
      job.is_our_script || (job.tool == ConfigTool::factory && !job.config.is_on("pure_bf16"));
  if (!has_masters && launch.job.lora_rank == 0) {
    launch.approximate("a model that is loaded in 16 bits", "fp32 weights, gradients and state",
                       Bearing::less_memory, MemoryReach{0.7, 0.5, 0.5, 0.3});
  }
  if (devices == 1 || job.is_our_script) return;
  if (launch.command.empty() && job.launcher.entries().empty()) {
    launch.unmodelled.push_back({"the launcher",
                                 "this file shards nothing, but an Accelerate config may; check "
                                 "the command that starts it",
                                 Bearing::less_memory});
  } else if (job.tool == ConfigTool::swift && !launch.environment.contains("NPROC_PER_NODE") &&
             job.script.empty()) {
    launch.unmodelled.push_back({"NPROC_PER_NODE",
                                 "without it ms-swift spreads one copy over the devices, and a "
                                 "copy on each is modelled",
                                 Bearing::less_memory});
  }
}

}  // namespace

void gather_deepspeed_config(ConfiguredJob& job, ConfigFiles& files, Launch& launch) {
  Config& options = job.config;
  const auto launchers = [&](const char* key) {
    return launcher_value(job.launcher, "deepspeed_config", key);
  };
  std::string name = options.is_active("deepspeed") ? options.peek("deepspeed") : "";
  const bool is_launchers = name.empty() && launches(job.launcher, "deepspeed");
  if (is_launchers) name = launchers("deepspeed_config_file");
  if (job.tool == ConfigTool::swift && name.starts_with("zero") && name.size() > 4 &&
      (name.size() == 5 || name.substr(5) == "_offload")) {
    const char* device = name.size() > 5 ? "cpu" : "none";
    state_zero(name.substr(4, 1), device, device, options);
    options.add({"deepspeed.zero_optimization.overlap_comm", {"false"}});
  } else if (!name.empty()) {
    const Config overrides = options.below("deepspeed.");
    options.merge(files.require(name, job.spelled("deepspeed")), "deepspeed.");
    options.merge(overrides, "deepspeed.");
    launch.config.sharding_place = shell::show_holes(file_name_of(name));
  } else if (is_launchers) {
    state_zero(launchers("zero_stage").empty() ? "2" : launchers("zero_stage"),
               launchers("offload_optimizer_device"), launchers("offload_param_device"), options);
    options.add({"deepspeed.zero_optimization.overlap_comm", {"false"}});
    launch.config.sharding_place = "Accelerate's config";
  } else if (options.has_prefix("deepspeed.")) {
    launch.config.sharding_place = "DeepSpeed's config";
  }
}

void read_trainer_sharding(ConfiguredJob& job, ConfigFiles& files, ExpectedSize size,
                           Launch& launch) {
  launch.strategy.set_sharding(DpSharding::none);
  launch.strategy.overlap.grad_reduce = true;
  if (job.config.has_prefix("deepspeed.")) {
    read_deepspeed(job.config, launch);
  } else if (job.config.is_active("fsdp") || launches(job.launcher, "fsdp")) {
    read_fsdp(job, files, size, launch);
  } else if (launches(job.launcher, "megatron_lm")) {
    launch.unmodelled.push_back({"MEGATRON_LM", "Accelerate's way to Megatron is not read"});
  } else {
    weigh_replicas(job, size.devices, launch);
  }
  launch.strategy.overlap.param_gather = launch.strategy.sharding() == DpSharding::parameters;
}

}  // namespace meshwright
