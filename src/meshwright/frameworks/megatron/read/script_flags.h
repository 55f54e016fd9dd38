#pragma once

#include <string_view>

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"
#include "meshwright/shell/variables.h"

namespace meshwright {

/// The flags of the training command in a launch script, a pasted command or a bare list of flags.
/// Gives the launch the size that its launcher states, and any doubts about the script.
Flags read_script_flags(std::string_view script, shell::Variables& variables, Launch& launch);

}  // namespace meshwright
