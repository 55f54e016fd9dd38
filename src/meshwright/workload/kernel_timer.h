#pragma once

#include <array>
#include <cmath>

#include "meshwright/cluster/cluster.h"
#include "meshwright/parallel/software_costs.h"
#include "meshwright/workload/operator.h"

namespace meshwright {

/// The time of every operator but collectives. Both engines go by it.
class KernelTimer {
 public:
  /// Kernels run alone, as a benchmark runs them.
  explicit KernelTimer(const Device& device);
  /// Kernels within a job on this cluster: at the sustained speed of its slowest device.
  KernelTimer(const Cluster& cluster, const SoftwareCosts& software);

  double seconds(const Operator& op) const;
  /// The host's time to issue it.
  double host_seconds(const Operator& op) const { return op.launches * host_launch_seconds_; }

  /// How long a blocking collective waits for the last of its ranks.
  double rendezvous_seconds(int ranks) const { return rendezvous_seconds_ * std::log2(ranks); }
  /// The share of its speed that compute keeps while a collective runs beside it.
  double rate_beside_communication() const { return rate_beside_communication_; }
  /// The time until both are done, when they start together.
  double overlapped_seconds(double compute, double communication) const;

 private:
  double product_seconds(const Operator& op) const;
  double attention_seconds(const Operator& op) const;

  double compute_units_;
  std::array<double, kNumberFormats.size()> gemm_rates_{};
  double attention_rate_;
  double memory_rate_;
  double host_link_rate_;
  double ramp_depth_;
  double launch_seconds_;
  double host_launch_seconds_;
  double rate_beside_communication_ = 1;
  double accumulation_exposed_ = 0;
  double rendezvous_seconds_ = 0;
};

}  // namespace meshwright
