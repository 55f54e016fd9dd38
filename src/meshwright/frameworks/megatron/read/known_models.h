#pragma once

#include <optional>
#include <string>
#include <vector>

#include "meshwright/model/model.h"
#include "meshwright/parallel/profile.h"

namespace meshwright {

/// The built-in model that has exactly this one's flags. It has a name, and the details for which
/// Megatron has no flag.
std::optional<Model> recognise_model(const Model& model, const Profile& profile);

/// The built-in models that have its depth, its widths and its heads, whatever their vocabulary.
std::vector<std::string> models_of_the_same_shape(const Model& model);

}  // namespace meshwright
