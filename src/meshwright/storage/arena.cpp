#include "meshwright/storage/arena.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "meshwright/base/numbers.h"
#include "meshwright/base/units.h"
#include "meshwright/storage/tensor_info.h"

namespace meshwright::storage {

Arena plan_arena(std::span<const int64_t> sizes) {
  constexpr int64_t kAlignment = 64;  // A cache line, and the widest vector load.
  const auto padded = [&](size_t piece) { return round_up(sizes[piece], kAlignment); };
  std::vector<size_t> waiting;
  int64_t left = 0;
  for (size_t piece = 0; piece < sizes.size(); ++piece) {
    require_count_in(sizes[piece], 0, kMostBytes - left, "the size of a mirror");
    left += padded(piece);
    if (sizes[piece] > 0) waiting.push_back(piece);
  }
  std::ranges::stable_sort(waiting, std::greater(), padded);

  // First fit, largest first, into the largest slab that the remaining pieces could fill.
  Arena arena{.slab_of = std::vector<int64_t>(sizes.size()),
              .offset_of = std::vector<int64_t>(sizes.size())};
  while (!waiting.empty()) {
    const auto slab =
        static_cast<int64_t>(std::max(std::bit_ceil(static_cast<uint64_t>(padded(waiting.front()))),
                                      std::bit_floor(static_cast<uint64_t>(left))));
    int64_t used = 0;
    std::vector<size_t> passed_over;
    for (const size_t piece : waiting) {
      if (used + padded(piece) > slab) {
        passed_over.push_back(piece);
        continue;
      }
      arena.slab_of[piece] = std::ssize(arena.slab_bytes);
      arena.offset_of[piece] = std::exchange(used, used + padded(piece));
    }
    arena.slab_bytes.push_back(slab);
    left -= used;
    waiting = std::move(passed_over);
  }
  return arena;
}

}  // namespace meshwright::storage
