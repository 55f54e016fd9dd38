#include "meshwright/workload/kernel_timer.h"

#include <gtest/gtest.h>

#include "meshwright/cluster/device_file.h"

namespace meshwright {
namespace {

/// 100 TFLOP/s on 100 units and 1 TB/s, with no losses.
Device lossless_device() {
  return {.bf16_tflops = 100,
          .fp8_tflops = 200,
          .hbm_tb_per_s = 1,
          .kernels = {.gemm_efficiency = 1,
                      .fp8_efficiency = 1,
                      .gemm_ramp_depth = 0,
                      .memory_efficiency = 1,
                      .kernel_launch_us = 0}};
}

TEST(KernelTimer, LargeProductsRunAtThePeakAndThinOnesAtTheMemoryRate) {
  const KernelTimer kernels(lossless_device());
  const Operator large = product_operator("", 12800, 25600, 1e5);
  EXPECT_NEAR(kernels.seconds(large), large.flops / 100e12, 1e-5);
  EXPECT_NEAR(kernels.seconds(product_operator("", 12800, 25600, 1e5, 1, NumberFormat::fp8)),
              large.flops / 200e12, 1e-5);
  EXPECT_EQ(kernels.seconds(memory_operator("", 5e9)), 5e-3);
  const Operator thin = product_operator("", 1, 64000, 1e4);
  EXPECT_GT(kernels.seconds(thin), thin.bytes / 1e12);
  EXPECT_LT(kernels.seconds(thin), 1.5 * thin.bytes / 1e12);
}

TEST(KernelTimer, OneTileTooManyCostsMoreThanItsShare) {
  const KernelTimer kernels(lossless_device());
  const double one_wave = kernels.seconds(product_operator("", 128 * 100, 256, 1e5));
  EXPECT_GT(kernels.seconds(product_operator("", 128 * 101, 256, 1e5)), 1.1 * one_wave);
}

TEST(KernelTimer, CommunicationSlowsComputeOnlyWhileItLasts) {
  const KernelTimer kernels(Cluster{load_device("h100-sxm")}, {.overlap_slowdown = 0.25});
  EXPECT_EQ(kernels.overlapped_seconds(10, 4), 11);
  EXPECT_EQ(kernels.overlapped_seconds(3, 8), 8);
  EXPECT_EQ(kernels.overlapped_seconds(3, 0), 3);
}

}  // namespace
}  // namespace meshwright
