#include "meshwright/cluster/domains.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "meshwright/base/units.h"

namespace meshwright {
namespace {

bool spans_hosts(const Cluster& cluster) {
  return cluster.device.nvlink_domain > cluster.devices_in(Tier::host);
}

/// How many of a domain's `most` hosts a job of `hosts` takes.
int segment_of(int hosts, int most) {
  if (hosts <= most) return hosts;
  for (int segment = most; 2 * segment > most; --segment) {
    if (hosts % segment == 0) return segment;
  }
  // The last domain is then not full.
  return ceil_div(hosts, ceil_div(hosts, most));
}

/// `devices` devices, on `segment` hosts of each domain.
Cluster in_segments(Cluster cluster, int devices, int segment) {
  if (spans_hosts(cluster)) {
    Topology& node = cluster.device.node;
    node = Topology::switched(cluster.devices_in(Tier::host) * segment,
                              std::ranges::max(node.via_switch[0]));
    cluster.hosts_per_domain = segment;
  }
  cluster.nodes = ceil_div(devices, cluster.devices_per_node());
  cluster.idle_devices = cluster.devices_in(Tier::network) - devices;
  return cluster;
}

}  // namespace

Cluster with_devices(Cluster cluster, int devices) {
  const int host = cluster.devices_in(Tier::host);
  const int most = std::max(1, cluster.device.nvlink_domain / host);
  return in_segments(std::move(cluster), devices, segment_of(ceil_div(devices, host), most));
}

Cluster with_hosts(Cluster cluster, int hosts) {
  const int devices = hosts * cluster.devices_in(Tier::host);
  return with_devices(std::move(cluster), devices);
}

Device host_device(const Cluster& cluster) {
  Device device = cluster.device;
  device.node = device.node.first(cluster.devices_in(Tier::host));
  return device;
}

std::optional<Cluster> in_round_shares(const Cluster& cluster) {
  const auto taken = static_cast<unsigned>(std::min(cluster.size(), cluster.devices_per_node()));
  if (!spans_hosts(cluster) || (std::has_single_bit(taken) && cluster.size() % taken == 0))
    return std::nullopt;
  const int host = cluster.devices_in(Tier::host);
  const int domain = cluster.device.nvlink_domain;
  const auto share =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(domain, cluster.size()))));
  const int devices = share * std::min(cluster.size() / share, cluster.nodes);
  if (devices == cluster.size() || share % host != 0) return std::nullopt;
  return in_segments(cluster, devices, share / host);
}

}  // namespace meshwright
