#pragma once

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"

namespace meshwright {

/// Lists the flags that no reader asked for, and warns of those that would change the answer.
void list_ignored_flags(const Flags& flags, Launch& launch);

}  // namespace meshwright
