#pragma once

#include <string>
#include <vector>

#include "meshwright/model/model.h"
#include "meshwright/model/text_config.h"

namespace meshwright {

/// Model::extras, for a model whose other fields have been read.
std::vector<std::string> read_extras(const TextConfig& config, const Model& model);

}  // namespace meshwright
