#include "meshwright/calibrate/run_constants.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/cluster/device_file.h"

namespace meshwright {
namespace {

/// A constant that is fitted: where the fit starts, how far it may plausibly move, as a log, and
/// its ceiling.
template <class Owner>
struct Prior {
  const char* name;
  double Owner::*member;
  double value;
  double spread;
  double most;
};

// Round values, from what each feature does.
constexpr auto kSoftwarePriors = std::to_array<Prior<SoftwareCosts>>({
    {"overlap_slowdown", &SoftwareCosts::overlap_slowdown, 0.25, 0.5, 0.9},
    {"attention_backward_efficiency", &SoftwareCosts::attention_backward_efficiency, 0.85, 0.15,
     1.2},
    {"grouped_product_efficiency", &SoftwareCosts::grouped_product_efficiency, 0.85, 0.15, 1},
    {"split_product_efficiency", &SoftwareCosts::split_product_efficiency, 0.95, 0.05, 1},
    {"fp8_training_efficiency", &SoftwareCosts::fp8_training_efficiency, 1.3, 0.15, 1.55},
    {"elementwise_efficiency", &SoftwareCosts::elementwise_efficiency, 1, 0.1, 1.1},
    {"eager_efficiency", &SoftwareCosts::eager_efficiency, 0.5, 0.3, 1.1},
    {"unfused_attention_efficiency", &SoftwareCosts::unfused_attention_efficiency, 0.8, 0.2, 1.1},
    {"deepep_efficiency", &SoftwareCosts::deepep_efficiency, 0.8, 0.25, 1},
    {"accumulation_exposed", &SoftwareCosts::accumulation_exposed, 0.5, 0.5, 2},
    {"capacity_padding_us", &SoftwareCosts::capacity_padding_us, 300, 0.7, 5000},
    {"rendezvous_us", &SoftwareCosts::rendezvous_us, 10, 0.7, 500},
    {"straggle_per_doubling", &SoftwareCosts::straggle_per_doubling, 0.003, 0.5, 0.05},
    {"dropless_imbalance", &SoftwareCosts::dropless_imbalance, 1.3, 0.2, 4},
    // Kernels that were written for Ampere reach about 60% of the next generation's matrix rate.
    {"flash2_efficiency", &SoftwareCosts::flash2_efficiency, 0.6, 0.15, 1},
    {"flash1_efficiency", &SoftwareCosts::flash1_efficiency, 0.55, 0.2, 1},
    {"mxfp8_efficiency", &SoftwareCosts::mxfp8_efficiency, 0.95, 0.08, 1.1},
    {"torch_gemm_efficiency", &SoftwareCosts::torch_gemm_efficiency, 0.92, 0.06, 1},
    {"ep_overlap_launches", &SoftwareCosts::ep_overlap_launches, 50, 0.5, 200},
    {"ragged_expert_efficiency", &SoftwareCosts::ragged_expert_efficiency, 0.8, 0.4, 1},
    {"mamba_scan_efficiency", &SoftwareCosts::mamba_scan_efficiency, 0.8, 0.3, 1.2},
    {"torch_cp_efficiency", &SoftwareCosts::torch_cp_efficiency, 0.8, 0.25, 1},
    {"sharded_straggle_per_doubling", &SoftwareCosts::sharded_straggle_per_doubling, 0.006, 0.5,
     0.05},
});

static_assert(kSoftwarePriors.size() == member_count<SoftwareCosts>());

constexpr Prior<KernelRates> kSpeedPrior = {"sustained_speed", &KernelRates::sustained_speed,
                                            KernelRates().sustained_speed, 0.2, 1.25};
// Devices of one generation differ in their power limit and cooling.
constexpr double kSiblingSpread = 0.1;
constexpr Prior<KernelRates> kQuantizedPrior = {"quantized_speed", &KernelRates::quantized_speed, 1,
                                                0.15, 2};

/// The prior of a device whose attention was not timed alone: the ratio on the newest one that was.
constexpr double kAttentionOverProducts = 0.7;

template <class Owner>
Unknown unknown_from(const Prior<Owner>& prior) {
  return {prior.value, prior.value, prior.spread, prior.value / 20, prior.most};
}

std::string generation_of(const Device& device) {
  const int major = static_cast<int>(cuda_capability(device));
  return major > 0 ? fmt::format("CUDA {}", major) : device.name;
}

/// A device that has the cores and the clock of its base has that one's constants too.
std::string owner_of(const Device& device) {
  constexpr std::string_view kInherited = "as ";
  const auto source = device.sources.find(kSpeedPrior.name);
  if (source == device.sources.end() || !source->second.starts_with(kInherited)) return device.name;
  std::string base = source->second.substr(kInherited.size());
  const bool is_alike = std::ranges::count(built_in_devices(), base) > 0 &&
                        load_device(base).bf16_tflops == device.bf16_tflops;
  return is_alike ? base : device.name;
}

bool has_timed_attention(const Device& device) {
  const auto source = device.sources.find("attention_efficiency");
  return source != device.sources.end() &&
         (source->second.starts_with("fitted to kernel") || source->second.starts_with("as "));
}

}  // namespace

RunConstants::RunConstants(const std::vector<Run>& runs) {
  for (const Prior<SoftwareCosts>& prior : kSoftwarePriors) {
    constants_.push_back({.name = prior.name, .of_software = prior.member});
    unknowns_.push_back(unknown_from(prior));
  }
  for (const Run& run : runs) {
    const Device& device = run.setting.cluster.device;
    if (owners_.contains(device.name)) continue;
    const std::string& owner = owners_[device.name] = owner_of(device);
    owners_.try_emplace(owner, owner);
    if (std::ranges::count(devices_, owner, &Device::name) == 0)
      add_device(owner == device.name ? device : load_device(owner));
  }
}

void RunConstants::add_device(const Device& device) {
  devices_.push_back(device);
  const std::string generation = generation_of(device);
  if (std::ranges::count(constants_, generation, &Constant::generation) == 0) {
    constants_.push_back(
        {.name = kSpeedPrior.name, .of_device = kSpeedPrior.member, .generation = generation});
    unknowns_.push_back(unknown_from(kSpeedPrior));
  }
  const auto add_own = [&](const Prior<KernelRates>& prior) {
    constants_.push_back({.name = prior.name, .of_device = prior.member, .device = device.name});
    unknowns_.push_back(unknown_from(prior));
  };
  add_own({kSpeedPrior.name, kSpeedPrior.member, 1, kSiblingSpread, 2});
  if (device.fp8_tflops > 0) add_own(kQuantizedPrior);
  if (!has_timed_attention(device)) {
    add_own({"attention_efficiency", &KernelRates::attention_efficiency,
             kAttentionOverProducts * device.kernels.gemm_efficiency, 0.3, 1});
  }
}

RunConstants::Values RunConstants::priors() const {
  Values values;
  for (const Unknown& unknown : unknowns_) values.push_back(unknown.prior);
  return values;
}

bool RunConstants::concerns(size_t constant, const Device& device) const {
  const Constant& which = constants_[constant];
  return which.of_software != nullptr || which.device == owners_.at(device.name) ||
         (!which.generation.empty() && which.generation == generation_of(device));
}

SoftwareCosts RunConstants::apply(const Values& values, Device& device) const {
  SoftwareCosts software;
  const std::string& owner = owners_.at(device.name);
  for (const Constant& constant : constants_) {
    if (constant.device == owner) device.kernels.*constant.of_device = 1;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const Constant& constant = constants_[i];
    if (constant.of_software != nullptr) {
      software.*constant.of_software = values[i];
    } else if (concerns(i, device)) {
      device.kernels.*constant.of_device *= values[i];
    }
  }
  return software;
}

std::vector<FittedConstant> RunConstants::list(const Values& values) const {
  std::vector<FittedConstant> fitted;
  for (size_t i = 0; i < constants_.size(); ++i) {
    const Constant& constant = constants_[i];
    if (constant.of_software != nullptr)
      fitted.push_back({constant.name, unknowns_[i].prior, values[i]});
    if (constant.device.empty()) continue;
    Device device = *std::ranges::find(devices_, constant.device, &Device::name);
    const auto figure_at = [&](const Values& at) {
      apply(at, device);
      return device.kernels.*constant.of_device;
    };
    fitted.push_back({device.name + " " + constant.name, figure_at(priors()), figure_at(values)});
  }
  return fitted;
}

}  // namespace meshwright
