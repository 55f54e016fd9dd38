#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "meshwright/optim/cost.h"

namespace meshwright::optim {

/// (a, b, c) of one step X <- a X + (b R + c R^2) X, where R = X X^T.
using Coefficients = std::array<double, 3>;

/// The coefficients of each step in turn.
using Iteration = std::vector<Coefficients>;

/// `steps` steps of a set that Paddle or Megatron names, such as "quintic" or "polar_express".
Iteration named_iteration(std::string_view name, int steps = kDefaultSteps);

/// `steps` steps of `table`, which starts again when it runs out.
Iteration custom_iteration(std::span<const Coefficients> table, int steps = kDefaultSteps);

/// Throws an Error if there are too many steps, or a coefficient is not finite.
void require_valid(const Iteration& iteration);

/// The type that an iteration's matrices are rounded to. Sums are always fp32.
enum class Rounding { bf16, fp16, fp32 };

/// The number of steps in each run between restarts. Where the Gram form is not both safe and
/// cheaper, every run has one step, which is the standard form.
std::vector<int> segment_lengths(const Iteration& iteration, int64_t rows, int64_t columns,
                                 Products products, Rounding rounding);

/// The first of those lengths in bf16: kStepsPerSegment or 1.
int steps_per_segment(const Iteration& iteration, int64_t rows, int64_t columns, Products products);

}  // namespace meshwright::optim
