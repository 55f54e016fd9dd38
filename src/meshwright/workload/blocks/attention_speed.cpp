#include "meshwright/workload/blocks/attention_speed.h"

#include <algorithm>
#include <cmath>

namespace meshwright {
namespace {

// Fitted to forward kernels on Hopper and Blackwell, from ai-dynamo/aiconfigurator. A window adds
// this many keys to a query's own and its start-up, since their large tiles overhang both edges.
constexpr double kWindowEdgeKeys = 500;
constexpr double kWindowStartKeys = 300;
// The time of a FLOP with heads of 256, and on Blackwell with heads of 64.
constexpr double kWideHeadTime = 0.78;
constexpr double kNarrowHeadTime = 1.2;
// The same before Hopper, by the L40S's kernels. Their matrix units wait less for the softmax.
constexpr double kAmpereNarrowHeadTime = 0.93;

double attention_kernel_efficiency(const WorkContext& context, const HeadShape& shape) {
  const AttentionKernel kernel = context.profile.runtime.attention_kernel;
  if (kernel == AttentionKernel::tuned) return 1;
  const SoftwareCosts& costs = context.profile.costs;
  // Hopper and the data-centre Blackwells each brought matrix instructions that it does not use.
  const int major = static_cast<int>(cuda_capability(context.cluster.device));
  const double flash2 =
      std::pow(costs.flash2_efficiency, major == 9 || major == 10 ? major - 8 : 0);
  constexpr double kLargestFlash1Head = 128;
  const bool is_first = kernel == AttentionKernel::flash1 && shape.kv_heads == shape.heads &&
                        shape.qk_dim <= kLargestFlash1Head;
  return flash2 * (is_first ? costs.flash1_efficiency : 1);
}

/// PyTorch's own context parallelism calls its kernel for one rank's keys at a time, however they
/// travel, and merges the results in plain operators.
double context_parallel_efficiency(const WorkContext& context) {
  if (!passes_keys_in_pytorch(context) ||
      context.profile.runtime.attention_kernel == AttentionKernel::tuned)
    return 1;
  const double local = 1.0 / context.strategy.cp;
  return 1 / (local + (1 - local) / context.profile.costs.torch_cp_efficiency);
}

}  // namespace

bool passes_keys_in_pytorch(const WorkContext& context) {
  return context.strategy.cp > 1 && !context.profile.runtime.has_fused_kernels &&
         context.strategy.cp_comm_type != CpCommType::a2a;
}

double mean_keys(double seq_length, double window) {
  if (window <= 0 || window >= seq_length) return (seq_length + 1) / 2;
  return window - window * (window - 1) / (2 * seq_length);
}

double attention_shape_speed(const Device& device, double depth, double seq_length, double window) {
  constexpr double kHopper = 9;
  constexpr double kBlackwell = 10;
  const double capability = cuda_capability(device);
  // From 1 at the one depth to `time` at the other.
  const auto toward = [depth](double from, double to, double time) {
    return 1 + (time - 1) * std::clamp((depth - from) / (to - from), 0.0, 1.0);
  };
  if (capability < kHopper) return capability > 0 ? 1 / toward(256, 128, kAmpereNarrowHeadTime) : 1;
  // Heads wider than 256 are not measured, and get no such gain.
  double time = depth <= 512 ? toward(320, 512, kWideHeadTime) : 1;
  if (capability >= kBlackwell) time *= toward(256, 128, kNarrowHeadTime);
  if (window > 0 && window < seq_length)
    time *= 1 + kWindowEdgeKeys / (mean_keys(seq_length, window) + kWindowStartKeys);
  return 1 / time;
}

double trainer_attention_speed(const WorkContext& context, const HeadShape& shape) {
  return attention_kernel_efficiency(context, shape) * context_parallel_efficiency(context);
}

}  // namespace meshwright
