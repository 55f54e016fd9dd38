#include <algorithm>
#include <random>
#include <utility>

#include <gtest/gtest.h>

#include "meshwright/base/error.h"
#include "meshwright/parallel/schedules/one_f_one_b.h"
#include "meshwright/parallel/schedules/replay.h"
#include "support/other_schedules.h"

namespace meshwright {
namespace {

double finish_by_replay(const Schedule& schedule, const std::vector<StageTime>& stages) {
  return std::ranges::max(replay(schedule, stages), {}, &TimedAction::end).end;
}

std::pair<Schedule, std::vector<StageTime>> random_pipeline(std::mt19937& random, int most_rounds) {
  const auto upto = [&](int most) { return 1 + static_cast<int>(random() % most); };
  Schedule schedule{.pp = upto(8)};
  schedule.vpp = schedule.pp == 1 ? 1 : upto(4);
  schedule.micro_batches =
      schedule.vpp == 1 ? upto(schedule.pp * most_rounds) : schedule.pp * upto(most_rounds);
  schedule.extra_warm_up = upto(4) == 1;
  const double unevenness = upto(10) / 1000.0;
  std::vector<StageTime> stages(schedule.pp * schedule.vpp);
  for (StageTime& stage : stages) {
    const double load = 1 + unevenness * upto(100);
    stage = {load, 2 * load, upto(10) / 50.0, upto(10) / 50.0};
  }
  return {schedule, stages};
}

TEST(Schedule, WarmsUpAsMegatronDoes) {
  const auto warm_ups = [](const Schedule& schedule) {
    using one_f_one_b::warm_up;
    return std::vector{warm_up(schedule, 0), warm_up(schedule, 1), warm_up(schedule, 2),
                       warm_up(schedule, 3)};
  };
  EXPECT_EQ(warm_ups({4, 2, 8}), (std::vector{10, 8, 6, 4}));
  EXPECT_EQ(warm_ups({4, 2, 4}), (std::vector{8, 8, 6, 4}));
  EXPECT_EQ(warm_ups({4, 2, 8, true}), (std::vector{11, 9, 7, 5}));
  EXPECT_EQ(warm_ups({4, 1, 2}), (std::vector{2, 2, 1, 0}));
}

TEST(Schedule, TakesMicroBatchesThroughEachChunkInGroups) {
  std::string text;
  for (const Action& action : Schedule{2, 2, 4}.actions(1)) {
    text += (action.kind == Action::Kind::forward ? " F" : " B") +
            std::to_string(action.micro_batch) + "." + std::to_string(action.stage / 2);
  }
  EXPECT_EQ(text,
            " F0.0 F1.0 F0.1 B0.1 F1.1 B1.1 F2.0 B0.0 F3.0 B1.0 F2.1 B2.1 F3.1 B3.1 B2.0 B3.0");
}

TEST(Schedule, EvenStagesHaveTheTextbookBubble) {
  for (const int vpp : {1, 2, 5}) {
    const std::vector<StageTime> stages(8 * vpp, {1, 2});
    EXPECT_EQ(std::ranges::max(finish_times({8, vpp, 800'000}, stages)), 3 * (800'000 * vpp + 7));
  }
}

TEST(Schedule, TheClosedFormEqualsTheReplayWhereNothingIsExtrapolated) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const auto [schedule, stages] = random_pipeline(random, 3);
    EXPECT_NEAR(std::ranges::max(finish_times(schedule, stages)),
                finish_by_replay(schedule, stages), 1e-9)
        << trial;
  }
}

TEST(Schedule, TheClosedFormOfMemoryEqualsTheReplay) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const Schedule schedule = random_pipeline(random, 4).first;
    std::vector<StageActivations> stages(schedule.stages());
    for (StageActivations& stage : stages) {
      stage = {.saved = static_cast<double>(1 + random() % 100),
               .working = static_cast<double>(random() % 50)};
    }
    for (int rank = 0; rank < schedule.pp; ++rank) {
      ASSERT_EQ(peak_activations(schedule, stages, rank).total(),
                replay_activations(schedule, stages, rank).total())
          << trial << ' ' << rank;
    }
  }
}

// Table 2 of arXiv 2401.10241: a bubble of (p - 1)(F + B - W), and p micro-batches on the first
// rank.
TEST(Schedule, ATableWithWeightGradientsHasThePublishedBubble) {
  const Schedule schedule{.pp = 4, .micro_batches = 12, .kind = &testing::kZeroBubble};
  const std::vector<StageTime> stages(4, {.forward = 1, .backward = 2, .weight_gradient = 1});
  EXPECT_EQ(std::ranges::max(finish_times(schedule, stages)), 12 * 3 + 3);
  EXPECT_LE(least_finish_time(schedule, stages), 12 * 3 + 3);
  EXPECT_EQ(peak_activations(schedule, std::vector<StageActivations>(4, {.saved = 1}), 0).total(),
            4);
}

TEST(Schedule, ATableThatDeadlocksIsRefused) {
  ScheduleKind reversed = kOneFOneB;
  reversed.actions = [](const Schedule& schedule, int rank) {
    std::vector<Action> table = kOneFOneB.actions(schedule, rank);
    if (rank == 0) std::ranges::reverse(table);
    return table;
  };
  EXPECT_THROW(
      replay({.pp = 2, .micro_batches = 2, .kind = &reversed}, std::vector<StageTime>(2, {1, 2})),
      Error);
}

TEST(Schedule, ExtrapolationFollowsAFullReplayAndRespectsTheBound) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const auto [schedule, stages] = random_pipeline(random, 40);
    const double extrapolated = std::ranges::max(finish_times(schedule, stages));
    EXPECT_NEAR(extrapolated / finish_by_replay(schedule, stages), 1, 0.005) << trial;
    EXPECT_LE(least_finish_time(schedule, stages), extrapolated * (1 + 1e-12)) << trial;
  }
}

}  // namespace
}  // namespace meshwright
