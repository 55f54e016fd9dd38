#pragma once

#include "meshwright/kernels/blocks_inl.h"

// From a block's dot products to the block of the result, for any Set (see geometry.h).

namespace meshwright::kernels {

/// Floats from one row of a tile's sums to the next.
template <class Set>
inline constexpr int64_t kSumsStride = int64_t{Set::kTileBlocks} * Set::kLanes;

template <class Set>
MESHWRIGHT_INLINE void finish_diagonal(const Product& product, int64_t block, const float* sums) {
  using Floats = typename Set::Floats;
  const int64_t first = block * Set::kLanes;
  Floats values;
  MESHWRIGHT_UNROLL
  for (int lane = 0; lane < Set::kLanes; ++lane) values[lane] = sums[lane * (kSumsStride<Set> + 1)];
  values = values * product.alpha + product.gamma;
  if (product.left.diagonal != nullptr) {
    const auto left = load<Floats>(product.left.diagonal + first);
    values += (left * product.alpha + product.beta) * load<Floats>(product.right.diagonal + first);
  }
  store(product.result.diagonal + first, values);
}

/// The product of two rounded matrices is not quite symmetric, even within a block of the diagonal,
/// and a long run of Gram steps amplifies the difference tenfold more than any other rounding.
template <class Set>
MESHWRIGHT_INLINE void mirror_triangle(Block<Set>& block) {
  typename Set::Words lanes;
  Block<Set> mirrored;
  MESHWRIGHT_UNROLL
  for (int row = 0; row < Set::kLanes; ++row) {
    lanes[row] = row;
    mirrored[row] = block[row];
  }
  transpose(mirrored);
  MESHWRIGHT_UNROLL
  for (uint32_t row = 0; row < Set::kLanes; ++row) {
    block[row] = lanes <= row ? block[row] : mirrored[row];
  }
}

/// Scales the sums of block (row, column), adds the terms that the diagonals of the symmetric
/// operands contribute, and stores the block.
template <class Set, bool kLeftSymmetric, bool kRightSymmetric>
static void finish_block(const Product& product, int64_t row, int64_t column, float* sums) {
  using Floats = typename Set::Floats;
  const float alpha = product.alpha;
  const std::byte* left = block_at<Set>(product.left.transposed, column, row);
  const std::byte* right = block_at<Set>(product.right.plain, column, row);
  float row_factors[Set::kLanes];
  Floats column_factors{};
  if constexpr (kLeftSymmetric) {
    const auto diagonal = load<Floats>(product.left.diagonal + row * Set::kLanes);
    store(row_factors, diagonal * alpha + product.beta);
    // Broadcasting from memory is free, but the compiler would shuffle each out of the register.
    asm("" : "+m"(row_factors));
  }
  if constexpr (kRightSymmetric) {
    column_factors = load<Floats>(product.right.diagonal + column * Set::kLanes) * alpha;
  }
  const auto result_row = [&](int index) __attribute__((always_inline)) {
    Floats values = load<Floats>(sums + index * kSumsStride<Set>) * alpha;
    if constexpr (kLeftSymmetric) {
      const auto factor = typename Set::Words{} + load<uint32_t>(row_factors + index);
      values = Set::add_product(values, unpack_row<Set>(right, index), bits_as<Floats>(factor));
    }
    if constexpr (kRightSymmetric) {
      values = Set::add_product(values, unpack_row<Set>(left, index), column_factors);
    }
    return values;
  };

  const PackedMatrix result = product.result;
  if (result.plain.data == nullptr) {
    MESHWRIGHT_UNROLL
    for (int index = 0; index < Set::kLanes; ++index) {
      store(sums + index * kSumsStride<Set>, result_row(index));
    }
    return;
  }
  Block<Set> block;
  pack_rows<Set>(block, result_row);
  if (result.diagonal == nullptr || row != column) {
    store_both<Set>(result, row, column, block);
    return;
  }
  if constexpr (Set::kPerWord == 1) mirror_triangle<Set>(block);  // bf16 restarts instead.
  std::byte* to = block_at<Set>(result.plain, row, row);
  store_block<Set>(to, block);
  clear_diagonal<Set>(to);
  finish_diagonal<Set>(product, row, sums);
}

using Epilogue = void (*)(const Product&, int64_t row, int64_t column, float* sums);

template <class Set>
static Epilogue epilogue_of(const Product& product) {
  const bool right = product.right.diagonal != nullptr;
  if (product.left.diagonal != nullptr) {
    return right ? finish_block<Set, true, true> : finish_block<Set, true, false>;
  }
  return right ? finish_block<Set, false, true> : finish_block<Set, false, false>;
}

}  // namespace meshwright::kernels
