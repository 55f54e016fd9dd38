#include "meshwright/storage/arena.h"

#include <bit>
#include <map>
#include <numeric>

#include <gtest/gtest.h>

namespace meshwright::storage {
namespace {

TEST(Arena, HoldsALargeModelsStateWithLittleWaste) {
  // Qwen2.5-7B's matrices and norms, with fp32 masters and AdamW's two moments.
  constexpr int64_t kHidden = 3584;
  std::vector<int64_t> sizes(6, 4 * kHidden * 152064);
  for (const int64_t rows : {3584, 512, 512, 3584, 18944, 18944, 18944, 1, 1, 0}) {
    sizes.insert(sizes.end(), 28 * 3, 4 * kHidden * rows);
  }
  const Arena arena = plan_arena(sizes);

  std::map<std::pair<int64_t, int64_t>, int64_t> pieces;
  double rounded_apart = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0) continue;
    ASSERT_TRUE(pieces.emplace(std::pair(arena.slab_of[i], arena.offset_of[i]), sizes[i]).second);
    rounded_apart += double(std::bit_ceil(uint64_t(sizes[i])));
  }
  std::vector<int64_t> ends(arena.slab_bytes.size());
  for (const auto& [place, size] : pieces) {
    const auto slab = size_t(place.first);
    EXPECT_GE(place.second, ends.at(slab));
    EXPECT_EQ(place.second % 64, 0);
    ends[slab] = place.second + size;
    EXPECT_LE(ends[slab], arena.slab_bytes[slab]);
    EXPECT_TRUE(std::has_single_bit(uint64_t(arena.slab_bytes[slab])));
  }
  const double needed = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  EXPECT_GT(rounded_apart, 1.8 * needed);
  EXPECT_LT(std::accumulate(arena.slab_bytes.begin(), arena.slab_bytes.end(), 0.0), 1.01 * needed);
}

}  // namespace
}  // namespace meshwright::storage
