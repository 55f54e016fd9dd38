#include "meshwright/base/text.h"

#include <gtest/gtest.h>

#include "meshwright/base/files.h"
#include "meshwright/base/numbers.h"
#include "support/errors.h"

namespace meshwright {
namespace {

using testing::refuses;

TEST(Text, NamesAFileThatCannotBeRead) {
  EXPECT_TRUE(refuses([] { read_text_file("no/such.json"); }, {"no/such.json", "No such file"}));
  EXPECT_TRUE(refuses([] { read_text_file(MESHWRIGHT_ROOT); }, {"Is a directory"}));
}

TEST(Text, NamesAFileThatCannotBeWritten) {
  EXPECT_TRUE(refuses([] { write_text_file("no/such.json", ""); }, {"no/such.json", "No such"}));
  EXPECT_TRUE(refuses([] { write_text_file("/dev/full", "x"); }, {"free some space"}));
  EXPECT_TRUE(refuses([] { write_text_file("-", ""); }, {"cannot be -", "--json"}));
}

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

TEST(Numbers, ReadsSizesAsTyped) {
  for (const char* text : {"4096", "4_096", "4k", "4K", " 4096.0 ", "4.096e3", "+4096"}) {
    EXPECT_EQ(to_count(text), 4096) << text;
  }
  for (const char* text : {"", "k", "4.5", "4kb", "0x10", "inf", "nan", "1e30", "4,096", "_4",
                           "++4", "4e", "1e-999"}) {
    EXPECT_EQ(to_count(text), std::nullopt) << text;
  }
  EXPECT_TRUE(refuses([] { parse_count("four", "--tp"); }, {"--tp", "\"four\"", "4096"}));
  EXPECT_TRUE(refuses([] { require_count_in(0, 1, 8, "--tp"); }, {"from 1 to 8, but is 0"}));
}

TEST(Numbers, PrintsAndFactors) {
  EXPECT_EQ(with_commas(-1234567), "-1,234,567");
  EXPECT_EQ(with_commas(-123), "-123");
  EXPECT_EQ(divisors(36), (std::vector{1, 2, 3, 4, 6, 9, 12, 18, 36}));
}

}  // namespace
}  // namespace meshwright
