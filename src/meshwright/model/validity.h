#pragma once

#include <string_view>

#include "meshwright/model/model.h"

namespace meshwright {

/// Throws an Error that names `source` unless the sizes are in range and agree with each other.
void require_valid(const Model& model, std::string_view source);

}  // namespace meshwright
