#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "meshwright/base/names.h"
#include "meshwright/cluster/interconnect.h"
#include "meshwright/cluster/topology.h"

namespace meshwright {

enum class Vendor { nvidia, amd, ascend, ppu, other };
constexpr auto names_of(Vendor /*tag*/) {
  return std::array{"nvidia", "amd", "ascend", "ppu", "other"};
}

/// How close kernels come to a device's peaks. The defaults are the middle of the measured devices.
struct KernelRates {
  /// The share of the 16-bit peak that a large GEMM reaches.
  double gemm_efficiency = 0.8;
  /// The share of the fp8 peak, with one scale for each tensor.
  double fp8_efficiency = 0.63;
  /// The fixed cost of a GEMM's tile, as extra elements of the inner dimension.
  double gemm_ramp_depth = 150;
  /// The share of the 16-bit peak that flash attention reaches on long sequences.
  double attention_efficiency = 0.55;
  double memory_efficiency = 0.8;  ///< The share of HBM bandwidth that a kernel reaches.
  /// The least time that a kernel occupies the device, in microseconds.
  double kernel_launch_us = 3;
  /// A kernel's speed during training over its speed in a benchmark.
  double sustained_speed = 0.9;
  /// The host's time to issue one operator from PyTorch, in microseconds.
  double host_launch_us = 40;
  /// The share of the fp8 peak, with a scale for each block.
  double fp8_block_efficiency = 0.6;
  /// The share of the fp4 peak that a large GEMM reaches.
  double fp4_efficiency = 0.5;
  /// The sustained speed of fp8 and fp4 GEMMs over that of 16-bit ones, since they draw different
  /// power.
  double quantized_speed = 1;

  bool operator==(const KernelRates&) const = default;
};

/// How far predicted step times for a device were from measured ones.
struct Accuracy {
  int runs = 0;            ///< The number of measured runs; 0 if it was never validated.
  double mean_error = 0;   ///< The mean absolute error; 0.05 is 5%.
  double worst_error = 0;  ///< The largest error, as a fraction.
  std::string method;      ///< Which runs, and whether they were left out of the fit.
  /// The traits of the runs of a calibration, such as "TP of 2 to 4". Similar jobs get narrower
  /// ranges.
  std::vector<std::string> calibrated_to;

  bool operator==(const Accuracy&) const = default;
};

/// What one rank gets, and the node that it usually comes in.
struct Device {
  std::string name;  ///< The name that answers use.
  /// It picks the environment variables and the default framework: nvidia, amd, ascend, ppu or
  /// other.
  Vendor vendor = Vendor::other;
  double bf16_tflops = 0;   ///< The dense peak of 16-bit GEMMs, in TFLOP/s.
  double fp8_tflops = 0;    ///< The dense fp8 peak in TFLOP/s; 0 if there is no fp8.
  bool has_bf16 = true;     ///< False for a device that has only fp16.
  double memory_gib = 0;    ///< The memory that a job can use, in GiB.
  double hbm_tb_per_s = 0;  ///< The memory bandwidth, in TB/s.
  /// How many tiles of a GEMM run at once: SMs, CUs or AI cores.
  int compute_units = 100;
  KernelRates kernels;        ///< How close kernels come to the peaks.
  Interconnect interconnect;  ///< How the links perform.
  Topology node;              ///< The devices of one host, and their links.
  Accuracy accuracy;          ///< How far predictions were from measured runs.
  /// Where each figure comes from, by its key in a device file. One that begins with "guess" is
  /// named among the assumptions.
  std::map<std::string, std::string> sources;
  /// CUDA's, such as 9.0 for Hopper. It decides which kernels exist. At 0, an NVIDIA device is
  /// taken for the oldest that has its number formats.
  double compute_capability = 0;
  double fp4_tflops = 0;  ///< The dense fp4 peak in TFLOP/s; 0 if there is no fp4.
  /// How many devices one switch joins, where that is more than a host has; else 0.
  int nvlink_domain = 0;

  bool operator==(const Device&) const = default;
};

/// For an NVIDIA device that states none, the oldest that has its number formats. 0 for others.
inline double cuda_capability(const Device& device) {
  if (device.vendor != Vendor::nvidia) return 0;
  if (device.compute_capability > 0) return device.compute_capability;
  if (device.fp4_tflops > 0) return 10.0;
  if (device.fp8_tflops > 0) return device.node.has_switch() ? 9.0 : 8.9;
  return device.has_bf16 ? 8.0 : 7.0;
}

}  // namespace meshwright
