#pragma once

#include <optional>

#include "meshwright/model/model.h"
#include "meshwright/model/text_config.h"

namespace meshwright {

/// The rotary settings of the layers that attend to the whole sequence, if the config has any.
std::optional<JsonField> rotary_section(const TextConfig& config);

Rotary read_rotary(const TextConfig& config, int max_positions);

}  // namespace meshwright
