#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "meshwright/frameworks/launch_file.h"
#include "meshwright/frameworks/scripts/training_command.h"

namespace meshwright {

/// A launch script, followed as it was meant.
struct ScriptReading {
  shell::Variables variables;
  shell::Trace trace;
  TrainingCommand command;
};

/// Follows a script, as it was saved, and finds the command with the best score, which may be in a
/// here-document. The variables that are `pinned` win over its own. The launch gets what holds for
/// any trainer: the command and its environment, the slips, the size that #SBATCH lines ask for,
/// and the files that could not be read.
ScriptReading read_script(std::string_view text, const shell::Environment& pinned,
                          const LaunchHints& hints, const CommandScore& score, Launch& launch);

/// The files that the script sources or runs, could hold part of the job, and were not read.
/// Nothing if there are none.
std::optional<Problem> unread_files(const ScriptReading& reading);

}  // namespace meshwright
