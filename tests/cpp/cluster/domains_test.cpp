#include <gtest/gtest.h>

#include "meshwright/cluster/collective_timer.h"
#include "meshwright/cluster/request.h"
#include "support/errors.h"

namespace meshwright {
namespace {

Cluster racks(int devices) {
  return resolve_cluster({.device = "gb200", .devices = devices});
}

TEST(Domains, AJobTakesAnEqualShareOfEachRack) {
  for (const auto& [devices, share] :
       {std::pair{4, 4}, {64, 64}, {72, 72}, {96, 48}, {144, 72}, {256, 64}, {1024, 64}}) {
    const Cluster cluster = racks(devices);
    EXPECT_EQ(cluster.devices_in(Tier::host), 4);
    EXPECT_EQ(cluster.devices_in(Tier::domain), share) << devices;
    EXPECT_EQ(cluster.size(), devices);
    EXPECT_EQ(cluster.hosts(), devices / 4);
  }
}

TEST(Domains, EveryJobFitsItsRacksAndCanBeResized) {
  const Cluster rack = racks(72);
  for (int devices = 1; devices < 400; devices += 3) {
    const Cluster cluster = with_devices(rack, devices);
    require_valid(cluster);
    EXPECT_EQ(cluster.size(), devices);
    EXPECT_LE(cluster.devices_in(Tier::domain), 72);
    EXPECT_EQ(with_devices(cluster, 72), rack) << devices;
  }
}

TEST(Domains, RoundSharesLeaveEightOfEachRackIdle) {
  // Nine shares of 64 are also eight full racks, which must not be taken for them.
  for (const int count : {1, 4, 9}) {
    const Cluster part = in_round_shares(racks(72 * count)).value_or(Cluster());
    EXPECT_EQ(part.nodes, count);
    EXPECT_EQ(part.size(), 64 * count);
    EXPECT_EQ(part.devices_in(Tier::domain), 64);
  }
  for (const int devices : {2, 32, 256, 1024}) EXPECT_FALSE(in_round_shares(racks(devices)));
  EXPECT_FALSE(in_round_shares(resolve_cluster({.device = "h100", .nodes = 9})));
}

TEST(Domains, HalfOfEachHostIsHalfOfTheRack) {
  const Cluster cluster = resolve_cluster({.device = "gb200", .nodes = 36, .devices_per_node = 2});
  EXPECT_EQ(cluster.nodes, 2);
  EXPECT_EQ(cluster.hosts_per_domain, 18);
}

TEST(Domains, HostsOfOneRackExchangeAtTheRateOfTheirLinks) {
  const auto gb_per_s = [](int first, int second) {
    return 1 / CollectiveTimer(racks(128), {first, second}).seconds(Collective::send, 1e9);
  };
  EXPECT_EQ(gb_per_s(0, 63), gb_per_s(0, 1));
  EXPECT_GT(gb_per_s(0, 63), 450);
  EXPECT_LT(gb_per_s(63, 64), 100);
}

TEST(Domains, ASmallerDomainCutsAHostIntoBoards) {
  const Topology node =
      resolve_cluster({.device = "h100", .nodes = 1, .nvlink_domain = 4}).device.node;
  EXPECT_EQ(node.links(0, 3), 18);
  EXPECT_EQ(node.links(3, 4), 0);
}

TEST(Domains, RefusesWhatNoMachineHas) {
  using testing::refuses;
  EXPECT_TRUE(refuses([] { resolve_cluster({.device = "gb200", .nodes = 1, .nvlink_domain = 70}); },
                      {"whole hosts", "--nvlink-domain 72"}));
  EXPECT_TRUE(refuses([] { resolve_cluster({.device = "l40s", .nodes = 2, .nvlink_domain = 16}); },
                      {"share none"}));
  EXPECT_TRUE(refuses([] { resolve_cluster({.device = "gb200", .nodes = 1, .devices = 4}); },
                      {"--nodes", "--devices"}));
}

}  // namespace
}  // namespace meshwright
