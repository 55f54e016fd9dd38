#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace meshwright::storage {

/// Where pieces of memory lie in a few slabs.
struct Arena {
  std::vector<int64_t> slab_bytes;  ///< Each a power of two.
  std::vector<int64_t> slab_of;     ///< For each piece.
  std::vector<int64_t> offset_of;
};

/// Packs pieces for an allocator that rounds every request up to a power of two, as PyTorch's does
/// for pinned memory. An empty piece is in no slab, whatever `slab_of` says.
Arena plan_arena(std::span<const int64_t> sizes);

}  // namespace meshwright::storage
