// What docs/extending.md promises: a new schedule or tier reaches both engines by itself.

#include <gtest/gtest.h>

#include "meshwright/predict/lowering/link_engine.h"
#include "meshwright/predict/training_step.h"
#include "meshwright/tasks/simulate.h"
#include "support/one_job.h"
#include "support/other_schedules.h"

namespace meshwright {
namespace {

struct StepsOfBothEngines {
  double fast;
  double links;
};

StepsOfBothEngines steps_under(const ScheduleKind& kind, int vpp) {
  testing::OneJob one("llama-3.1-8b",
                      {.pp = 4, .vpp = vpp, .dp = 2, .overlap = {.grad_reduce = true}});
  one.job.global_batch_size = 16;
  Profile profile = profile_of(one.job);
  profile.schedule = &kind;
  Estimator estimator(one.model, one.cluster, one.job, profile);
  Prediction prediction = estimator.predict(one.strategy);
  const double fast = prediction.step_seconds;
  const TrainingStep step(one.model, one.cluster, one.job, profile, one.strategy,
                          estimator.device_order(one.strategy));
  run_on_links(write_programs(step), one.cluster, {}, prediction);
  return {fast, prediction.step_seconds};
}

TEST(Seams, BothEnginesFollowAnotherTableOfActions) {
  const StepsOfBothEngines usual = steps_under(kOneFOneB, 1);
  const StepsOfBothEngines split = steps_under(testing::kZeroBubble, 1);
  EXPECT_LT(split.fast, 0.95 * usual.fast);
  EXPECT_NEAR(split.links / split.fast, 1, 0.03);
  const StepsOfBothEngines folded = steps_under(testing::kFolded, 2);
  EXPECT_NEAR(folded.links / folded.fast, 1, 0.03);
}

TEST(Seams, HostsShareADomainAndAJobMayLeaveDevicesIdle) {
  const testing::OneJob one("llama-3.1-8b", {.dp = 6});
  Setting setting{one.model,
                  one.cluster,
                  {.seq_length = 4096,
                   .global_batch_size = 12,
                   .framework = Framework::mindspeed,
                   .swap_optimizer = true}};
  setting.cluster.idle_devices = 2;
  const Plan whole = simulate(setting, one.strategy).plan;
  setting.cluster.hosts_per_domain = 2;
  const Plan halves = simulate(setting, one.strategy, {.engine = Engine::links}).plan;
  EXPECT_EQ(halves.environment.at("CUDA_VISIBLE_DEVICES"), "0,1,2,3");
  EXPECT_DOUBLE_EQ(halves.prediction.host_memory_gib / 4, whole.prediction.host_memory_gib / 6);
}

}  // namespace
}  // namespace meshwright
