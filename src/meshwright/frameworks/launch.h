#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/error.h"
#include "meshwright/parallel/setting.h"
#include "meshwright/parallel/stage_sizes.h"

namespace meshwright {

/// The first out-of-memory error of a log.
struct LoggedOutOfMemory {
  int line = 0;
  std::string text;                     ///< The start of the error, fit to be printed.
  std::optional<double> requested_gib;  ///< The allocation that failed.
  std::optional<double> allocated_gib;  ///< What PyTorch held by then.
  std::optional<double> capacity_gib;
  std::optional<double> free_gib;
};

/// What a log reports of its own run.
struct LoggedFigures {
  std::optional<double> step_seconds;     ///< See logged_step().
  std::optional<double> peak_memory_gib;  ///< The most that any rank reports as allocated.
  std::optional<LoggedOutOfMemory> out_of_memory;
  std::string step_remark;  ///< Which iterations were left out, or why there is no step time.
};

/// A mistake of writing at which the shell or the trainer's parser stops, or loses part of the
/// job. The launch holds the job that was meant.
struct Slip {
  int line = 0;  ///< From 1; 0 if it is not known.
  std::string message;
  std::string fix;
  std::string file;  ///< Empty for the file that is checked.
};

/// How something that is not modelled may bear on a verdict.
enum class Bearing {
  less_memory,  ///< A job that fits still does.
  more_memory,  ///< A job that does not fit still does not.
  memory,       ///< Either way, but the rules on sizes hold.
  everything,   ///< Even a refusal may be wrong.
  none,         ///< It changes the time at most.
};

/// The most by which a rank's memory may differ, as shares of what is predicted for each part.
struct MemoryReach {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;  ///< With the logits.
};

struct Unmodelled {
  std::string name;    ///< A flag, a variable or a file, as the user wrote it.
  std::string reason;  ///< A clause that follows the name and a colon.
  Bearing bearing = Bearing::everything;
  std::optional<MemoryReach> reach;  ///< Absent if it has no bound.
  /// What the user must find out. check() fills it where the verdict depends on the answer.
  std::string question;
};

/// Whose options a launch is written in. Its fixes are in the same.
enum class LaunchDialect {
  megatron,  ///< With the additions of MindSpeed-LLM and of forks.
  swift,     ///< ms-swift's `megatron sft`.
  slime,
  keys,     ///< Megatron's names as the keys of YAML or of dotted overrides.
  trainer,  ///< The arguments of a `transformers` job.
  early,    ///< Megatron-LM before Megatron Core, and Megatron-DeepSpeed.
};
constexpr auto names_of(LaunchDialect /*tag*/) {
  return std::array{"megatron", "ms-swift", "slime", "keys", "trainer", "early"};
}

/// Whose keys state a job. `flags` are Megatron's own in YAML, and `keys` its names in any tool's.
enum class ConfigTool { none, flags, keys, primus, verl, bridge, swift, factory, trainer };

/// What the edits to such a job depend on.
struct ConfigOrigin {
  ConfigTool tool = ConfigTool::none;
  bool takes_options = false;  ///< It is changed by `--key value`, and not by `key=value`.
  std::string sharding_place;  ///< The config that states the ZeRO stage, if no option does.
  bool recomputes_in_fsdp = false;
};

// For a launch that leaves its vocabulary to a tokenizer. Llama 2 has the least, and Gemma the
// most.
inline constexpr int kLeastUsualVocabulary = 32000;
inline constexpr int kUsualVocabulary = 131072;
inline constexpr int kMostUsualVocabulary = 262144;

/// By a flag's name without its leading dashes: its values, joined by spaces.
using FlagValues = std::map<std::string, std::string>;

/// A job as a launch script or a log states it, which Megatron may refuse.
struct Launch {
  Model model;
  Job job;            ///< A global batch of 0 is Megatron's default: one micro-batch a replica.
  Strategy strategy;  ///< But for dp, vpp and the layout, which follow from the cluster and these:
  std::optional<std::string> layout;
  StageSizes stage_sizes;
  /// Ascending ids of layers that count in the stage sizes but do nothing. `model` is without them.
  std::vector<int> placeholder_layers;

  FlagValues flags;               ///< All that are in force, with their values in lower case.
  std::optional<int> world_size;  ///< Where the launcher's flags or the log state it.
  bool is_log = false;
  LoggedFigures measured;

  std::vector<Problem> problems;  ///< Those that the flags alone show.
  std::vector<std::string> warnings;
  std::vector<std::string> assumptions;
  std::vector<std::string> ignored_flags;
  std::vector<std::string> unset_variables;  ///< Of those that a job may need.

  int optimizer_instances = 1;  ///< The shard size follows from it, once DP is known.

  LaunchDialect dialect = LaunchDialect::megatron;
  std::vector<std::string> command;  ///< Every word of the training command, the launcher's too.
  /// What the training command is known to find in its environment.
  std::map<std::string, std::string> environment;
  /// By a flag's name: the key that the launch writes for it, where that is no plain flag.
  std::map<std::string, std::string> spellings;
  // Where a scheduler's lines or the launcher state them:
  std::optional<int> nodes;
  std::optional<int> devices_per_node;
  std::vector<Slip> slips;
  std::vector<Unmodelled> unmodelled;
  bool length_is_a_cap = false;        ///< Samples are not packed, and may be shorter.
  bool vocabulary_is_assumed = false;  ///< Nothing states it, so `model` has a usual one.
  /// Where a lost backslash leaves a whole job for bash to start, that one is the launch, and this
  /// is the one that was meant.
  std::shared_ptr<const Launch> meant;
  std::set<std::string> implied_flags;  ///< Those of `flags` that the trainer sets unasked.
  bool shrinks_batch = false;           ///< The global batch is rounded down to what DP divides.
  bool is_changed_by_user = false;      ///< So a log's figures are those of another job.
  bool is_fragment = false;    ///< The file only defines lists of flags, for a command elsewhere.
  int accumulation_steps = 1;  ///< Micro-batches a replica, where the global batch is 0.
  ConfigOrigin config;

  /// Warns that something is treated as something else, which changes only the time.
  void approximate(std::string_view given, std::string_view treated_as);
  /// The same where it changes the memory, and so may change the verdict.
  void approximate(std::string given, std::string_view treated_as, Bearing bearing,
                   std::optional<MemoryReach> reach);
};

}  // namespace meshwright
