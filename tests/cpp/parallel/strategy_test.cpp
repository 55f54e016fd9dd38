#include <gtest/gtest.h>

#include "meshwright/parallel/strategy_fields.h"

namespace meshwright {
namespace {

DpSharding sharding_read_from(const char* text) {
  const Json json = Json::parse(text, "plan");
  Strategy strategy;
  read_member(JsonField(json, "plan"), strategy);
  return strategy.sharding();
}

TEST(Strategy, TurningTheDistributedOptimizerOffEndsAllSharding) {
  using enum DpSharding;
  for (const DpSharding level : {none, optimizer, gradients, parameters}) {
    Strategy strategy;
    strategy.set_sharding(level);
    EXPECT_EQ(strategy.sharding(), level);
    EXPECT_EQ(strategy.distributed_optimizer, level != none);
    strategy.distributed_optimizer = false;
    EXPECT_EQ(strategy.sharding(), none);
    EXPECT_FALSE(choices_of(strategy).dp_sharding);
  }
}

TEST(Strategy, ReadsItsShardingFromEitherKey) {
  using enum DpSharding;
  EXPECT_EQ(sharding_read_from("{}"), optimizer);
  EXPECT_EQ(sharding_read_from(R"({"distributed_optimizer": false})"), none);
  EXPECT_EQ(sharding_read_from(R"({"dp_sharding": "none"})"), none);
  EXPECT_EQ(sharding_read_from(R"({"dp_sharding": "gradients"})"), gradients);
  EXPECT_EQ(sharding_read_from(R"({"distributed_optimizer": false, "dp_sharding": "optimizer"})"),
            none);
  EXPECT_EQ(sharding_read_from(R"({"distributed_optimizer": false, "dp_sharding": "parameters"})"),
            parameters);
}

}  // namespace
}  // namespace meshwright
