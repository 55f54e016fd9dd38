#pragma once

#include <optional>

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"
#include "meshwright/model/model.h"

namespace meshwright {

/// Fills the launch's model and placeholder layers. What the flags leave open comes from `base`,
/// or without one from Megatron's defaults; a size that has neither is noted as missing,
/// and leaves the model incomplete.
void read_model_flags(Flags& flags, const std::optional<Model>& base, Launch& launch);

}  // namespace meshwright
