#include "meshwright/frameworks/megatron/read/launch_problems.h"

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/transformer_engine.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {

std::vector<Problem> unavailable_flags(const Launch& launch, const Device& device) {
  std::vector<Problem> problems;
  if (launch.flags.contains("moe-grouped-gemm") && !has_grouped_gemm(device)) {
    problems.push_back(
        {fmt::format("--moe-grouped-gemm needs compute capability 8.0, but {} has {:.1f}",
                     device.name, cuda_capability(device)),
         groups_gemms_by_default(profile_of(launch.job)) ? "use --no-moe-grouped-gemm"
                                                         : "drop --moe-grouped-gemm"});
  }
  // Trainers on top of MindSpeed add flags of their own, and a log lists arguments that no flag
  // sets.
  if (launch.job.framework != Framework::megatron || launch.is_log) return problems;
  const Profile& profile = profile_of(launch.job);
  for (const auto& [name, value] : launch.flags) {
    if (!lacks_flag(profile, name)) continue;
    problems.push_back(
        {fmt::format("{} has no --{}", profile.title, name), "drop it, or use a later release"});
  }
  // What else meshwright.integrations.megatron refuses is a rule of the job or the strategy.
  for (const char* name : {"async-save", "embedding-min-norm", "optimizer-cuda-graph",
                           "use-precision-aware-optimizer", "use-torch-fsdp2"}) {
    if (!launch.job.swap_optimizer || !launch.flags.contains(name)) continue;
    problems.push_back({fmt::format("--swap-optimizer conflicts with --{}", name),
                        fmt::format("drop --swap-optimizer, or --{}", name)});
  }
  const auto optimizer = launch.flags.find("optimizer");
  if (has_quirk(profile, "dist_muon") && launch.flags.contains("use-distributed-optimizer") &&
      optimizer != launch.flags.end() && optimizer->second.ends_with("muon")) {
    problems.push_back(
        {fmt::format("{} refuses --use-distributed-optimizer with Muon", profile.title),
         "drop it, and use --optimizer dist_muon"});
  }
  return problems;
}

std::vector<Problem> refused_variables(const Launch& launch, const Device& device) {
  const auto connections = launch.environment.find("CUDA_DEVICE_MAX_CONNECTIONS");
  if (connections == launch.environment.end() || launch.job.framework != Framework::megatron ||
      launch.dialect == LaunchDialect::early)
    return {};
  const bool has_one = connections->second == "1";
  if (launch.flags.contains("use-megatron-fsdp") || launch.flags.contains("use-torch-fsdp2")) {
    if (!has_one) return {};
    return {{"FSDP refuses CUDA_DEVICE_MAX_CONNECTIONS=1, which the launch sets",
             "export CUDA_DEVICE_MAX_CONNECTIONS=32"}};
  }
  // The rule is in validate_args(), which only Megatron's own entry points call.
  const Strategy& strategy = launch.strategy;
  if (has_one || launch.dialect != LaunchDialect::megatron || !orders_by_hardware_queue(device) ||
      (strategy.tp == 1 && strategy.cp == 1) || strategy.overlap.ep)
    return {};
  return {{fmt::format("before Blackwell, TP and CP need CUDA_DEVICE_MAX_CONNECTIONS=1, but the "
                       "launch sets it to {}",
                       excerpt(connections->second)),
           "export CUDA_DEVICE_MAX_CONNECTIONS=1"}};
}

}  // namespace meshwright
