#include "meshwright/workload/flex_dispatch.h"

#include <set>

#include <gtest/gtest.h>

#include "meshwright/cluster/request.h"

namespace meshwright {
namespace {

struct MeasuredCombine {
  const char* device;
  Dispatcher library;
  int ranks;
  int sms;
  double microseconds;
};

// Derived from the bandwidths in deepseek-ai/DeepEP@94a9f8f6, docs/README_Hybrid-EP.md: 4,096
// tokens of width 7,168, each to 8 experts.
constexpr MeasuredCombine kMeasuredCombines[] = {
    {"b200", Dispatcher::deepep, 8, 16, 1056},     {"b200", Dispatcher::deepep, 8, 32, 609},
    {"b200", Dispatcher::hybridep, 8, 16, 601},    {"gb200", Dispatcher::hybridep, 16, 32, 743},
    {"gb200", Dispatcher::hybridep, 32, 16, 1008}, {"h100", Dispatcher::hybridep, 16, 8, 2055},
    {"h100", Dispatcher::hybridep, 64, 16, 6648}};

TEST(FlexDispatch, TakesAboutTheMeasuredTime) {
  for (const auto& [device, library, ranks, sms, microseconds] : kMeasuredCombines) {
    const Cluster cluster = resolve_cluster({.device = device, .devices = ranks});
    const Job job = {.dispatcher = library, .dispatcher_sms = sms};
    const FlexExchange exchange =
        flex_exchange(cluster, job, {.count = 8 * ranks, .top_k = 8}, ranks, 1, 4096.0 * 7168 * 2);
    EXPECT_NEAR(exchange.seconds * 1e6 / microseconds, 1, 0.15) << device << ' ' << ranks;
  }
}

TEST(FlexDispatch, ATokenTravelsOnceToEachPlaceThatItsGroupsAllow) {
  EXPECT_DOUBLE_EQ(distinct_places({.count = 64, .top_k = 2}, 2), 1.5);
  EXPECT_DOUBLE_EQ(distinct_places({.count = 64, .top_k = 8}, 1), 1);
  Experts grouped = {.count = 256, .top_k = 8};
  EXPECT_GT(distinct_places(grouped, 8), 5);
  grouped.groups = 8;
  grouped.group_top_k = 4;
  EXPECT_LT(distinct_places(grouped, 8), 4);
}

TEST(FlexDispatch, RoundRobinRoutingReachesThePlacesThatDealingTheExpertsOutReaches) {
  for (const int count : {48, 256, 384}) {
    for (const int top_k : {1, 6, 8, 22}) {
      for (const int places : {1, 2, 8, 16}) {
        double reached = 0;
        for (int token = 0; token < count; ++token) {
          std::set<int> own;
          for (int pick = 0; pick < top_k; ++pick)
            own.insert((token * top_k + pick) % count / (count / places));
          reached += static_cast<double>(own.size());
        }
        EXPECT_DOUBLE_EQ(
            distinct_places({.count = count, .top_k = top_k}, places, ExpertChoice::round_robin),
            reached / count)
            << count << ' ' << top_k << ' ' << places;
      }
    }
  }
}

}  // namespace
}  // namespace meshwright
