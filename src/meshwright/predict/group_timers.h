#pragma once

#include <array>
#include <optional>
#include <vector>

#include "meshwright/cluster/collective_timer.h"
#include "meshwright/parallel/rank_groups.h"

namespace meshwright {

/// Ranks on devices, and what each kind of group can then do. Ranks wait for each other, so the
/// slowest group of a kind, at each collective, stands for all of them.
class GroupTimers {
 public:
  /// `device_order` has, for each local rank, the position of its device in the node. With
  /// `only_pp_rank`, the groups of other pipeline ranks do not count.
  GroupTimers(const Cluster& cluster, const Strategy& strategy, std::vector<int> device_order,
              std::optional<int> only_pp_rank = {});

  const std::vector<int>& device_order() const { return device_order_; }
  /// The cluster's number for a rank's device.
  int device_of(int rank) const;

  /// For the kinds that operators name.
  const CollectiveTimer& timer(GroupKind kind) const { return timers_[static_cast<size_t>(kind)]; }
  /// One message between neighbouring pipeline ranks; the last and the first are neighbours too.
  double send_seconds(int from, int to, double bytes) const;

 private:
  CollectiveTimer slowest(const Cluster& cluster,
                          const std::vector<std::vector<int>>& groups) const;

  std::vector<int> device_order_;
  std::array<CollectiveTimer, names_of(GroupKind{}).size()> timers_;
  std::vector<CollectiveTimer> boundary_timers_;
  std::vector<size_t> timer_of_boundary_;
};

}  // namespace meshwright
