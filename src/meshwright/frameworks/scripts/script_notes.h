#pragma once

#include <string_view>
#include <vector>

#include "meshwright/frameworks/scripts/script_reading.h"

namespace meshwright {

/// Gives the launch its command, environment and size, and says what the script leaves open.
void note_script(const ScriptReading& reading, const LaunchHints& hints, Launch& launch);

/// Those of the trace that bash meets before it has started the training command.
std::vector<shell::Slip> slips_before_launch(const ScriptReading& reading);

/// Whether a file is one of those that set up Python, a toolkit or a login. They belong to the
/// cluster, not to the job, and are never read.
bool sets_up_the_machine(std::string_view path);

}  // namespace meshwright
