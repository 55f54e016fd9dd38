#pragma once

#include <span>
#include <string>

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"
#include "meshwright/frameworks/scripts/script_reading.h"

namespace meshwright {

/// The CommandScore of Megatron's trainers.
int count_main_flags(const Words& words);

/// The flags of `launch.command`, which is of a launch script, a pasted command or a bare list of
/// flags; or else those that the script's variables hold. Gives the launch the size that its
/// launcher states.
Flags read_script_flags(const ScriptReading& reading, Launch& launch);

}  // namespace meshwright
