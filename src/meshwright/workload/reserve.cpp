#include "meshwright/workload/reserve.h"

#include "meshwright/base/units.h"

namespace meshwright {
namespace {

// Guesses: the driver, the context and loaded kernels; and NCCL's buffers for one process group.
constexpr double kContextBytes = 1.25 * kGiB;
constexpr double kCommunicatorBytes = 0.35 * kGiB;
// With room to spare, measured runs reserve a fifth more than their transient tensors. When memory
// runs short the allocator gives cached blocks back, and about half of that remains.
constexpr double kAllocatorSlack = 0.1;

}  // namespace

double reserve_bytes(double transient_bytes, int communicators) {
  return kContextBytes + communicators * kCommunicatorBytes + kAllocatorSlack * transient_bytes;
}

}  // namespace meshwright
