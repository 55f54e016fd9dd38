#include "meshwright/frameworks/megatron/read/sharding_flags.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/megatron/sharding.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {
namespace {

constexpr auto kLoraModules = std::to_array<std::pair<std::string_view, LoraTarget>>({
    {"all-linear", LoraTarget::all},
    {"linear_qkv", LoraTarget::qkv},
    {"linear_q_proj", LoraTarget::qkv},
    {"linear_q_down_proj", LoraTarget::qkv},
    {"linear_q_up_proj", LoraTarget::qkv},
    {"linear_kv_down_proj", LoraTarget::qkv},
    {"linear_kv_up_proj", LoraTarget::qkv},
    {"linear_proj", LoraTarget::proj},
    {"linear_fc1", LoraTarget::fc1},
    {"linear_fc2", LoraTarget::fc2},
});

// The defaults of ms-swift.
constexpr int kSwiftLoraRank = 8;
constexpr double kSwiftLoraDropout = 0.05;

void read_fsdp_flags(Flags& flags, Launch& launch) {
  flags.accept("use-megatron-fsdp");
  for (const char* name : {"use-custom-fsdp", "init-model-with-meta-device", "fsdp-double-buffer"})
    flags.accept(name);
  const std::string name =
      flags.word("data-parallel-sharding-strategy").value_or(kShardingStrategies.back());
  const auto level = static_cast<DpSharding>(
      find_name(name, {kShardingStrategies.begin(), kShardingStrategies.end()},
                "--data-parallel-sharding-strategy"));
  Strategy& strategy = launch.strategy;
  if (level == DpSharding::none)
    launch.approximate("Megatron-FSDP with no_shard", "optim", Bearing::more_memory, std::nullopt);
  strategy.set_sharding(std::max(level, DpSharding::optimizer));
  // It turns these on itself.
  if (level >= DpSharding::gradients) strategy.overlap.grad_reduce = true;
  if (level == DpSharding::parameters) strategy.overlap.param_gather = true;

  const std::optional<std::string> gradients = flags.word("megatron-fsdp-main-grads-dtype");
  // The other trainers have neither flag.
  if (launch.dialect == LaunchDialect::swift || launch.dialect == LaunchDialect::early ||
      !flags.is_active("seq-length"))
    return;
  if (flags.word("ckpt-format") != "fsdp_dtensor") {
    launch.problems.push_back(
        {"--use-megatron-fsdp needs --ckpt-format fsdp_dtensor", "add it, or drop the FSDP"});
  }
  const bool is_fp32 = gradients && gradients->ends_with("32");
  if (!is_fp32 && flags.is_active("bf16") && !launch.job.grad_reduce_in_bf16 &&
      !has_quirk(profile_of(launch.job), "no --megatron-fsdp-main-grads-dtype")) {
    launch.warnings.emplace_back(
        "gradients are modelled in fp32, for which Megatron-FSDP needs "
        "--megatron-fsdp-main-grads-dtype fp32; add that or --grad-reduce-in-bf16, as Megatron "
        "Core 0.21 insists");
  }
}

void read_optimizer_offload(Flags& flags, Launch& launch) {
  Job& job = launch.job;
  if (!flags.is_on("optimizer-cpu-offload")) return;
  flags.accept("use-precision-aware-optimizer");
  job.optimizer_cpu_offload = true;
  flags.overwrite("optimizer-offload-fraction", job.optimizer_offload_fraction);
  require_real_in(job.optimizer_offload_fraction, 0, 1, "--optimizer-offload-fraction");
  if (std::exchange(job.optimizer_state_dtype, StateDtype::fp32) != StateDtype::fp32)
    launch.warnings.emplace_back("an offloaded optimizer keeps its moments in fp32");
}

void read_activation_offload(Flags& flags, Launch& launch) {
  const int64_t layers = to_count(flags.peek("cpu-offloading-num-layers")).value_or(0);
  if (layers <= 0) return;
  // The launch's fix then drops the flag, which it could not if the job held it.
  Job asked = launch.job;
  asked.cpu_offloading_num_layers = static_cast<int>(std::min<int64_t>(layers, limits::kLayers));
  add_offload_problems(launch.model, asked, launch.problems);
  if (layers >= launch.model.num_layers() || launch.strategy.pp > 1 ||
      launch.strategy.recompute != Recompute::none || !profile_of(asked).can.offload_activations)
    return;
  flags.accept("cpu-offloading-num-layers");
  launch.job = std::move(asked);
}

void read_lora_targets(const Words& modules, Launch& launch) {
  std::vector<LoraTarget>& targets = launch.job.lora_targets;
  for (const std::string& module : modules) {
    const auto known = std::ranges::find_if(
        kLoraModules, [&](const auto& entry) { return entry.first == module; });
    if (known == kLoraModules.end()) {
      launch.approximate("LoRA on " + excerpt(module), "no adapter there, or all if none is known",
                         Bearing::memory, MemoryReach{.gradients = 1, .optimizer = 1});
    } else if (std::ranges::count(targets, known->second) == 0) {
      targets.push_back(known->second);
    }
  }
  if (std::ranges::count(targets, LoraTarget::all) > 0) targets.clear();
}

void read_lora_flags(Flags& flags, Launch& launch) {
  const std::string tuner =
      flags.word("tuner-type").value_or(flags.word("train-type").value_or("full"));
  const bool is_swifts = tuner.starts_with("lora");
  // MindSpeed-LLM turns LoRA on by naming its modules.
  if (!is_swifts && !flags.is_active("lora-target-modules")) return;
  constexpr int kMindSpeedLoraRank = 16;
  launch.job.lora_rank = flags.count(is_swifts ? "lora-rank" : "lora-r", 1, limits::kDimension)
                             .value_or(is_swifts ? kSwiftLoraRank : kMindSpeedLoraRank);
  read_lora_targets(flags.list(is_swifts ? "target-modules" : "lora-target-modules"), launch);
  flags.accept("lora-alpha");
  if (flags.real("lora-dropout").value_or(is_swifts ? kSwiftLoraDropout : 0) > 0)
    launch.approximate("LoRA's dropout", "none, which keeps no copy of each adapter's input",
                       Bearing::more_memory, MemoryReach{.activations = 0.25});
}

}  // namespace

void read_sharding_flags(Flags& flags, Launch& launch) {
  const Capabilities& can = profile_of(launch.job).can;
  if (launch.job.optimizer == Optimizer::adam) {
    if (flags.is_active("use-megatron-fsdp") &&
        std::ranges::count(can.dp_shardings, DpSharding::parameters) > 0)
      read_fsdp_flags(flags, launch);
    if (can.offload_optimizer && launch.strategy.distributed_optimizer)
      read_optimizer_offload(flags, launch);
  }
  if (can.shard_over_some_replicas && launch.strategy.distributed_optimizer) {
    launch.optimizer_instances =
        flags.count("num-distributed-optimizer-instances", 1, limits::kDevices).value_or(1);
  }
  read_activation_offload(flags, launch);
  read_lora_flags(flags, launch);
}

}  // namespace meshwright
