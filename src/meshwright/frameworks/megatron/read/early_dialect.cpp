#include "meshwright/frameworks/megatron/read/early_dialect.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/megatron/sharding.h"
#include "meshwright/frameworks/profiles.h"

namespace meshwright {
namespace {

void restate_early_recompute(Flags& flags) {
  const std::optional<std::string> method = flags.word("activations-checkpoint-method");
  if (!flags.is_on("checkpoint-activations") && !method) return;
  flags.restate("recompute-granularity", "full");
  flags.restate("recompute-method", method.value_or("uniform"));
  flags.restate("recompute-num-layers",
                flags.word("activations-checkpoint-num-layers")
                    .value_or(flags.word("checkpoint-num-layers").value_or("1")));
}

void restate_deepspeed_experts(Flags& flags, Launch& launch) {
  const Words counts = flags.list("num-experts");
  if (counts.empty() || counts == Words{"1"}) return flags.restate("num-experts", "0");
  if (counts.size() > 1) {
    launch.unmodelled.push_back(
        {"--num-experts", "every layer is modelled with the first count", Bearing::memory});
  }
  flags.restate("moe-router-topk", flags.word("topk").value_or("1"));
  flags.restate("expert-model-parallel-size", flags.word("moe-expert-parallel-size").value_or("1"));
  if (!flags.is_on("enable-expert-tensor-parallelism"))
    flags.restate("expert-tensor-parallel-size", "1");
  // It counts layers from 1.
  const int interval = flags.count("expert-interval", 1, limits::kLayers).value_or(2);
  Words marks;
  for (int layer = 1; layer <= flags.count("num-layers", 1, limits::kLayers); ++layer)
    marks.emplace_back(layer % interval == 0 ? "1" : "0");
  if (!marks.empty()) flags.restate("moe-layer-freq", fmt::format("[{}]", join(marks, ",")));
}

void restate_deepspeed_flags(Flags& flags, Launch& launch) {
  // The stage is in the configuration file too, and a script that works has the two alike.
  const std::optional<int> stage = flags.count("zero-stage", 0, 3);
  if (!stage) {
    launch.unmodelled.push_back({"--deepspeed",
                                 "without --zero-stage it is treated as ZeRO 0, whatever its "
                                 "configuration file says",
                                 Bearing::less_memory});
  }
  // Its bf16 optimizer is sharded at any stage.
  if (stage >= 1 || flags.is_active("bf16")) flags.restate("use-distributed-optimizer", "true");
  if (stage >= 2) {
    flags.restate("use-megatron-fsdp", "true");
    flags.restate("data-parallel-sharding-strategy", kShardingStrategies.at(stage.value_or(0)));
    flags.restate("ckpt-format", "fsdp_dtensor");
  }
  if (flags.count("ds-sequence-parallel-size", 1, limits::kDevices) > 1) {
    flags.restate("context-parallel-size", flags.peek("ds-sequence-parallel-size"));
    flags.restate("cp-comm-type", "a2a");
  }
  if (flags.text("pp-partition-method").value_or("").find("embedding") != std::string::npos) {
    flags.restate("account-for-embedding-in-pipeline-split", "true");
    flags.restate("account-for-loss-in-pipeline-split", "true");
  }
  restate_deepspeed_experts(flags, launch);
}

}  // namespace

bool has_early_flags(const Flags& flags, const Launch& launch) {
  return launch.job.framework == Framework::megatron && launch.job.framework_version.empty() &&
         std::ranges::any_of(
             std::array{"checkpoint-activations", "activations-checkpoint-method", "deepspeed"},
             [&](const char* name) { return flags.is_active(name); });
}

void restate_early_flags(Flags& flags, Launch& launch) {
  restate_early_recompute(flags);
  for (const char* name : {"use-flash-attn-v1", "use-flash-attn-v2", "use-flash-attn-triton"}) {
    if (flags.is_on(name)) flags.restate("use-flash-attn", "true");
  }
  if (const std::optional<std::string> heads = flags.word("num-key-value-heads")) {
    flags.restate("group-query-attention", "true");
    flags.restate("num-query-groups", *heads);
  }
  flags.add_default("transformer-impl", "local");
  flags.add_default("no-moe-grouped-gemm", "true");
  if (flags.is_on("deepspeed")) restate_deepspeed_flags(flags, launch);
}

void weigh_early_trainer(Flags& flags, Launch& launch) {
  const std::string& title = profile_of(launch.job).title;
  if (!flags.is_active("deepspeed")) {
    launch.unmodelled.push_back(
        {flags.is_active("checkpoint-activations") ? "--checkpoint-activations"
                                                   : "--activations-checkpoint-method",
         fmt::format("it is treated as full recompute, on a release that still has it; {} stops at "
                     "it, and takes --recompute-granularity full --recompute-method uniform "
                     "--recompute-num-layers 1 in its place",
                     title),
         Bearing::none});
    return;
  }
  launch.unmodelled.push_back({"--deepspeed",
                               fmt::format("ZeRO and its pipeline are treated as their "
                                           "counterparts in {}, which is faster and keeps "
                                           "other buffers",
                                           title),
                               Bearing::memory, MemoryReach{.gradients = 0.5, .activations = 0.1}});
  if (launch.model.experts && launch.strategy.tp > 1) {
    launch.unmodelled.push_back(
        {"--num-experts", "DeepSpeed's experts beside TP follow rules that are not modelled"});
  }
}

}  // namespace meshwright
