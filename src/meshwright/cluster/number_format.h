#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "meshwright/cluster/device.h"

namespace meshwright {

enum class NumberFormat : uint8_t { fp32, bf16, fp16, fp8 };

struct NumberFormatRow {
  const char* name;
  int bits;
  int scale_block = 0;  ///< How many values share one scale; 0 is a whole tensor, or no scale.
  int scale_bits = 0;
  int alignment = 1;  ///< It must divide each side of a GEMM.
  // A device's peak for GEMMs in the format, and the share of it that they reach. Null for a
  // format that only stores.
  double Device::*peak_tflops = nullptr;
  double KernelRates::*efficiency = nullptr;
  bool Device::*is_present = nullptr;  ///< Where a peak that it shares does not tell.
};

/// In the order of NumberFormat.
inline constexpr auto kNumberFormats = std::to_array<NumberFormatRow>({
    {.name = "fp32", .bits = 32},
    {.name = "bf16",
     .bits = 16,
     .peak_tflops = &Device::bf16_tflops,
     .efficiency = &KernelRates::gemm_efficiency,
     .is_present = &Device::has_bf16},
    {.name = "fp16",
     .bits = 16,
     .peak_tflops = &Device::bf16_tflops,
     .efficiency = &KernelRates::gemm_efficiency},
    {.name = "fp8",
     .bits = 8,
     .scale_bits = 32,
     .alignment = 16,
     .peak_tflops = &Device::fp8_tflops,
     .efficiency = &KernelRates::fp8_efficiency},
});

constexpr const NumberFormatRow& row_of(NumberFormat format) {
  return kNumberFormats[static_cast<size_t>(format)];
}

/// For one value, with its share of a scale.
constexpr double bytes_of(NumberFormat format) {
  const NumberFormatRow& row = row_of(format);
  return (row.bits + (row.scale_block > 0 ? 1.0 * row.scale_bits / row.scale_block : 0)) / 8;
}

/// Whether tensors are cast to it, with scales, from a 16-bit original.
constexpr bool is_quantized(NumberFormat format) {
  return row_of(format).scale_bits > 0;
}

inline bool has_gemms(const Device& device, NumberFormat format) {
  const NumberFormatRow& row = row_of(format);
  return row.peak_tflops != nullptr && device.*row.peak_tflops > 0 &&
         (row.is_present == nullptr || device.*row.is_present);
}

}  // namespace meshwright
