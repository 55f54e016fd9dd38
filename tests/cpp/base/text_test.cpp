#include "meshwright/base/text.h"

#include <gtest/gtest.h>

namespace meshwright {
namespace {

TEST(Text, QuotesForTheShell) {
  EXPECT_EQ(shell_quote("--tp=2"), "--tp=2");
  EXPECT_EQ(shell_quote("Et*3|L"), "'Et*3|L'");
  EXPECT_EQ(shell_quote("it's"), "'it'\\''s'");
  EXPECT_EQ(shell_quote(""), "''");
}

TEST(Text, SuggestsTheNearestName) {
  const std::vector<std::string> names = {"h100-sxm", "h200-sxm", "h800"};
  EXPECT_EQ(nearest_name("H100", names), "h100-sxm");
  EXPECT_EQ(nearest_name("h200-smx", names), "h200-sxm");
  EXPECT_EQ(suggest_name("tpu-v5e", names), "use one of h100-sxm, h200-sxm, h800");
}

TEST(Text, NeverSuggestsAnotherThing) {
  const std::vector<std::string> names = {"h800",        "h200-sxm", "b200",     "deepseek-v2",
                                          "deepseek-v3", "glm-4.5",  "mi300x",   "qwen3-8b",
                                          "qwen3-32b",   "fp8",      "lora-rank"};
  for (const char* other : {"b300", "gb200", "a800", "h20", "h200-nvl", "deepseek-v3.2",
                            "deepseek-r2", "deepseek", "glm-4", "glm-5", "mi300a", "qwen3-4b",
                            "qwen3.5-8b", "qwen3-vl-32b", "fp4", "lora-alpha"}) {
    EXPECT_EQ(nearest_name(other, names), "") << other;
  }
  EXPECT_EQ(nearest_name("deepsek_V3", names), "deepseek-v3");
  EXPECT_EQ(nearest_name("qwen3-23b", names), "qwen3-32b");
}

}  // namespace
}  // namespace meshwright
