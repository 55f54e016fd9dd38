#include "meshwright/search/search.h"

#include <algorithm>
#include <string>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "meshwright/base/units.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/model/config.h"
#include "meshwright/parallel/rules.h"
#include "meshwright/search/bounds.h"
#include "meshwright/search/leanest.h"
#include "meshwright/search/score.h"
#include "meshwright/search/ties.h"

namespace meshwright {
namespace {

/// A shallow cut of a real model, on a few devices whose memory is anything from too small to
/// ample.
struct SmallJob {
  Model model;
  Cluster cluster;
  Job job;
  StrategyChoices choices;

  Rules rules() const { return {model, cluster, job, profile_of(job)}; }
  Space space() const { return {rules(), choices}; }
};

SmallJob random_job() {
  SmallJob small;
  small.model = load_model(*rc::gen::element<std::string>(
      "gpt2", "llama-3-8b", "gemma-2-9b", "mixtral-8x7b", "deepseek-v2-lite", "glm-4.5-air"));
  small.model.layers.resize(*rc::gen::element(2, 3, 5, 6, 9));
  small.cluster = {load_device(*rc::gen::element<std::string>("h100-sxm", "a100-40g", "mi250x")),
                   *rc::gen::element(1, 2)};
  Device& device = small.cluster.device;
  device.node = device.node.first(*rc::gen::element(2, 3, 4));
  small.job = {.seq_length = *rc::gen::element(2048, 8192, 16384),
               .global_batch_size = *rc::gen::element(4, 6, 12),
               .framework = *rc::gen::element(Framework::megatron, Framework::megatron,
                                              Framework::mindspeed, Framework::pytorch),
               .optimizer = *rc::gen::element(Optimizer::adam, Optimizer::muon)};
  if (!small.rules().job_problems().empty()) small.job.framework = Framework::megatron;
  small.job.swap_optimizer = *rc::gen::arbitrary<bool>();
  const double state_gib = 18.0 * static_cast<double>(count_parameters(small.model)) / kGiB;
  device.memory_gib =
      6 + state_gib / small.cluster.size() * *rc::gen::element(0.7, 1.2, 1.6, 2.5, 9.0);
  if (*rc::gen::element(1, 0, 0) == 1) small.choices.pp = small.cluster.devices_per_node();
  return small;
}

std::vector<std::pair<Strategy, Prediction>> rows_of(const SearchResult& result) {
  std::vector<std::pair<Strategy, Prediction>> rows;
  for (const Candidate& row : result.best) rows.emplace_back(row.strategy, row.prediction);
  return rows;
}

TEST(Search, ATieGoesToTheMeasuredAndThenToTheSimplerPlan) {
  const SmallJob small{load_model("llama-3-8b"),
                       {load_device("h100-sxm"), 2},
                       {.seq_length = 8192, .global_batch_size = 64}};
  const auto taking = [](double seconds, const Strategy& strategy) {
    return Candidate{strategy, {.step_seconds = seconds}};
  };
  std::vector<Candidate> ranked = {taking(1, {.tp = 16}),  // Over the network.
                                   taking(1.004, {.tp = 2, .pp = 2, .dp = 4}),
                                   taking(1.008, {.tp = 2, .dp = 8}), taking(1.011, {.dp = 16})};
  ranked[0].strategy.rank_order = "tp-cp-ep-pp-dp";
  break_ties(small.space(), ranked);
  std::vector<double> seconds;
  seconds.reserve(ranked.size());
  for (const Candidate& row : ranked) seconds.push_back(row.prediction.step_seconds);
  EXPECT_EQ(seconds, (std::vector{1.008, 1.004, 1.0, 1.011}));
}

TEST(Search, PruningAndThreadsChangeNoPlan) {
  EXPECT_TRUE(rc::check([] {
    const SmallJob small = random_job();
    const Space space = small.space();
    const std::vector<Branch> branches = space.branches().legal;
    const int top = *rc::gen::element(1, 3, 8);
    const bool ties = *rc::gen::arbitrary<bool>();
    const SearchResult whole = search(space, branches, {top, true, 2, ties});
    const SearchResult pruned = search(space, branches, {top, false, 1, ties});
    const SearchResult threaded = search(space, branches, {top, false, 3, ties});
    RC_TAG(whole.best.empty()                                    ? "nothing fits"
           : whole.best[0].strategy.recompute == Recompute::none ? "fits"
                                                                 : "fits with recompute");
    RC_ASSERT((rows_of(pruned) == rows_of(whole)) == true);
    RC_ASSERT((rows_of(threaded) == rows_of(whole)) == true);
    RC_ASSERT(threaded.scored == pruned.scored);
    RC_ASSERT(pruned.scored <= whole.scored);
    if (!ties) RC_ASSERT(std::ranges::is_sorted(whole.best, is_better, &Candidate::prediction));
    for (auto row = whole.best.begin(); row != whole.best.end(); ++row) {
      for (auto later = row; later != whole.best.end(); ++later)
        RC_ASSERT(row->prediction.step_seconds <= kTie * later->prediction.step_seconds);
    }
    for (const Candidate& row : whole.best) {
      RC_ASSERT(row.prediction.fits && small.rules().accepts(row.strategy));
    }
  }));
}

TEST(Search, TheQuickTestOfFitAllowsForSixteenBitMoments) {
  SmallJob small{load_model("llama-3-8b"), {load_device("h100-sxm")}};
  small.job = {.seq_length = 1024,
               .global_batch_size = 2,
               .grad_reduce_in_bf16 = true,
               .optimizer_state_dtype = StateDtype::bf16};
  Device& device = small.cluster.device;
  device.node = device.node.first(2);
  device.memory_gib = 55;  // 14.7 bytes a parameter, where fp32 moments need 16.
  const Space space = small.space();
  ASSERT_FALSE(search(space, space.branches().legal, {}).best.empty());
  EXPECT_TRUE(anything_fits(space));
  EXPECT_EQ(fewest_nodes(space, 1), 1);
}

TEST(Search, NoPredictionIsBelowItsLowerBound) {
  EXPECT_TRUE(rc::check([] {
    const SmallJob small = random_job();
    const Space space = small.space();
    Estimator estimator = space.estimator();
    const Recomputation recomputation = *rc::gen::elementOf(space.recomputations());
    for (const Branch& branch : space.branches().legal) {
      for (Strategy& strategy : space.variants(branch)) {
        strategy.micro_batch = *rc::gen::elementOf(branch.micro_batches);
        const LowerBound plain = lower_bound_of(estimator.layer_costs(strategy), space, strategy);
        if (!space.complete(strategy, recomputation, *rc::gen::elementOf(branch.vpps))) continue;
        const LowerBound bound = lower_bound_of(estimator.layer_costs(strategy), space, strategy);
        strategy.layout = fastest_layout(space, estimator, strategy);
        const Prediction prediction = estimator.predict(strategy);
        RC_ASSERT(plain.step_seconds <= bound.step_seconds * (1 + 1e-12));
        RC_ASSERT(bound.step_seconds <= prediction.step_seconds);
        RC_ASSERT(bound.needed_gib <= needed_gib(fullest_rank(prediction)));
      }
    }
  }));
}

// Here the order that suits the traffic best is not the one in which layers are quickest.
TEST(Search, ALowerBoundHoldsForEitherOrderOfDevices) {
  SmallJob small = {load_model("gpt2"),
                    {load_device("mi250x"), 2},
                    {.seq_length = 16384, .global_batch_size = 12}};
  small.model.layers.resize(6);
  small.cluster.device.node = small.cluster.device.node.first(4);
  const Space space = small.space();
  Estimator estimator = space.estimator();
  for (const Branch& branch : space.branches().legal) {
    for (Strategy& strategy : space.variants(branch)) {
      for (const int micro_batch : branch.micro_batches) {
        strategy.micro_batch = micro_batch;
        if (!space.complete(strategy, {}, 1)) continue;
        strategy.layout = fastest_layout(space, estimator, strategy);
        EXPECT_LE(lower_bound_of(estimator.layer_costs(strategy), space, strategy).step_seconds,
                  estimator.predict(strategy).step_seconds);
      }
    }
  }
}

/// Llama 3 8B in one pipeline of four, where the first rank holds four micro-batches.
class OnePipeline : public ::testing::Test {
 protected:
  Candidate best_within(double memory_gib) {
    small_.cluster.device.memory_gib = memory_gib;
    const Space space = small_.space();
    return search(space, space.branches().legal, {}).best.at(0);
  }

  SmallJob small_ = {load_model("llama-3-8b"),
                     {load_device("h100-sxm"), 1},
                     {.seq_length = 8192, .global_batch_size = 32, .memory_headroom_given = true},
                     {.tp = 1, .cp = 1, .pp = 4, .vpp = 1, .micro_batch = 1}};
};

TEST_F(OnePipeline, ShiftsLayersOffARankThatIsFull) {
  small_.choices.recompute = Recompute::none;
  const Candidate roomy = best_within(1000);
  const Candidate tight = best_within(needed_gib(fullest_rank(roomy.prediction)) - 0.5);
  EXPECT_LT(tight.strategy.layout[0].decoders, roomy.strategy.layout[0].decoders);
  EXPECT_TRUE(tight.prediction.fits);
}

TEST_F(OnePipeline, RecomputesNoMoreLayersThanItMust) {
  small_.choices.layout = "Et*8|t*8|t*8|t*8L";
  small_.choices.recompute = Recompute::full;
  small_.choices.recompute_num_layers = 3;
  const double needed = needed_gib(fullest_rank(best_within(1000).prediction));
  small_.choices.recompute_num_layers.reset();
  EXPECT_EQ(best_within(needed + 0.01).strategy.recompute_num_layers, 3);
  EXPECT_EQ(best_within(needed - 0.01).strategy.recompute_num_layers, 4);
}

}  // namespace
}  // namespace meshwright
