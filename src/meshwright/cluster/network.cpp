#include "meshwright/cluster/network.h"

#include <algorithm>

#include "meshwright/base/units.h"

namespace meshwright {
namespace {

/// Each kind but the wires has one link out of every device and one into it.
constexpr int kPortsPerDevice = 2 * static_cast<int>(LinkKind::wire);
constexpr double kBitsPerByte = 8;

int near_end(const Link& link) {
  return link.from == kOutside ? link.to : link.from;
}

}  // namespace

int link_numbers(const Topology& node) {
  return node.size() * (kPortsPerDevice + node.size());
}

int number_of(const Link& link, const Topology& node) {
  if (link.kind == LinkKind::wire) return (kPortsPerDevice + link.from) * node.size() + link.to;
  const int port = 2 * static_cast<int>(link.kind) + (link.from == kOutside ? 1 : 0);
  return port * node.size() + near_end(link);
}

double bytes_per_second(const Link& link, const Cluster& cluster) {
  const Interconnect& rates = cluster.device.interconnect;
  const Topology& node = cluster.device.node;
  const double nic = rates.inter_node_gbps * kGiga / kBitsPerByte;
  switch (link.kind) {
    case LinkKind::switch_port:
      return std::ranges::max(node.via_switch[near_end(link)]) * rates.link_gb_per_s * kGiga;
    case LinkKind::pcie: return rates.host_gb_per_s * kGiga;
    case LinkKind::nic: return nic;
    case LinkKind::uplink: return nic * node.size() / cluster.oversubscription;
    case LinkKind::wire: break;
  }
  return node.direct[link.from][link.to] * rates.link_gb_per_s * kGiga;
}

std::string link_name(const Link& link, int node, const Cluster& cluster) {
  const auto end_name = [&](int position) -> std::string {
    if (link.kind == LinkKind::uplink) {
      return position == kOutside ? "fabric" : "node " + std::to_string(node);
    }
    if (position != kOutside) {
      return "device " + std::to_string(node * cluster.devices_in(Tier::domain) + position);
    }
    if (link.kind == LinkKind::switch_port) return "switch";
    return link.kind == LinkKind::pcie ? "pcie" : "network";
  };
  return end_name(link.from) + " -> " + end_name(link.to);
}

}  // namespace meshwright
