#include "meshwright/frameworks/megatron/read/ignored_flags.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/flag_names.h"
#include "meshwright/frameworks/megatron/read/known_flags.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/shell/variables.h"

namespace meshwright {
namespace {

/// What Megatron takes without a word, and then does not use.
struct IdleFlags {
  std::string_view without;
  std::string_view flags;
};

constexpr auto kIdleFlags = std::to_array<IdleFlags>({
    {"--group-query-attention", "num-query-groups"},
    {"--recompute-granularity full", "recompute-method recompute-num-layers"},
    {"--recompute-granularity selective", "recompute-modules"},
    {"--num-experts", "moe-ffn-hidden-size"},
    {"--multi-latent-attention", "kv-lora-rank"},
});

// What the words of an unknown flag's name, or a variable's, tell of it. The first list wins.
constexpr std::string_view kBookkeepingWords =
    "ckpt data dataloader dataset debug dir eval exit file init load log logger logging logs lr "
    "mlflow name output path paths port profile profiler profiling prompt save seed swanlab "
    "tensorboard timeout tokenizer valid validation wandb warmup";
constexpr std::string_view kWeightyWords =
    "activation activations adapter attention attn batch block blocks checkpointing chunk conv cp "
    "cpu deepep dim dp dtype embedding encoder ep expert experts ffn fp4 fp8 freeze frozen fsdp "
    "gemm head heads hidden hybrid int4 int8 kv layer layers length linear lora mamba mem memory "
    "mla mlp model moe mtp offload offloading optim optimizer parallel peft pipeline pp precision "
    "qlora quant quantization rank recompute schedule seq sequence shard sharded sharding sparse "
    "ssm stage swap tensor tp vision vit vocab vpp zero";

bool has_word_of(std::string_view words, std::string_view name) {
  const std::string dashed = dashed_name(name);
  return std::ranges::any_of(split(dashed, '-'),
                             [&](std::string_view word) { return is_listed(words, word); });
}

bool is_neutral(const KnownFlag& known, const std::string& value) {
  // A log shows `torch.float32` for fp32.
  const bool is_same_type = (known.neutral == "fp32" && value.ends_with("float32")) ||
                            (known.neutral == "bf16" && value.ends_with("bfloat16"));
  return to_real(value) == 0.0 || is_same_type ||
         (!known.neutral.empty() && value == known.neutral);
}

class FlagWeigher {
 public:
  FlagWeigher(const Flags& flags, Launch& launch) : flags_(flags), launch_(launch) {}

  void run() {
    for (const std::string& spelling : flags_.unread()) {
      const std::string name = megatron_flag_name(spelling).name;
      // One with a hole in its name is among the stray holes.
      if (!flags_.is_active(name)) continue;
      const KnownFlag* known = find_flag(launch_, dashed_name(spelling));
      if (known == nullptr) known = find_flag(launch_, name);
      if (known != nullptr) {
        weigh(*known, name);
      } else if (!launch_.is_log && ++unknown_ <= kMostUnknownFlags) {
        weigh_unknown(name);
      }
    }
    if (unknown_ > kMostUnknownFlags) {
      launch_.unmodelled.push_back(
          {fmt::format("{} more flags", unknown_ - kMostUnknownFlags), "none of them is known"});
    }
    if (!foreign_.empty() && launch_.dialect == LaunchDialect::megatron && !launch_.is_log) {
      launch_.assumptions.push_back(
          fmt::format("{} has no {}, so the trainer is taken to be a fork or another release.",
                      profile_of(launch_.job).title, join(foreign_, ", ")));
    }
  }

 private:
  static constexpr int kMostUnknownFlags = 100;

  void weigh(const KnownFlag& known, const std::string& name) {
    const bool is_own =
        known.owner == FlagOwner::megatron ||
        (known.owner == FlagOwner::mindspeed && launch_.job.framework == Framework::mindspeed);
    if (!is_own) foreign_.push_back(flags_.spelling(name));
    if (is_neutral(known, flags_.peek(name))) return;
    if (auto consequence = known.consequence(flags_.spelling(name)))
      launch_.unmodelled.push_back(std::move(*consequence));
  }

  /// It may be a fork's, so only its name tells whether it matters.
  void weigh_unknown(const std::string& name) {
    const std::string spelling = flags_.spelling(name);
    const std::string meant = flag_one_slip_from(launch_, name);
    const bool is_weighty = sounds_weighty(name);
    if (!meant.empty() && spelling.starts_with("--")) {
      launch_.slips.push_back(flags_.slip_at(name, fmt::format("the parser has no {}", spelling),
                                             fmt::format("did you mean --{}?", meant)));
    } else if (is_weighty && (spelling.starts_with("--") || launch_.spellings.contains(name))) {
      launch_.unmodelled.push_back({spelling, "not known, and by the name may change the job"});
    } else if (spelling.starts_with("--") && launch_.dialect != LaunchDialect::swift &&
               has_word_of(kBookkeepingWords, name)) {
      foreign_.push_back(spelling);
    } else if (spelling.starts_with("--")) {
      launch_.unmodelled.push_back(
          {spelling, "not known; the parser stops at a flag that your trainer does not add",
           Bearing::none});
    }
  }

  const Flags& flags_;
  Launch& launch_;
  Words foreign_;
  int unknown_ = 0;
};

void warn_of_idle_flags(const Flags& flags, Words& warnings) {
  for (const IdleFlags& group : kIdleFlags) {
    Words given;
    for (const std::string_view entry : split_words(group.flags)) {
      const std::string name(entry);
      if (flags.is_active(name) && !flags.was_read(name)) given.push_back(name);
    }
    if (given.empty()) continue;
    warnings.push_back(fmt::format("--{} {} nothing without {}", join(given, " and --"),
                                   given.size() == 1 ? "does" : "do", group.without));
  }
  for (const char* name : {"pipeline-model-parallel-layout", "moe-layer-freq"}) {
    if (!flags.has_stray_quotes(name)) continue;
    warnings.push_back(fmt::format(
        "the value of --{} is read without its inner quotes; Megatron refuses them, unless a "
        "launcher strips them first",
        name));
  }
}

void weigh_stray_holes(const Flags& flags, Launch& launch) {
  for (const std::string& hole : flags.stray_holes()) {
    const std::string variable = shell::first_hole(hole).value_or("");
    // A hook for more flags, which the script leaves unset, is empty unless the caller fills it.
    const bool is_hook = shell::is_blank(hole) && has_word_of("additional extra", variable);
    const bool is_bookkeeping = has_word_of(kBookkeepingWords, variable);
    launch.unmodelled.push_back(
        {shell::show_holes(hole),
         fmt::format("it cannot be resolved, so any flags in it are left out; {}",
                     variable.empty() ? "write them into the script"
                                      : "give --set " + setting_for(hole, "")),
         is_hook || is_bookkeeping ? Bearing::none : Bearing::everything, std::nullopt,
         fmt::format("What does {} hold?", shell::show_holes(hole))});
  }
}

}  // namespace

bool sounds_weighty(std::string_view name) {
  return !has_word_of(kBookkeepingWords, name) && has_word_of(kWeightyWords, name);
}

void list_ignored_flags(const Flags& flags, Launch& launch) {
  launch.ignored_flags = flags.unread();
  FlagWeigher(flags, launch).run();
  // A log lists every argument, and has no holes.
  if (launch.is_log) return;
  warn_of_idle_flags(flags, launch.warnings);
  weigh_stray_holes(flags, launch);
}

}  // namespace meshwright
