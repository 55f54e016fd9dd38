#pragma once

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"

namespace meshwright {

/// Overwrites what the flags say of the model's experts, and of the layers that have them.
void read_expert_flags(Flags& flags, Launch& launch);

}  // namespace meshwright
