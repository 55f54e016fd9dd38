#include "meshwright/optim/batches.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace meshwright::optim {
namespace {

using Units = std::vector<std::vector<int>>;

Member matrix_member(int kind, int64_t rows, int64_t columns, int sharers = 1) {
  return {kind, {1, rows, columns}, rows * columns, 100, sharers};
}

TEST(Units, HoldEqualShapesOfOneKindUpToTheLimit) {
  const Member small = matrix_member(0, 5, 8);
  const std::vector members{small, matrix_member(0, 20, 20), small, matrix_member(1, 5, 8),
                            small, matrix_member(0, 8, 5)};
  EXPECT_EQ(plan_units(members), (Units{{1}, {0, 2}, {4}, {5}, {3}}));
}

TEST(Units, ThatAreSharedHaveWorkForEveryRank) {
  const Member large = matrix_member(0, 20, 20, 2);
  const std::vector members{large, large, large, matrix_member(0, 10, 20, 2)};
  EXPECT_EQ(plan_units(members), (Units{{0, 1}, {2, 3}}));
}

TEST(Batches, JoinAndCutStacksToTheLimit) {
  const std::vector<Stack> stacks{{1, 2, 5}, {1, 9, 9}, {4, 2, 5}, {0, 2, 5}};
  std::vector<std::vector<int64_t>> found;
  for (const auto& batch : plan_batches(stacks, 30)) {
    auto& numbers = found.emplace_back();
    for (const BatchPart& part : batch) {
      numbers.insert(numbers.end(), {part.stack, part.first, part.count});
    }
  }
  EXPECT_EQ(found, (decltype(found){{0, 0, 1, 2, 0, 2}, {1, 0, 1}, {2, 2, 2}}));
}

TEST(Owners, BalanceTheCostOnTopOfEarlierLoads) {
  std::vector<double> loads{0, 3};
  EXPECT_EQ(assign_owners(std::vector<double>{1, 5, 3}, loads), (std::vector{0, 0, 1}));
  EXPECT_EQ(loads, (std::vector<double>{6, 6}));
}

TEST(Owners, CountEachSliceOfEachExpert) {
  const std::vector<int64_t> shape{3, 50, 10};
  EXPECT_EQ(parameter_flops(shape, {.split = {40, 10}}, Products::triangles), 3 * (47e3 + 20e3));
}

TEST(Coefficients, OnlyProvenOnesTakeTheGramForm) {
  const auto segment = [](const Iteration& iteration, int64_t columns = 64) {
    return steps_per_segment(iteration, 16, columns, Products::triangles);
  };
  EXPECT_EQ(segment(named_iteration("simple")), 2);
  EXPECT_EQ(segment(named_iteration("quintic")), 2);
  EXPECT_EQ(segment(named_iteration("simple"), 16), 1);
  EXPECT_EQ(segment(named_iteration("simple", 6)), 1);
  EXPECT_EQ(segment(named_iteration("polar_express")), 1);
  EXPECT_EQ(segment(Iteration(5, {3.5, -4.775, 2.0315})), 1);
}

TEST(Coefficients, AFinerTypeRestartsLess) {
  const auto lengths = [](const char* name, Rounding rounding, int64_t columns = 64) {
    return segment_lengths(named_iteration(name), 16, columns, Products::triangles, rounding);
  };
  const std::vector standard(5, 1);
  EXPECT_EQ(lengths("simple", Rounding::bf16), (std::vector{2, 2, 1}));
  EXPECT_EQ(lengths("simple", Rounding::fp16), (std::vector{2, 3}));
  EXPECT_EQ(lengths("simple", Rounding::fp32), std::vector{5});
  EXPECT_EQ(lengths("polar_express", Rounding::bf16), standard);
  EXPECT_EQ(lengths("polar_express", Rounding::fp16), (std::vector{2, 2, 1}));
  EXPECT_EQ(lengths("polar_express", Rounding::fp32), std::vector{5});
  EXPECT_EQ(lengths("simple", Rounding::fp32, 16), standard);
  EXPECT_EQ(lengths("cans", Rounding::fp32), standard);
}

TEST(Coefficients, EachSetEndsInItsOwnWay) {
  EXPECT_EQ(named_iteration("aol", 5).back(), named_iteration("aol").front());
  EXPECT_EQ(named_iteration("cans", 7).back(), named_iteration("cans", 5).back());
  EXPECT_TRUE(testing::refuses([] { named_iteration("cubic5", 6); }, {"ns_steps=5"}));
  EXPECT_TRUE(testing::refuses([] { named_iteration("quintik"); }, {"quintic"}));
}

}  // namespace
}  // namespace meshwright::optim
