#include <algorithm>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "meshwright/optim/tiling.h"
#include "optim/reference.h"

namespace meshwright::optim::reference {
namespace {

/// Each of ten or so roundings in a row may be amplified by the steps after it.
double tolerance(const KernelSet& set) {
  return set.is_bf16 ? 8 * 0x1p-8 : 256 * 0x1p-24;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

TEST(NewtonSchulz, MatchesFloat64AtEveryEdgeOfABlockAStripAChunkAndATile) {
  std::mt19937 random(1);
  const Iteration iteration = named_iteration("simple");
  const std::vector<std::pair<int64_t, int64_t>> shapes{{1, 1},    {1, 16},   {7, 1},    {8, 5},
                                                        {16, 16},  {17, 33},  {64, 64},  {81, 49},
                                                        {20, 530}, {530, 20}, {3, 4000}, {4000, 3}};
  for (const auto& [rows, columns] : shapes) {
    const Matrix x = gaussian(rows, columns, random);
    const Matrix expected = orthogonalize(x, iteration);
    for (const KernelSet& set : kernel_sets()) {
      EXPECT_LT(relative_error(orthogonalize_natively(x, iteration, set), expected), tolerance(set))
          << set.name << ' ' << rows << 'x' << columns;
    }
  }
}

TEST(NewtonSchulz, SetsAgreeWhereTheShortEdgeSpansTilesAndChunksAtAnyThreadCount) {
  std::mt19937 random(2);
  const Iteration iteration = named_iteration("simple");
  const std::vector<KernelSet> sets = kernel_sets();
  for (const Matrix& x : {gaussian(261, 290, random), gaussian(290, 261, random)}) {
    const Matrix portable = orthogonalize_natively(x, iteration, sets[1]);
    for (const KernelSet& set : sets) {
      const Matrix alone = orthogonalize_natively(x, iteration, set);
      EXPECT_LT(relative_error(alone, portable), tolerance(set)) << set.name;
      EXPECT_TRUE(orthogonalize_natively(x, iteration, set, 3).values == alone.values) << set.name;
    }
  }
}

TEST(NewtonSchulz, FollowsEverySetOfCoefficients) {
  std::mt19937 random(3);
  const Matrix x = gaussian(24, 70, random);
  const std::vector<std::pair<const char*, int>> cases{
      {"simple", 0}, {"simple", 4},      {"quintic", 5}, {"polar_express", 9},
      {"aol", 4},    {"deepseekv4", 10}, {"cans", 5},    {"cubic5", 5}};
  for (const auto& [name, steps] : cases) {
    const Iteration iteration = named_iteration(name, steps);
    const Matrix expected = orthogonalize(x, iteration);
    // Steeper sets amplify a rounding more, so the measure is a plain iteration's own error.
    const double plain_bf16 = relative_error(orthogonalize(x, iteration, true), expected);
    for (const KernelSet& set : kernel_sets()) {
      // fp32 has 16 more bits, but rounds at each term of a sum and not only at its end.
      const double inherent = plain_bf16 * (set.is_bf16 ? 1 : 0x1p-16 * std::sqrt(x.columns));
      EXPECT_LT(relative_error(orthogonalize_natively(x, iteration, set), expected),
                tolerance(set) + 2 * inherent)
          << set.name << ' ' << name;
    }
  }
}

TEST(NewtonSchulz, TheScaleOfTheInputDoesNotMatter) {
  std::mt19937 random(4);
  const Iteration iteration = named_iteration("simple");
  const Matrix x = gaussian(12, 30, random);
  Matrix signs = x;
  Matrix largest = x;
  for (double& value : signs.values) value = std::copysign(1, value);
  for (double& value : largest.values) {
    value = std::copysign(std::numeric_limits<float>::max(), value);
  }
  for (const KernelSet& set : kernel_sets()) {
    const auto run = [&](const Matrix& m) { return orthogonalize_natively(m, iteration, set); };
    for (const double factor : {0x1p-100, 0x1p-33, 0x1p70, 0x1p120}) {
      Matrix other = x;
      for (double& value : other.values) value *= factor;
      EXPECT_EQ(run(other).values, run(x).values) << set.name << ' ' << factor;
    }
    EXPECT_LT(relative_error(run(largest), run(signs)), tolerance(set)) << set.name;
    EXPECT_EQ(run({12, 30}).values, std::vector(360, 0.0)) << set.name;
  }
}

TEST(NewtonSchulz, InBf16TheGramFormIsBoundedAndNoLessAccurateThanTheStandardOne) {
  std::mt19937 random(5);
  const KernelSet emulated = kernel_sets().front();
  struct Spectrum {
    int64_t rank;
    double decay;
  };
  // The most that each iteration gives any singular value in float64.
  for (const auto& [name, bound] : {std::pair("simple", 1.203), std::pair("quintic", 1.15)}) {
    const Iteration iteration = named_iteration(name);
    std::vector<double> ours;
    std::vector<double> standard;
    for (const Spectrum spectrum : {Spectrum{200, 0}, {48, 1}, {48, 2}, {1, 0}, {2, 3}, {8, 0}}) {
      for (int64_t rows = 16; rows <= 48; rows += 4) {
        const Matrix x = with_spectrum(rows, 2 * rows + 3, spectrum.rank, spectrum.decay, random);
        const Matrix expected = orthogonalize(x, iteration);
        const Matrix actual = orthogonalize_natively(x, iteration, emulated);
        EXPECT_LT(largest_singular_value(actual), bound + 0.05) << name << ' ' << spectrum.rank;
        ours.push_back(relative_error(actual, expected));
        standard.push_back(relative_error(orthogonalize(x, iteration, true), expected));
      }
    }
    EXPECT_LE(median(ours), median(standard)) << name;
  }
}

TEST(NewtonSchulz, InFp32TheGramFormWithNoRestartIsFarMoreAccurateThanBf16) {
  std::mt19937 random(6);
  const KernelSet set = kernel_sets()[1];
  ASSERT_FALSE(set.is_bf16);
  for (const char* name : {"simple", "quintic", "polar_express"}) {
    const Iteration iteration = named_iteration(name);
    for (const auto& [rank, decay] : {std::pair(48, 1), {48, 3}, {1, 0}, {2, 3}, {8, 0}}) {
      for (int64_t rows = 8; rows <= 40; rows += 16) {
        const Matrix x = with_spectrum(rows, 3 * rows + 1, rank, decay, random);
        const Matrix expected = orthogonalize(x, iteration);
        const Matrix actual = orthogonalize_natively(x, iteration, set);
        const double plain_bf16 = relative_error(orthogonalize(x, iteration, true), expected);
        EXPECT_LT(relative_error(actual, expected), plain_bf16 / 16) << name << ' ' << rank;
      }
    }
  }
}

TEST(Tiling, CoversEachBlockOfALowerTriangleOnce) {
  for (const int threads : {1, 2, 64}) {
    for (const int64_t side : {1, 4, 16, 37, 128}) {
      std::vector<int> visits(side * side);
      const Tiling tiling = tile_product(side, side, true, 15, threads);
      for (int64_t index = 0; index < tiling.count(); ++index) {
        const kernels::Region tile = tiling[index];
        ASSERT_LE(std::max(tile.rows, tile.columns), 15);
        for (int64_t at = 0; at < tile.rows * tile.columns; ++at) {
          ++visits.at((tile.row + at / tile.columns) * side + tile.column + at % tile.columns);
        }
      }
      for (int64_t at = 0; at < side * side; ++at) {
        ASSERT_TRUE(visits[at] == 1 || (visits[at] == 0 && at % side > at / side));
      }
    }
  }
}

}  // namespace
}  // namespace meshwright::optim::reference
