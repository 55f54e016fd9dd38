#include <cmath>
#include <vector>

#include <gtest/gtest.h>

#include "meshwright/base/units.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/predict/inference_step.h"
#include "meshwright/tasks/simulate.h"
#include "support/errors.h"

namespace meshwright {
namespace {

using engine::Domain;
using TrafficList = std::vector<engine::Traffic>;

// Llama 3.1 8B.
constexpr int64_t kServedLayers = 32;
constexpr int64_t kQueryHeads = 32;
constexpr int64_t kKeyValueHeads = 8;
constexpr int64_t kHeadBytes = int64_t{128} * 2;

JobRequest serving(int cp, int tp = 1, const char* model = "llama-3.1-8b") {
  return {.model = model,
          .cluster = {.device = "h100-sxm", .nodes = ceil_div(cp * tp, 8)},
          .choices = {.tp = tp, .cp = cp}};
}

Inference prefill_of(int tokens, int cached, CpAlgorithm algorithm = CpAlgorithm::automatic) {
  return {.new_tokens = tokens, .cached_tokens = cached, .cp_algorithm = algorithm};
}

Inference decode_of(int cached, int batch) {
  return {.phase = InferencePhase::decode, .cached_tokens = cached, .batch = batch};
}

void expect_ring_bytes(const Inference& inference, int64_t bytes) {
  const SimulateResult fast = simulate_inference(serving(4), inference);
  EXPECT_EQ(fast.report.traffic, (TrafficList{{"cp", Domain::in_node, bytes}}));
  const auto& [model, cluster, job] = fast.setting;
  const engine::RunResult run = engine::run(
      InferenceStep(model, cluster, job, profile_of(job), fast.plan.strategy, *fast.inference)
          .write_programs(),
      cluster);
  EXPECT_EQ(run.chips.size(), 4U);
  EXPECT_EQ(run.traffic, fast.report.traffic);
  EXPECT_EQ(run.bytes_sent, bytes);
  EXPECT_EQ(run.bytes_received, bytes);
}

TEST(Inference, BytesSentAndReceivedAreTheClosedForm) {
  const int64_t steps = kServedLayers * 3;
  const int64_t key_and_value = 2 * kKeyValueHeads * kHeadBytes;
  expect_ring_bytes(prefill_of(4096, 0, CpAlgorithm::pass_kv), steps * 4096 * key_and_value);
  expect_ring_bytes(prefill_of(1024, 8192, CpAlgorithm::pass_kv), steps * 9216 * key_and_value);
  // Queries go round, and partial outputs come back with one fp32 log-sum-exp each.
  const int64_t query_and_output = kQueryHeads * (2 * kHeadBytes + 4);
  expect_ring_bytes(prefill_of(1024, 8192, CpAlgorithm::pass_q), steps * 1024 * query_and_output);
  expect_ring_bytes(decode_of(8192, 8), steps * 8 * query_and_output);
  expect_ring_bytes(decode_of(8192, 5), steps * 8 * query_and_output);  // Padded.
}

TEST(Inference, OneChipHasNoTraffic) {
  for (const Engine engine : {Engine::fast, Engine::links}) {
    const SimulateResult result = simulate_inference(serving(1), decode_of(100, 1), {engine});
    EXPECT_TRUE(result.report.traffic.empty());
    EXPECT_EQ(result.plan.prediction.compute_seconds, result.plan.prediction.step_seconds);
  }
}

TEST(Inference, PrefillComputesFasterOnALongerRing) {
  for (const Engine engine : {Engine::fast, Engine::links}) {
    for (const int tokens : {4096, 131072}) {
      double previous = INFINITY;
      for (const int cp : {2, 4, 8}) {
        const double seconds = simulate_inference(serving(cp), prefill_of(tokens, 0), {engine})
                                   .plan.prediction.compute_seconds;
        EXPECT_LT(seconds, previous);
        previous = seconds;
      }
    }
  }
}

TEST(Inference, AutoPassesQueriesOnlyOverALongCache) {
  const auto chosen = [](int tokens, int cached) {
    return simulate_inference(serving(4, 8), prefill_of(tokens, cached)).inference->cp_algorithm;
  };
  EXPECT_EQ(chosen(65536, 0), CpAlgorithm::pass_kv);
  EXPECT_EQ(chosen(256, 65536), CpAlgorithm::pass_q);
}

TEST(Inference, TheEnginesAgreeForEveryKindOfModel) {
  for (const char* model : {"llama-3.1-8b", "gemma-2-9b", "mixtral-8x7b", "deepseek-v3"}) {
    for (const Inference& inference :
         {prefill_of(30000, 0), prefill_of(999, 70000, CpAlgorithm::pass_q), decode_of(70000, 3)}) {
      JobRequest request = serving(4, 2, model);
      request.cluster.nodes = 2;
      request.choices.pp = 2;
      if (model[0] == 'd') request.choices.ep = 4;
      const SimulateResult fast = simulate_inference(request, inference);
      const SimulateResult links = simulate_inference(request, inference, {Engine::links});
      EXPECT_EQ(fast.report.traffic, links.report.traffic) << model;
      EXPECT_NEAR(fast.plan.prediction.step_seconds / links.plan.prediction.step_seconds, 1, 1e-6);
    }
  }
}

TEST(Inference, ASmallReplicaGetsTheBestLinksOfItsNode) {
  JobRequest request = serving(2);
  request.cluster.device = "v100-sxm";
  const SimulateResult result = simulate_inference(request, prefill_of(8192, 0));
  const std::vector<int>& order = result.plan.device_order;
  ASSERT_EQ(order.size(), 2U);
  EXPECT_EQ(result.setting.cluster.device.node.links(order[0], order[1]), 2);  // 0 and 1 have one.
}

TEST(Inference, EachStageIsTimedOnItsOwnLinks) {
  // The third stage's ring spans two nodes, and the others do not.
  JobRequest request = serving(3);
  request.cluster.nodes = 2;
  request.choices.pp = 4;
  const Inference inference = prefill_of(300, 120000, CpAlgorithm::pass_kv);
  EXPECT_NEAR(
      simulate_inference(request, inference).plan.prediction.step_seconds /
          simulate_inference(request, inference, {Engine::links}).plan.prediction.step_seconds,
      1, 1e-6);
}

TEST(Inference, WarnsOfASlowDeviceThatIsNotInUse) {
  const SimulateResult result =
      simulate_inference(serving(2), prefill_of(1024, 0), {.slow_devices = {{1, 2}, {7, 2}}});
  ASSERT_EQ(result.warnings.size(), 1U);
  EXPECT_NE(result.warnings[0].find("device 7"), std::string::npos);
}

TEST(Inference, TheCacheIsSpreadOverHeadsAndRanks) {
  const auto cache_bytes = [](const JobRequest& request) {
    return *simulate_inference(request, decode_of(65535, 2)).kv_cache_gib * kGiB;
  };
  const double tokens = 2 * 65536;
  EXPECT_EQ(cache_bytes(serving(4, 2)),
            kServedLayers * tokens * 2 * kKeyValueHeads * kHeadBytes / 8);
  // Past one key-value head a rank, more TP saves nothing. MLA keeps one latent on every rank.
  EXPECT_EQ(cache_bytes(serving(1, 16)), cache_bytes(serving(1, 8)));
  EXPECT_EQ(cache_bytes(serving(1, 8, "deepseek-v3")), 61 * tokens * (512 + 64) * 2);
  // Every other layer keeps a window of 4,096 tokens.
  EXPECT_EQ(cache_bytes(serving(1, 1, "gemma-2-9b")), 21 * (tokens + 2 * 4096) * 2 * 8 * 256 * 2);
}

TEST(Inference, ASweepShowsWhereItFirstFitsAndWhereMoreChipsStopHelping) {
  const SimulateResult result = sweep_cp(serving(1), prefill_of(1 << 20, 0), {64, 1, 8, 1024});
  JobRequest open = serving(1);
  open.choices.cp.reset();
  EXPECT_EQ(sweep_cp(open, prefill_of(1 << 20, 0), {64, 1, 8, 1024}).plan.strategy.cp, 64);
  EXPECT_TRUE(result.problem);  // Its own size, CP 1, does not fit.
  const std::vector<CpSweepRow>& rows = result.cp_sweep;
  ASSERT_EQ(rows.size(), 4U);
  EXPECT_TRUE(!rows[0].prediction.fits && rows[1].prediction.fits);
  EXPECT_NEAR(rows[1].speedup, 7.7, 0.3);
  EXPECT_EQ(rows[2].nodes, 8);
  EXPECT_LT(rows[3].speedup, rows[2].speedup);
}

TEST(Inference, RefusesWhatCannotBeServed) {
  using testing::refuses;
  JobRequest small = serving(16);
  small.cluster.nodes = 1;
  EXPECT_TRUE(refuses([&] { simulate_inference(small, {}); }, {"takes 16 devices", "--nodes 2"}));
  EXPECT_TRUE(refuses([] { simulate_inference(serving(1, 3), {}); }, {"--tp", "32 attention"}));
  EXPECT_TRUE(refuses([] { simulate_inference(serving(1), prefill_of(0, 5)); }, {"--new-tokens"}));
}

}  // namespace
}  // namespace meshwright
