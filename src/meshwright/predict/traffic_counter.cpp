#include "meshwright/predict/traffic_counter.h"

#include <algorithm>

namespace meshwright {

TrafficCounter::TrafficCounter(const Cluster& cluster, const Strategy& strategy,
                               const PassTimer& timer)
    : cluster_(cluster), timer_(timer), groups_(strategy), seconds_(strategy.pp) {}

const CollectiveTimer* TrafficCounter::timer_of(const std::vector<int>& ranks) {
  // Nodes are alike, so a group is moved to the first ones.
  const int per_node = cluster_.devices_in(Tier::domain);
  std::vector<int> devices;
  devices.reserve(ranks.size());
  int node = 0;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (i > 0 && ranks[i] / per_node != ranks[i - 1] / per_node) ++node;
    devices.push_back(node * per_node + timer_.group_timers().device_of(ranks[i]) % per_node);
  }
  const auto [place, is_new] = timers_.try_emplace(devices);
  if (is_new) place->second = CollectiveTimer(cluster_, devices);
  return &place->second;
}

const TrafficCounter::Shapes& TrafficCounter::shapes_of(GroupKind kind, int pp_rank) {
  const auto [place, is_new] = shapes_.try_emplace(kind, seconds_.size());
  if (is_new) {
    for (const std::vector<int>& ranks : groups_.all(kind)) {
      ++place->second[groups_.pp_rank(ranks[0])][timer_of(ranks)];
    }
  }
  return place->second[pp_rank];
}

void TrafficCounter::add(std::span<const Operator> ops, int pp_rank, int64_t times) {
  for (const Operator& op : ops) {
    if (op.kind != OperatorKind::collective) continue;
    seconds_[pp_rank] += static_cast<double>(times) * timer_.seconds(op);
    for (const auto& [timer, groups] : shapes_of(op.group, pp_rank)) {
      engine::add_traffic(traffic_, traffic_group(op.group),
                          timer->payload(op.collective, op.payload), groups * times * op.repeats);
    }
  }
}

void TrafficCounter::add_sends(int from, int to, double bytes, int64_t times) {
  if (from == to) return;
  const auto size = static_cast<int64_t>(bytes);
  Shapes shapes;
  for (const std::vector<int>& pair : groups_.pairs(from, to)) ++shapes[timer_of(pair)];
  double slowest = 0;
  for (const auto& [timer, pairs] : shapes) {
    slowest = std::max(slowest, timer->seconds(Collective::send, size));
    engine::add_traffic(traffic_, traffic_group(GroupKind::pp),
                        timer->payload(Collective::send, size), pairs * times);
  }
  seconds_[from] += static_cast<double>(times) * slowest;
}

double TrafficCounter::communication_seconds() const {
  return std::ranges::max(seconds_);
}

}  // namespace meshwright
