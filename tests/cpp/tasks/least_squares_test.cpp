#include "meshwright/calibrate/least_squares.h"

#include <cmath>

#include <gtest/gtest.h>

namespace meshwright {
namespace {

/// Times of 3 + 0.5 x, for x from 1 to 40, one of them off by the factor `outlier`.
FitProblem line_problem(double outlier) {
  const auto errors = [=](const std::vector<double>& values) {
    std::vector<double> logs;
    for (int x = 1; x <= 40; ++x) {
      logs.push_back(
          std::log((values[0] + values[1] * x) / (3 + 0.5 * x) / (x == 20 ? outlier : 1)));
    }
    return logs;
  };
  return {errors, std::vector(40, 0.01)};
}

TEST(LeastSquares, FindsWhatTheDataSaysAndLeavesTheRest) {
  std::vector<Unknown> unknowns = {{1, 1, 1, 0.01, 99}, {2, 2, 1, 0.01, 99}, {9, 7, 1, 0.01, 99}};
  fit(unknowns, line_problem(10));
  EXPECT_NEAR(unknowns[0].value, 3, 0.02);
  EXPECT_NEAR(unknowns[1].value, 0.5, 0.003);
  EXPECT_NEAR(unknowns[2].value, 7, 0.01);
}

TEST(LeastSquares, KeepsWithinTheRange) {
  std::vector<Unknown> unknowns = {{1, 1, 1, 0.01, 2}, {2, 2, 1, 0.01, 99}};
  fit(unknowns, line_problem(1));
  EXPECT_EQ(unknowns[0].value, 2);
  EXPECT_NEAR(unknowns[1].value, 0.55, 0.03);
}

}  // namespace
}  // namespace meshwright
