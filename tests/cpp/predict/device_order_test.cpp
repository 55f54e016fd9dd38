#include "meshwright/predict/device_order.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "meshwright/cluster/device_file.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/model/config.h"
#include "meshwright/parallel/stage_sizes.h"
#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/predict/estimate/step_time.h"

namespace meshwright {
namespace {

struct WiredJob {
  WiredJob(const std::string& device, int nodes, int tp, int cp, int pp)
      : cluster{load_device(device), nodes},
        strategy{.tp = tp,
                 .cp = cp,
                 .pp = pp,
                 .etp = tp,
                 .dp = cluster.size() / (tp * cp * pp),
                 .layout = spread_layers(pp, model.num_layers(), 0),
                 .sequence_parallel = tp > 1} {}

  double seconds_in_order(const std::vector<int>& order) const {
    const Profile& profile = profile_of(job);
    const WorkContext context{model, cluster, job, strategy, profile};
    const LayerKinds kinds(model);
    const KernelTimer kernels(cluster, profile.costs);
    const GroupTimers group_timers(cluster, strategy, order);
    const PassTimer timer(kernels, group_timers);
    PricedPipeline pipeline;
    const PricedLayers layers = price_layers(context, timer, describe_layers(context, kinds));
    price_pipeline(context, kinds, layers, pipeline);
    Prediction prediction;
    predict_step_time(context, timer, pipeline, prediction);
    return prediction.step_seconds;
  }

  Model model = load_model("llama-3-8b");
  Job job{.seq_length = 4096, .global_batch_size = 64};
  Cluster cluster;
  Strategy strategy;
};

TEST(DeviceOrder, KeepsTpOnTheFourLinkPairsOfMi250x) {
  const WiredJob run("mi250x", 1, 2, 1, 4);
  const std::vector<int> order =
      Estimator(run.model, run.cluster, run.job, profile_of(run.job)).device_order(run.strategy);
  for (int rank = 0; rank < 8; rank += 2) {
    EXPECT_EQ(run.cluster.device.node.links(order[rank], order[rank + 1]), 4);
  }
}

TEST(DeviceOrder, ThePredictionUsesItAndIsNeverSlowerThanTheDefault) {
  for (const char* device : {"mi250x", "ppu-810e", "v100-sxm"}) {
    for (const auto& [nodes, tp, cp, pp] : std::vector<std::array<int, 4>>{
             {1, 2, 1, 1}, {1, 2, 2, 2}, {1, 4, 1, 2}, {1, 1, 2, 4}, {2, 2, 1, 2}, {2, 4, 2, 1}}) {
      const WiredJob run(device, nodes, tp, cp, pp);
      Estimator estimator(run.model, run.cluster, run.job, profile_of(run.job));
      const double seconds = estimator.predict(run.strategy).step_seconds;
      const std::vector<int> order = estimator.device_order(run.strategy);
      const double by_default = run.seconds_in_order(run.cluster.device.node.ids);
      EXPECT_EQ(seconds, run.seconds_in_order(order));
      EXPECT_EQ(seconds < by_default, !std::ranges::is_sorted(order));
      EXPECT_LE(seconds, by_default);
      EXPECT_LE(estimator.least_step_seconds(run.strategy), seconds);
      // The default leaves some TP pair on one link, where all could have two.
      const bool must_gain = tp == 2 && run.cluster.device.vendor != Vendor::amd;
      EXPECT_TRUE(!must_gain || seconds < by_default) << device;
    }
  }
}

}  // namespace
}  // namespace meshwright
