#include "meshwright/base/numbers.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace meshwright {
namespace {

using testing::refuses;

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
