#pragma once

#include <array>

#include "meshwright/cluster/number_format.h"
#include "meshwright/model/blocks/weights.h"
#include "meshwright/parallel/job.h"

namespace meshwright {

/// The number format of each role that tensors play.
struct PrecisionRecipe {
  NumberFormat attention_gemms;
  NumberFormat mlp_gemms;
  NumberFormat weights = NumberFormat::bf16;  ///< Also that of all other GEMMs.
  NumberFormat gather = NumberFormat::bf16;   ///< In which updated weights travel.
  NumberFormat gradients = NumberFormat::fp32;
  NumberFormat state = NumberFormat::fp32;  ///< The optimizer's moments.

  constexpr NumberFormat gemms(GemmRole role) const {
    if (role == GemmRole::plain) return weights;
    return role == GemmRole::attention ? attention_gemms : mlp_gemms;
  }
};

/// In the order of Precision.
inline constexpr auto kPrecisionRecipes = [] {
  using enum NumberFormat;
  return std::to_array<PrecisionRecipe>({
      {.attention_gemms = bf16, .mlp_gemms = bf16},
      {.attention_gemms = fp16,
       .mlp_gemms = fp16,
       .weights = fp16,
       .gather = fp16,
       .gradients = fp16},
      {.attention_gemms = fp8, .mlp_gemms = fp8},
      {.attention_gemms = bf16, .mlp_gemms = fp8},
  });
}();
static_assert(kPrecisionRecipes.size() == names_of(Precision{}).size());

constexpr const PrecisionRecipe& recipe_of(Precision precision) {
  return kPrecisionRecipes[static_cast<size_t>(precision)];
}

}  // namespace meshwright
