#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace meshwright::compress {

/// A range of elements or of blocks.
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const Range&) const = default;
};

/// How a bucket, which holds its parameters' gradients end to end, falls into blocks of
/// kBlockElements. Each parameter starts a new block. Blocks past the last one exist, and are
/// empty.
class BlockLayout {
 public:
  explicit BlockLayout(std::span<const int64_t> parameter_sizes);

  int64_t elements() const { return first_elements_.back(); }
  int64_t blocks() const { return first_blocks_.back(); }

  /// The elements of a `range` of blocks, as one range for each parameter. Each starts a block.
  std::vector<Range> elements_in(Range range) const;

  /// The ranges of blocks in which to send the bucket. Each divides evenly among the ranks, and two
  /// in flight take less scratch memory than the bucket does, unless the bucket is small.
  std::vector<Range> pieces(int ranks, int element_bytes) const;

  /// The same on an accelerator, where a collective's latency outweighs the scratch memory: one
  /// range, unless the bucket has more than kDevicePieceBlocks.
  std::vector<Range> device_pieces(int ranks) const;

 private:
  // For each parameter, and then for the end of the bucket.
  std::vector<int64_t> first_elements_{0};
  std::vector<int64_t> first_blocks_{0};
};

}  // namespace meshwright::compress
