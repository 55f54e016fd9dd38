#pragma once

#include <algorithm>
#include <cstdint>

// What one matrix's Newton-Schulz iteration costs. Pure functions of shapes, shared by the
// optimizer, which picks forms and owners by them, and the planner, which prices them.

namespace meshwright::optim {

inline constexpr int kDefaultSteps = 5;

/// In bf16 the Gram form restarts after every second step: longer runs are unstable. It has been
/// shown safe for the default number of steps only.
inline constexpr int kStepsPerSegment = 2;

/// Full products of a smaller matrix are bound by their number and not by their FLOPs. The
/// standard form has fewer, and is the more accurate.
inline constexpr int64_t kLeastFullGramEdge = 128;

/// How much of a symmetric product is computed.
enum class Products { triangles, full };

/// The FLOPs of `steps` steps in `segments` runs between restarts. The standard form is the case
/// of one step a segment.
constexpr double iteration_flops(int64_t rows, int64_t columns, int steps, int segments,
                                 Products products) {
  const auto n = static_cast<double>(std::min(rows, columns));
  const auto m = static_cast<double>(std::max(rows, columns));
  const double symmetric = products == Products::triangles ? 1 : 2;
  // A segment forms X X^T and applies its factor to X. A step squares R, and each step but a
  // segment's first takes three more square products to carry R and the factor forward.
  const double with_x = segments * (symmetric + 2) * n * n * m;
  const double square = (steps + 3 * (steps - segments)) * symmetric * n * n * n;
  return with_x + square;
}

constexpr int gram_segments(int steps) {
  return (steps + kStepsPerSegment - 1) / kStepsPerSegment;
}

/// Whether the Gram form is quicker than the standard one: for any rectangle with
/// triangles, and past an aspect ratio of 1.5 with full products.
constexpr bool gram_form_pays(int64_t rows, int64_t columns, int steps, Products products) {
  if (products == Products::full && std::min(rows, columns) < kLeastFullGramEdge) return false;
  return iteration_flops(rows, columns, steps, gram_segments(steps), products) <
         iteration_flops(rows, columns, steps, steps, products);
}

/// The FLOPs of the cheaper form that is safe.
constexpr double least_flops(int64_t rows, int64_t columns, int steps, Products products) {
  const bool gram = steps == kDefaultSteps && gram_form_pays(rows, columns, steps, products);
  return iteration_flops(rows, columns, steps, gram ? gram_segments(steps) : steps, products);
}

/// Our CPU kernels in bf16, with coefficients for which the Gram form is safe, as the default ones
/// are.
constexpr double native_flops(int64_t rows, int64_t columns, int steps = kDefaultSteps) {
  return least_flops(rows, columns, steps, Products::triangles);
}

/// Our batched PyTorch operations in bf16, which every accelerator can run.
constexpr double tensor_flops(int64_t rows, int64_t columns, int steps = kDefaultSteps) {
  return least_flops(rows, columns, steps, Products::full);
}

/// Megatron and torch.optim.Muon: the standard form with full products.
constexpr double standard_flops(int64_t rows, int64_t columns, int steps = kDefaultSteps) {
  return iteration_flops(rows, columns, steps, steps, Products::full);
}

}  // namespace meshwright::optim
