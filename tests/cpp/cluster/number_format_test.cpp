#include "meshwright/cluster/number_format.h"

#include <gtest/gtest.h>

#include "meshwright/cluster/device_file.h"

namespace meshwright {
namespace {

TEST(NumberFormats, AValueCarriesItsShareOfAScale) {
  using enum NumberFormat;
  EXPECT_EQ(bytes_of(fp8), 1);
  EXPECT_EQ(bytes_of(fp8_block), 1 + 4.0 / 128);
  EXPECT_EQ(weight_bytes_of(fp8_block), 1 + 4.0 / (128 * 128));
  EXPECT_EQ(weight_bytes_of(mxfp8), 1 + 1.0 / 32);
  EXPECT_EQ(weight_bytes_of(nvfp4), 0.5 + 1.0 / 16);
}

TEST(NumberFormats, EachDeviceHasThoseOfItsArchitecture) {
  using enum NumberFormat;
  const auto formats_of = [](const char* name) {
    std::vector formats = {fp8, fp8_block, mxfp8, nvfp4};
    std::erase_if(formats, [&](auto format) { return !has_gemms(load_device(name), format); });
    return formats;
  };
  EXPECT_TRUE(formats_of("a100").empty());
  EXPECT_TRUE(formats_of("ascend-a3").empty());
  EXPECT_EQ(formats_of("l40s"), std::vector({fp8}));
  EXPECT_EQ(formats_of("h100"), std::vector({fp8, fp8_block}));
  EXPECT_EQ(formats_of("gb300"), std::vector({fp8, fp8_block, mxfp8, nvfp4}));
  EXPECT_EQ(formats_of("rtx-5090"), std::vector({fp8, fp8_block, nvfp4}));
  EXPECT_EQ(formats_of("mi355x"), std::vector({fp8, fp8_block, mxfp8}));
}

}  // namespace
}  // namespace meshwright
