#pragma once

#include <optional>

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"

namespace meshwright {

/// Gives the launch's layers the blocks that its flags name. The rest of the model, and its MTP
/// layers, must have been read. A hybrid pattern also gives the launch its layout.
void read_block_flags(Flags& flags, Launch& launch);

/// What the blocks change in the job, once that has been read.
void settle_block_flags(Flags& flags, Launch& launch);

}  // namespace meshwright
