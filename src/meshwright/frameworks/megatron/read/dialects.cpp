#include "meshwright/frameworks/megatron/read/dialects.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/frameworks/megatron/read/early_dialect.h"
#include "meshwright/frameworks/megatron/read/swift_dialect.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

/// Those of MindSpeed-LLM's layer specs whose layers the model flags describe.
constexpr std::array kPlainSpecs = {"bailing_spec", "deepseek_spec",  "gemma2_spec",
                                    "grok_spec",    "hunyuan_spec",   "minimax_spec",
                                    "plm_spec",     "phi35_moe_spec", "qwen2_moe_spec",
                                    "qwen3_spec",   "qwen3_next_spec"};

bool is_slime(const Flags& flags) {
  return std::ranges::any_of(
      std::array{"actor-num-nodes", "actor-num-gpus-per-node", "rollout-batch-size"},
      [&](const char* name) { return flags.is_active(name); });
}

/// The tokens of a micro-batch, which slime packs into one sequence.
void restate_slime_length(Flags& flags, Launch& launch) {
  const auto tokens = [&](const char* name) {
    return flags.count(name, 1, limits::kSequenceLength);
  };
  int64_t length = 0;
  std::string source = "rollout-max-context-len";
  if (flags.is_on("use-dynamic-batch-size")) {
    source = "max-tokens-per-gpu";
    const std::optional<int> most = tokens("max-tokens-per-gpu");
    if (!most) flags.note_missing(source);
    length = int64_t{most.value_or(1)} *
             flags.count("context-parallel-size", 1, limits::kDevices).value_or(1);
    flags.restate("micro-batch-size", "1");
  } else if (const std::optional<int> context = tokens("rollout-max-context-len")) {
    length = *context;
  } else if (const std::optional<int> response = tokens("rollout-max-response-len")) {
    source = "rollout-max-response-len";
    length = *response + tokens("rollout-max-prompt-len").value_or(0);
  }
  launch.length_is_a_cap = true;
  if (length == 0) return flags.add_default("seq-length", "4096");
  flags.restate("seq-length", std::to_string(length));
  flags.restate("max-position-embeddings", std::to_string(length));
  launch.spellings["seq-length"] = "--" + source;
}

/// From slime/backends/megatron_utils/arguments.py and slime/utils/arguments.py.
void apply_slime_defaults(Flags& flags, Launch& launch) {
  flags.restate("use-distributed-optimizer", "true");
  flags.restate("bf16", flags.is_active("fp16") ? "false" : "true");
  flags.add_default("micro-batch-size", "1");
  flags.add_default("mtp-num-layers", "0");
  if (flags.peek("moe-token-dispatcher-type") == "allgather")
    flags.restate("moe-token-dispatcher-type", "alltoall");
  // Its plug-ins for sparse attention gather the keys themselves.
  if (flags.is_active("allgather-cp")) flags.add_default("cp-comm-type", "all_gather");
  restate_slime_length(flags, launch);
  const auto size = [&](const char* name) { return flags.count(name, 1, limits::kGlobalBatch); };
  if (const std::optional<int> steps = size("num-steps-per-rollout")) {
    const int64_t samples =
        int64_t{size("rollout-batch-size").value_or(1)} * size("n-samples-per-prompt").value_or(1);
    flags.add_default("global-batch-size", std::to_string(samples / *steps));
  }
  launch.assumptions.emplace_back(
      "The command is slime's, so its defaults are applied. Only the actor's training step is "
      "judged, with the rollout engines off its devices or asleep.");
}

void restate_mindspeed_flags(Flags& flags, Launch& launch) {
  const std::string spec = flags.peek("spec");
  if (std::ranges::any_of(kPlainSpecs, [&](const char* name) {
        return spec.find(fmt::format("models.spec.{} ", name)) != std::string::npos;
      })) {
    flags.accept("spec");
  }
  const bool varies = flags.is_on("variable-seq-lengths");
  launch.length_is_a_cap = flags.is_on("no-pad-to-seq-lengths") || varies;
  if (launch.length_is_a_cap) launch.spellings.try_emplace("seq-length", "--seq-length");
  const std::string stage = flags.word("stage").value_or("sft");
  if (stage != "sft") {
    launch.unmodelled.push_back({"--stage",
                                 fmt::format("the {} trainer is treated as plain "
                                             "fine-tuning, without its other models",
                                             excerpt(stage)),
                                 Bearing::more_memory});
  }
}

/// Megatron Bridge's recipes are Python, which is not read. Those of such models choose a2a.
void settle_recipes_cp(const Flags& flags, Launch& launch) {
  if (launch.config.tool != ConfigTool::bridge || !launch.model.attention_sinks ||
      launch.strategy.cp == 1 || flags.is_active("cp-comm-type"))
    return;
  launch.strategy.cp_comm_type = CpCommType::a2a;
  launch.assumptions.emplace_back(
      "The recipe is taken to set cp_comm_type to a2a, which attention sinks need.");
}

void weigh_entry_point(const Flags& flags, Launch& launch) {
  const std::string entry = entry_point(launch);
  const auto is_for = [&](std::initializer_list<std::string_view> kinds) {
    return std::ranges::any_of(
        kinds, [&](std::string_view kind) { return entry.find(kind) != std::string::npos; });
  };
  const bool has_pattern =
      flags.is_active("hybrid-layer-pattern") || flags.is_active("hybrid-override-pattern");
  if (is_for({"_t5", "_retro", "_ict", "_vision"}) ||
      (is_for({"_mamba", "_hybrid"}) && !has_pattern)) {
    launch.unmodelled.push_back(
        {entry, "it builds another model than the decoder that is modelled"});
  } else if (is_for({"_bert"})) {
    launch.unmodelled.push_back({entry, "its encoder is treated as a decoder of the same sizes",
                                 Bearing::memory, MemoryReach{.activations = 0.25}});
  } else if (is_for({"_vlm"}) ||
             (flags.was_read("decoder-seq-length") && flags.is_active("decoder-seq-length"))) {
    launch.unmodelled.push_back({"the vision encoder",
                                 "only the language model is counted, so the job will need more "
                                 "time and memory",
                                 Bearing::more_memory, MemoryReach{0.5, 0.5, 0.5, 1}});
  }
}

}  // namespace

std::string entry_point(const Launch& launch) {
  for (const std::string& word : launch.command) {
    std::string name(file_name_of(word));
    if (name.ends_with(".py") && (name.starts_with("pretrain_") || name.starts_with("posttrain_")))
      return name;
  }
  return "";
}

void apply_dialect(Flags& flags, Launch& launch) {
  if (runs_swift(launch.command)) {
    launch.dialect = LaunchDialect::swift;
  } else if (is_slime(flags)) {
    launch.dialect = LaunchDialect::slime;
  } else if (launch.dialect == LaunchDialect::megatron && has_early_flags(flags, launch)) {
    launch.dialect = LaunchDialect::early;
  }
  if (launch.job.framework == Framework::mindspeed) restate_mindspeed_flags(flags, launch);
  if (launch.dialect == LaunchDialect::swift) apply_swift_defaults(flags, launch);
  if (launch.dialect == LaunchDialect::slime) apply_slime_defaults(flags, launch);
  if (launch.dialect == LaunchDialect::early) restate_early_flags(flags, launch);
}

void weigh_trainer(Flags& flags, Launch& launch) {
  if (launch.dialect == LaunchDialect::swift) weigh_swift_task(flags, launch);
  if (launch.dialect == LaunchDialect::early) weigh_early_trainer(flags, launch);
  settle_recipes_cp(flags, launch);
  weigh_entry_point(flags, launch);
}

}  // namespace meshwright
