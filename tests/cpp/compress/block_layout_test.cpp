#include "meshwright/compress/block_layout.h"

#include <vector>

#include <gtest/gtest.h>

#include "meshwright/compress/cost.h"
#include "support/errors.h"

namespace meshwright::compress {
namespace {

using Sizes = std::vector<int64_t>;

TEST(BlockLayout, StartsEachParameterInANewBlock) {
  const BlockLayout layout(Sizes{1, 0, 600, 256, 0});
  EXPECT_EQ(layout.elements(), 857);
  EXPECT_EQ(layout.blocks(), 5);
  EXPECT_EQ(layout.elements_in({0, 9}), (std::vector<Range>{{0, 1}, {1, 600}, {601, 256}}));
  EXPECT_EQ(layout.elements_in({2, 1}), (std::vector<Range>{{257, 256}}));
  EXPECT_EQ(layout.elements_in({3, 1}), (std::vector<Range>{{513, 88}}));
  EXPECT_TRUE(layout.elements_in({5, 2}).empty());
}

TEST(BlockLayout, PiecesCoverTheBucketAndDivideAmongTheRanks) {
  for (const int64_t elements : {0, 1, 70'000, 6'553'601, 300'000'000}) {
    for (const int ranks : {1, 2, 3, 1000}) {
      const BlockLayout layout(Sizes{elements});
      int64_t covered = 0;
      for (const Range piece : layout.pieces(ranks, 4)) {
        EXPECT_EQ(piece.first, covered);
        EXPECT_EQ(piece.count % ranks, 0);
        covered += piece.count;
      }
      EXPECT_EQ(covered, round_up<int64_t>(layout.blocks(), ranks));
    }
  }
}

TEST(BlockLayout, OnADeviceOnlyAHugeBucketIsCut) {
  EXPECT_EQ(BlockLayout(Sizes{25 << 18, 1}).device_pieces(8), (std::vector<Range>{{0, 25608}}));
  EXPECT_EQ(BlockLayout(Sizes{kDevicePieceBlocks * kBlockElements, 1}).device_pieces(4),
            (std::vector<Range>{{0, kDevicePieceBlocks}, {kDevicePieceBlocks, 4}}));
}

TEST(BlockLayout, RefusesNegativeInput) {
  EXPECT_TRUE(testing::refuses([] { BlockLayout(Sizes{4, -1}); }, {"-1 elements"}));
  EXPECT_TRUE(testing::refuses([] { BlockLayout(Sizes{4}).pieces(0, 4); }, {"0 ranks"}));
  EXPECT_TRUE(testing::refuses([] { BlockLayout(Sizes{4}).elements_in({-1, 1}); }, {"block -1"}));
}

TEST(HookCost, CountsWhatIsSent) {
  EXPECT_EQ(all_reduce_cost(1000, 4).all_reduce_bytes, 4000);
  EXPECT_EQ(sixteen_bit_cost(1000, 4, 8).all_to_all_bytes, 4 * 514);
  EXPECT_EQ(sixteen_bit_cost(1000, 4, 8).all_gather_bytes, 4 * 514);
  EXPECT_EQ(sixteen_bit_cost(1000, 4, 2).all_to_all_bytes, 0);
  EXPECT_EQ(sixteen_bit_cost(1000, 4, 2).all_gather_bytes, 2 * 4 * 514);
  EXPECT_EQ(power_sgd_cost(512, 256, 4).all_reduce_bytes, (512 + 256) * 4 * 4);
  EXPECT_EQ(power_sgd_cost(512, 1, 4).all_reduce_bytes, 512 * 4);
  EXPECT_EQ(power_sgd_rank(16, 16, 4), 0);  // Exactly half is not enough.
  EXPECT_EQ(power_sgd_rank(17, 16, 4), 4);
}

}  // namespace
}  // namespace meshwright::compress
