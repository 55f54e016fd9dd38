#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/python_source.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/profile.h"

// torchtitan reads no config.json. Its models are Python, and each size of one is a "flavor".

namespace meshwright::torchtitan {

/// The quirk of 0.3, whose recipes are spelled otherwise throughout.
inline constexpr Quirk kModelSpecs = "model specs";

/// How a recipe gets a model.
struct ModelSource {
  std::string package;  ///< Under torchtitan.models.
  std::string flavor;
  bool is_resized = false;  ///< The flavor gives only the shell; the recipe states every size.
  Words gaps;               ///< In which it differs from the model that was asked for.
};

/// The package under torchtitan.models that builds the model's family; empty if none is written.
std::string_view package_of(const Model& model);

/// None if this release cannot build the model at this sequence length.
std::optional<ModelSource> find_model_source(const Model& model, const Job& job,
                                             const Profile& profile);

/// Statements that change `model`, a flavor, to the model's sizes.
std::string resize_statements(const Model& model, const Job& job, std::string_view attention,
                              PythonImports& imports);

}  // namespace meshwright::torchtitan
