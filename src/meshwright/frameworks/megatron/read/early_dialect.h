#pragma once

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"

// Megatron-LM before Megatron Core, and its fork Megatron-DeepSpeed.

namespace meshwright {

/// Never where the user has named a release, which then judges the flags.
bool has_early_flags(const Flags& flags, const Launch& launch);
void restate_early_flags(Flags& flags, Launch& launch);
/// Records where DeepSpeed differs from the Megatron that it is treated as.
void weigh_early_trainer(Flags& flags, Launch& launch);

}  // namespace meshwright
