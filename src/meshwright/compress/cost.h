#pragma once

#include <algorithm>
#include <cstdint>

#include "meshwright/base/units.h"

/// What each gradient hook sends and computes. The hooks size their messages with these functions.
namespace meshwright::compress {

/// The elements that share a scale. The scale then adds 0.4% to a message, and the widths of most
/// models divide evenly.
inline constexpr int64_t kBlockElements = 256;
/// A packed block, in 16-bit words: its elements, then its exponent.
inline constexpr int64_t kBlockWords = kBlockElements + 1;
/// On an accelerator a bucket travels whole, up to 256 MiB of fp32. DDP's first bucket is the whole
/// model, and scratch memory of that size may not be there.
inline constexpr int64_t kDevicePieceBlocks = int64_t{1} << 18;

/// No block holds elements of two parameters, so each parameter's last block is padded.
constexpr int64_t blocks_of(int64_t elements) {
  return ceil_div(elements, kBlockElements);
}

/// Two ranks swap whole messages in one all-gather: the same bytes as an all-to-all followed by an
/// all-gather, in one round and with one rounding.
constexpr bool swaps_whole_messages(int ranks) {
  return ranks <= 2;
}

inline constexpr double kDefaultMinCompressionRate = 2;

/// The rank at which PowerSGD sends a matrix, or 0 if that saves too little and it is sent whole.
constexpr int64_t power_sgd_rank(int64_t rows, int64_t columns, int64_t rank,
                                 double min_compression_rate = kDefaultMinCompressionRate) {
  const int64_t used = std::min({rows, columns, rank});
  const auto sent = static_cast<double>((rows + columns) * used);
  return sent * min_compression_rate < static_cast<double>(rows * columns) ? used : 0;
}

/// One rank's cost for one step. Costs of parameters add up. The size of a collective is
/// nccl-tests': the whole reduced or gathered buffer, or one rank's whole all-to-all input.
struct HookCost {
  double all_reduce_bytes = 0;
  double all_to_all_bytes = 0;
  double all_gather_bytes = 0;
  double flops = 0;         ///< In fp32.
  double memory_bytes = 0;  ///< Read and written by the fused kernels, communication aside.
  double state_bytes = 0;   ///< Kept between steps.

  constexpr HookCost& operator+=(const HookCost& other) {
    all_reduce_bytes += other.all_reduce_bytes;
    all_to_all_bytes += other.all_to_all_bytes;
    all_gather_bytes += other.all_gather_bytes;
    flops += other.flops;
    memory_bytes += other.memory_bytes;
    state_bytes += other.state_bytes;
    return *this;
  }
};

/// allreduce_hook, and DDP without a hook: divide, then sum in the gradient's own type.
constexpr HookCost all_reduce_cost(int64_t elements, int element_bytes) {
  const auto bytes = static_cast<double>(elements * element_bytes);
  return {
      .all_reduce_bytes = bytes, .flops = static_cast<double>(elements), .memory_bytes = 2 * bytes};
}

/// fp16_compress_hook and bf16_compress_hook, for one parameter. They save nothing on gradients
/// that already have 16 bits.
constexpr HookCost sixteen_bit_cost(int64_t elements, int element_bytes, int ranks) {
  if (ranks == 1) return {};
  const auto gradient = static_cast<double>(elements * element_bytes);
  const auto packed = static_cast<double>(blocks_of(elements) * kBlockWords * 2);
  // Find the largest and scale; scale and add; divide and scale back.
  const auto flops = static_cast<double>(6 * elements);
  if (swaps_whole_messages(ranks)) {
    return {.all_gather_bytes = ranks * packed,
            .flops = flops,
            .memory_bytes = 2 * gradient + (1 + ranks) * packed};
  }
  return {.all_to_all_bytes = packed,
          .all_gather_bytes = packed,
          .flops = flops,
          .memory_bytes = 2 * gradient + 3 * packed + packed / ranks};
}

/// The same where the device has no kernels of ours, and PyTorch's operations make one pass each.
constexpr HookCost unfused_sixteen_bit_cost(int64_t elements, int element_bytes, int ranks) {
  HookCost cost = sixteen_bit_cost(elements, element_bytes, ranks);
  if (ranks == 1) return cost;
  // Bytes an element, in fp32 temporaries. Packing finds each block's largest, clamps and scales.
  constexpr double kPacking = 68;
  constexpr double kEachMessage = 18;  // Widened, weighted and summed.
  constexpr double kEachAverage = 12;  // Written, and divided.
  constexpr double kNarrowing = 6;
  constexpr double kUnpacking = 12;
  const double averaging = swaps_whole_messages(ranks) ? ranks * kEachMessage + kEachAverage
                                                       : 2 * kEachMessage + kEachAverage +
                                                             (kEachAverage + kNarrowing) / ranks;
  cost.memory_bytes =
      static_cast<double>(elements) * (2 * element_bytes + kPacking + averaging + kUnpacking);
  return cost;
}

/// powerSGD_hook with error feedback and warm start, for one parameter; a vector has one column.
/// A bucket takes two all-reduces, one for each factor. Factors and errors are fp32.
constexpr HookCost power_sgd_cost(int64_t rows, int64_t columns, int64_t rank) {
  constexpr int kBytes = 4;
  const int64_t used = power_sgd_rank(rows, columns, rank);
  if (used == 0) return all_reduce_cost(rows * columns, kBytes);
  const auto elements = static_cast<double>(rows * columns);
  // M = G + E and P = MQ touch three matrices, Q = M'P one, and G = PQ' with E = M - G three.
  constexpr int kMatrixPasses = 7;
  return {.all_reduce_bytes = static_cast<double>((rows + columns) * used * kBytes),
          .flops = elements * static_cast<double>(6 * used + 2),
          .memory_bytes = elements * kBytes * kMatrixPasses,
          .state_bytes = (elements + static_cast<double>(2 * columns * used)) * kBytes};
}

}  // namespace meshwright::compress
