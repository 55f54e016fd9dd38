#include "meshwright/compress/block_layout.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/units.h"
#include "meshwright/compress/cost.h"

namespace meshwright::compress {
namespace {

/// Two pieces in flight take 8 bytes for each element of one, and the temporaries of the tensor
/// back end take up to 24 more.
constexpr int64_t kScratchBytesPerElement = 32;
/// A message of under 128 KiB costs more in latency than in bytes.
constexpr int64_t kLeastPieceBlocks = 256;
/// Past 8 MiB a message gains no bandwidth. DDP's first bucket is the whole model.
constexpr int64_t kMostPieceBlocks = 16384;

std::vector<Range> cut_evenly(int64_t blocks, int64_t piece_blocks, int ranks) {
  const auto step = round_up<int64_t>(piece_blocks, ranks);
  std::vector<Range> ranges;
  for (int64_t first = 0; first < blocks; first += step) {
    ranges.push_back({first, std::min(step, round_up<int64_t>(blocks - first, ranks))});
  }
  return ranges;
}

}  // namespace

BlockLayout::BlockLayout(std::span<const int64_t> parameter_sizes) {
  for (const int64_t size : parameter_sizes) {
    if (size < 0) {
      throw Error(fmt::format("a parameter cannot have {} elements", size),
                  "give sizes of 0 or more");
    }
    first_elements_.push_back(elements() + size);
    first_blocks_.push_back(blocks() + blocks_of(size));
  }
}

std::vector<Range> BlockLayout::elements_in(Range range) const {
  if (range.first < 0) {
    throw Error(fmt::format("there is no block {}", range.first), "count blocks from 0");
  }
  std::vector<Range> ranges;
  const int64_t end = std::min(range.first + range.count, blocks());
  for (int64_t block = range.first; block < end;) {
    const auto next =
        static_cast<size_t>(std::upper_bound(first_blocks_.begin(), first_blocks_.end(), block) -
                            first_blocks_.begin());
    const int64_t first =
        first_elements_[next - 1] + (block - first_blocks_[next - 1]) * kBlockElements;
    ranges.push_back(
        {first, std::min(first_elements_[next] - first, (end - block) * kBlockElements)});
    block = first_blocks_[next];
  }
  return ranges;
}

std::vector<Range> BlockLayout::pieces(int ranks, int element_bytes) const {
  if (ranks < 1 || element_bytes < 1) {
    throw Error(fmt::format("cannot send {}-byte elements among {} ranks", element_bytes, ranks),
                "give positive numbers");
  }
  const int64_t affordable = blocks_of(elements() * element_bytes / kScratchBytesPerElement);
  return cut_evenly(blocks(), std::clamp(affordable, kLeastPieceBlocks, kMostPieceBlocks), ranks);
}

std::vector<Range> BlockLayout::device_pieces(int ranks) const {
  if (ranks < 1) throw Error(fmt::format("cannot send among {} ranks", ranks), "give at least 1");
  return cut_evenly(blocks(), kDevicePieceBlocks, ranks);
}

}  // namespace meshwright::compress
