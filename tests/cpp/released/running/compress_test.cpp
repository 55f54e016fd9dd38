#include "checks.h"

namespace released {
namespace {

using namespace meshwright::compress;
using Floats = std::vector<float>;

TEST(ReleasedCompress, Fields) {
  Floats memory(6);
  const std::span<float> all(memory);
  EXPECT_FIELDS(Range, (first, 1), (count, 2));
  EXPECT_FIELDS(HookCost, (all_reduce_bytes, 1.5), (all_to_all_bytes, 2.5), (all_gather_bytes, 3.5),
                (flops, 4.5), (memory_bytes, 5.5), (state_bytes, 6.5));
  EXPECT_FIELDS(Execution, (threads, 2),
                (instruction_set, meshwright::kernels::InstructionSet::portable));
  EXPECT_FIELDS(ScaleRule, (top, 14), (scales_up, true));
  EXPECT_FIELDS(PowerSgdMatrix, (rows, 1), (columns, 2), (rank, 3), (gradient, all.first(1)),
                (error, all.first(2)), (start, all.first(3)), (spare, all.first(4)),
                (p, all.first(5)), (q, all));
}

TEST(ReleasedCompress, Costs) {
  static_assert(blocks_of(kBlockElements + 1) == 2 && kBlockWords == 257 &&
                swaps_whole_messages(2));
  static_assert(power_sgd_rank(64, 64, 4, kDefaultMinCompressionRate) == 4 &&
                kLeastIndependentShare > 0);
  HookCost cost = all_reduce_cost(100, 4);
  cost += power_sgd_cost(64, 64, 4);
  cost += sixteen_bit_cost(256, 4, 8);
  EXPECT_EQ(cost.all_reduce_bytes, 400 + 128 * 4 * 4);
  EXPECT_EQ(cost.all_to_all_bytes, 2 * 257);
}

TEST(ReleasedCompress, AveragesTwoRanksInSixteenBits) {
  using meshwright::kernels::Buffer;
  using meshwright::kernels::ElementType;
  const ElementType wire = ElementType::float16;
  static_assert(scale_rule(ElementType::float16).scales_up);
  const BlockLayout layout(std::array<int64_t, 2>{2, 1});
  EXPECT_TRUE(layout.elements() == 3 && layout.blocks() == 2);
  EXPECT_EQ(layout.elements_in(layout.pieces(2, 4).at(0)), (std::vector<Range>{{0, 2}, {2, 1}}));

  std::array gradients{Floats{1, 2, 0x1p40F}, Floats{3, -2, 0}};
  const auto bucket = [&](int rank) {
    return Buffer::dense(gradients[rank].data(), ElementType::float32, {3});
  };
  const size_t words = 2 * kBlockWords;
  std::vector<uint16_t> messages(2 * words), average(words);
  for (const int rank : {0, 1}) {
    pack(bucket(rank), layout, 0, wire, std::span(messages).subspan(rank * words, words));
  }
  average_packed(messages, 2, wire, average, Execution{2});
  unpack_average(average, 1, wire, bucket(0), layout, 0);
  EXPECT_EQ(gradients[0], (Floats{2, 0, 0x1p39F}));
}

TEST(ReleasedCompress, PowerSgdKeepsAMatrixOfRankOne) {
  const Floats exact{1, 2, 3, 2, 4, 6};
  Floats gradient = exact, error(6), start{1, 1, 1}, spare{1, 0, 0}, p(2), q(3);
  const PowerSgdMatrix state{2, 3, 1, gradient, error, start, spare, p, q};
  compute_p(state);
  EXPECT_TRUE(p[0] != 0 && p[1] == 2 * p[0]);
  compute_q(state);
  decompress(state);
  for (size_t at = 0; at < exact.size(); ++at) EXPECT_NEAR(gradient[at], exact[at], 1e-5);
}

}  // namespace
}  // namespace released
