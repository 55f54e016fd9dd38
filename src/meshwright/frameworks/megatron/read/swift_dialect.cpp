#include "meshwright/frameworks/megatron/read/swift_dialect.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"

namespace meshwright {
namespace {

/// Where they are not Megatron's.
constexpr auto kSwiftDefaults = std::to_array<std::pair<const char*, const char*>>({
    {"micro-batch-size", "1"},
    {"global-batch-size", "16"},
    {"recompute-granularity", "selective"},
    {"use-distributed-optimizer", "true"},
    {"expert-tensor-parallel-size", "1"},
    {"moe-token-dispatcher-type", "alltoall"},
    {"moe-grouped-gemm", "true"},
    {"mtp-num-layers", "0"},
    {"cross-entropy-loss-fusion", "true"},
    {"no-rope-fusion", "true"},
    // Its bridge turns this off for the models that need it.
    {"no-bias-dropout-fusion", "true"},
});

void weigh_other_models(Flags& flags, Launch& launch) {
  const std::string type = flags.word("rlhf-type").value_or("");
  if (type.empty()) return;
  const std::string name = flags.spelling("rlhf-type") + " " + type;
  // LoRA's reference is the same weights without their adapters.
  const bool has_reference = launch.job.lora_rank == 0 && type != "rm" && type != "gkd";
  const bool has_pairs = type == "dpo" || type == "rm";
  if (has_reference || has_pairs) {
    Words extras;
    if (has_reference) extras.emplace_back("a frozen reference model");
    if (has_pairs) extras.emplace_back("the second sequence of each pair");
    launch.unmodelled.push_back(
        {name, fmt::format("it is treated as fine-tuning, without {}", join(extras, " or ")),
         Bearing::more_memory,
         MemoryReach{.weights = has_reference ? 1.0 : 0, .activations = has_pairs ? 1.0 : 0}});
  }
  if (flags.word("teacher-model") && flags.peek("teacher-model") != flags.peek("model")) {
    launch.unmodelled.push_back({flags.spelling("teacher-model"),
                                 "the teacher's weights and passes are not counted",
                                 Bearing::more_memory});
  }
  if (type != "grpo" && type != "gkd") return;
  launch.assumptions.emplace_back("Only the training step is judged, and not the rollout.");
  if (flags.word("vllm-mode") == "colocate" && !flags.is_active("sleep-level")) {
    launch.unmodelled.push_back({flags.spelling("vllm-mode"),
                                 "without --sleep_level, vLLM keeps its memory during training",
                                 Bearing::more_memory});
  }
}

}  // namespace

bool runs_swift(const Words& command) {
  return std::ranges::adjacent_find(command, [](const auto& program, const auto& task) {
           return (program == "megatron" || program.ends_with("/megatron")) &&
                  (task == "pt" || task == "sft" || task == "rlhf");
         }) != command.end();
}

void apply_swift_defaults(Flags& flags, Launch& launch) {
  if (launch.job.framework == Framework::mindspeed && launch.job.framework_version.empty())
    launch.job.framework_version = "swift";
  if (flags.peek("optimizer") == "muon") flags.restate("use-distributed-optimizer", "false");
  for (const auto& [name, value] : kSwiftDefaults) flags.add_default(name, value);
  if (flags.word("torch-dtype") == "float16") flags.add_default("fp16", "true");
  if (!flags.is_active("fp16")) flags.add_default("bf16", "true");
  if (flags.is_active("optimizer-cpu-offload"))
    flags.add_default("use-precision-aware-optimizer", "true");
  if (flags.is_active("moe-enable-deepep")) flags.restate("moe-token-dispatcher-type", "flex");
  const std::string backend = flags.peek("attention-backend");
  if (backend != "unfused" && backend != "local") flags.add_default("use-flash-attn", "true");
  if (flags.is_active("adapters") || flags.is_active("mcore-adapter"))
    flags.add_default("tuner-type", "lora");
  launch.length_is_a_cap = !flags.is_on("packing");
  launch.spellings.try_emplace("seq-length", "--max_length");
  if (const auto packed = flags.count("packing-length", 1, limits::kSequenceLength)) {
    flags.restate("seq-length", std::to_string(*packed));
    launch.spellings["seq-length"] = flags.spelling("packing-length");
  }
  launch.assumptions.emplace_back("The command is ms-swift's, so its defaults are applied.");
}

void weigh_swift_task(Flags& flags, Launch& launch) {
  weigh_other_models(flags, launch);
  const std::string task = flags.word("task-type").value_or("causal_lm");
  if (task == "seq_cls" || task == "embedding" || flags.peek("rlhf-type") == "rm") {
    launch.unmodelled.push_back(
        {flags.spelling(task == "causal_lm" ? "rlhf-type" : "task-type"),
         "it is modelled with logits over the vocabulary, which it does not have",
         Bearing::less_memory, MemoryReach{.activations = 1}});
  }
  if (launch.model.multimodal && !flags.is_on("language-model-only")) {
    // A vision encoder is rarely over a tenth of a model, and the first stage holds all of it.
    const double trained = flags.setting("freeze-vit").value_or(true) ? 0 : 0.25;
    launch.unmodelled.push_back({"the vision encoder",
                                 "only the language model is counted, so the job will need more "
                                 "time and memory",
                                 Bearing::more_memory,
                                 MemoryReach{0.1, trained, trained, trained}});
  }
}

}  // namespace meshwright
