#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace meshwright::storage {

/// A petabyte: above any real state, and far enough below 2^63 that sums of sizes are safe.
inline constexpr int64_t kMostBytes = int64_t{1} << 50;
/// PyTorch's own limit.
inline constexpr size_t kMostDimensions = 64;

enum class StoredType { float32, bfloat16, float16, float64, uint8 };
constexpr auto names_of(StoredType /*tag*/) {
  return std::array{"float32", "bfloat16", "float16", "float64", "uint8"};
}

constexpr int64_t bytes_of(StoredType type) {
  return std::array{4, 2, 2, 8, 1}[static_cast<size_t>(type)];
}

/// Consecutive indices along one dimension.
struct Run {
  int64_t start = 0;
  int64_t length = 0;

  auto operator<=>(const Run&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// For each dimension of a tensor, some of its indices, ascending.
using Region = std::vector<std::vector<Run>>;

/// A row-major tensor, or the piece of it that one rank holds.
struct TensorInfo {
  std::string name;
  StoredType type = StoredType::float32;
  std::vector<int64_t> shape;  ///< Of the whole tensor.
  Region piece;                ///< Empty for the whole tensor.

  /// `piece`, written out for a whole tensor too.
  Region region() const;
  std::vector<int64_t> piece_shape() const;
  int64_t piece_bytes() const;
};

/// Throws an Error unless the sizes are within the limits and the piece lies inside the shape.
void require_valid(const TensorInfo& tensor);
/// Throws an Error unless `bytes` is the size of the piece.
void require_size(const TensorInfo& tensor, size_t bytes);

/// "float32 768x3072", for messages.
std::string describe(const TensorInfo& tensor);

}  // namespace meshwright::storage
