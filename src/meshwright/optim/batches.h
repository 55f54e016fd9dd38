#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "meshwright/optim/options.h"

// Which matrices go together, and which rank takes each. Every back end follows these decisions.

namespace meshwright::optim {

/// The elements in a batch, unless one matrix is larger. On a CPU this keeps a batch in the last
/// cache; an accelerator needs more work a launch, and this is 128 MiB of fp32.
inline constexpr int64_t kHostBatchElements = int64_t{1} << 21;
inline constexpr int64_t kDeviceBatchElements = int64_t{1} << 25;
/// The Triton kernels keep a batch in fp16 alone, so the same memory holds twice as many.
inline constexpr int64_t kTritonBatchElements = 2 * kDeviceBatchElements;

/// A parameter, as batching sees it.
struct Member {
  int kind = 0;          ///< Parameters of different kinds never share a unit.
  Stack largest;         ///< Its largest matrices; left empty for AdamW.
  int64_t elements = 0;  ///< Of the whole parameter, if it is sharded.
  int64_t most = 0;      ///< The elements that one rank should take at once; the same for a kind.
  int sharers = 1;       ///< The ranks that share the work of a unit; the same for a kind.
};

/// Cuts parameters into units, which a step takes in order and whose state is resident together.
/// Returns indices into `members`.
std::vector<std::vector<int>> plan_units(std::span<const Member> members);

/// Matrices [first, first + count) of one stack.
struct BatchPart {
  int stack = 0;
  int64_t first = 0;
  int64_t count = 0;
};

/// Gathers matrices of equal shape into batches of at most `most` elements, or of one matrix.
std::vector<std::vector<BatchPart>> plan_batches(std::span<const Stack> stacks, int64_t most);

/// The FLOPs of the iterations of a parameter of `shape`.
double parameter_flops(std::span<const int64_t> shape, const MuonOptions& options,
                       Products products);

/// Gives each of `costs`, dearest first, to the rank with the least load, and adds it to `loads`.
std::vector<int> assign_owners(std::span<const double> costs, std::span<double> loads);

}  // namespace meshwright::optim
