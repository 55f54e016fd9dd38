#pragma once

#include <optional>
#include <string_view>

#include "meshwright/frameworks/configs/config_files.h"

namespace meshwright {

/// A job that is stated in keys, and not in Megatron's flags.
struct ConfiguredJob {
  ConfigTool tool = ConfigTool::none;
  Config config;    ///< Its file, with its command's overrides.
  Config launcher;  ///< The options of torchrun, deepspeed or accelerate, with the last one's file.
  Words unresolved;                 ///< Words of its command that may stand for more keys.
  std::set<std::string> user_keys;  ///< Those that --set gave.
  std::string script;               ///< The Python file that the command runs, if any.
  bool is_on_megatron = true;
  bool takes_options = false;  ///< It is changed by `--key value`, and not by `key=value`.
  bool is_our_script = false;  ///< The one that `plan` writes.

  std::string spelled(const std::string& key) const { return takes_options ? "--" + key : key; }
};

/// Whether the text opens as YAML or JSON does, and as no script would.
bool looks_like_config(std::string_view text, std::string_view source);
/// Nothing if the keys are those of no trainer.
std::optional<ConfiguredJob> job_of_document(Config document);

/// The CommandScore of the tools that take keys. It is above that of any stray flags.
int score_configured_command(const Words& words);
/// Nothing if `launch.command` is of no such tool.
std::optional<ConfiguredJob> job_of_command(const Launch& launch, ConfigFiles& files);

/// From the options of torchrun, deepspeed or accelerate, or the variables that stand for them.
void read_launcher_size(const ConfiguredJob& job, Launch& launch);

/// Records the words that could not be resolved, and the sizes that are written like `8k`. The job
/// must be read by now.
void judge_writing(const ConfiguredJob& job, Launch& launch);

/// Whether the user's `--set NAME=VALUE` is for a key of the job, and not for a flag of Megatron.
bool takes_as_key(const ConfiguredJob& job, const std::string& name);
std::string key_of_setting(const ConfiguredJob& job, std::string name);

}  // namespace meshwright
