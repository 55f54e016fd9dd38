#include "meshwright/cluster/request.h"

#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/cluster/dumps/dump.h"

namespace meshwright {
namespace {

constexpr double kLeastGbps = 1e-3;
constexpr double kMostGbps = 1e6;

void add_warning(std::vector<std::string>* warnings, std::string warning) {
  if (warnings != nullptr) warnings->push_back(std::move(warning));
}

/// As many copies of `board` as hold `devices` devices, joined only by PCIe.
Topology repeat_board(const Topology& board, int devices) {
  Topology node = Topology::wired(std::vector(devices, std::vector(devices, 0)));
  const int size = board.size();
  for (int a = 0; a < devices; ++a) {
    for (int b = 0; b < devices; ++b) {
      const bool together = a / size == b / size;
      node.direct[a][b] = together ? board.direct[a % size][b % size] : 0;
      node.via_switch[a][b] = together ? board.via_switch[a % size][b % size] : 0;
      node.pcie[a][b] = together ? board.pcie[a % size][b % size] : PcieDistance::sys;
    }
  }
  return node;
}

Topology resize_node(const Device& device, int devices, std::vector<std::string>* warnings) {
  const Topology& usual = device.node;
  if (devices <= usual.size()) return usual.first(devices);
  const bool switched = usual.has_switch() && usual.is_uniform();
  add_warning(warnings,
              fmt::format("the usual {} node has {} devices, so these {} are taken to be {}; give "
                          "--topology if they are not",
                          device.name, usual.size(), devices,
                          switched ? "on one switch" : "such boards, joined by PCIe"));
  return switched ? Topology::switched(devices, usual.via_switch[0][1])
                  : repeat_board(usual, devices);
}

Topology node_from_dump(const ClusterRequest& request, const Device& device,
                        std::vector<std::string>* warnings) {
  TopologyDump dump = load_topology(request.topology);
  for (std::string& warning : dump.warnings) add_warning(warnings, std::move(warning));
  if (dump.vendor && *dump.vendor != device.vendor && device.vendor != Vendor::other) {
    add_warning(warnings, fmt::format("{} describes {} devices, but each of its links is given "
                                      "the speed of one on {}",
                                      request.topology, name_of(*dump.vendor), device.name));
  }
  const int devices = request.devices_per_node.value_or(dump.topology.size());
  if (devices > dump.topology.size()) {
    throw Error(fmt::format("--devices-per-node is {}, but {} describes {} devices", devices,
                            request.topology, dump.topology.size()),
                "leave out --devices-per-node, or give the whole node's topology");
  }
  return dump.topology.first(devices);
}

}  // namespace

void require_valid(const Cluster& cluster) {
  require_count_in(cluster.nodes, 1, limits::kDevices, "--nodes");
  require_count_in(int64_t{cluster.nodes} * cluster.devices_per_node(), 1, limits::kDevices,
                   "the number of devices (--nodes x the devices of a node)");
  const int domain = cluster.devices_in(Tier::domain);
  require_count_in(cluster.hosts_per_domain, 1, domain, "the hosts of a domain");
  if (domain % cluster.hosts_per_domain != 0) {
    throw Error(fmt::format("hosts must be alike, but a domain has {} devices on {} hosts", domain,
                            cluster.hosts_per_domain),
                "correct one of the two");
  }
  require_count_in(cluster.idle_devices, 0, domain - 1, "the idle devices");
  constexpr double kMostOversubscription = 1024;
  require_real_in(cluster.oversubscription, 1, kMostOversubscription, "--oversubscription");
}

Cluster resolve_cluster(const ClusterRequest& request, std::vector<std::string>* warnings) {
  Cluster cluster = {.device = load_device(request.device),
                     .nodes = request.nodes,
                     .oversubscription = request.oversubscription};
  Device& device = cluster.device;
  require_count_in(request.devices_per_node.value_or(1), 1, limits::kDevicesPerNode,
                   "--devices-per-node");
  if (!request.topology.empty()) {
    device.node = node_from_dump(request, device, warnings);
    device.sources["node"] = "given with --topology";
  } else if (request.devices_per_node) {
    device.node = resize_node(device, *request.devices_per_node, warnings);
  }
  if (request.inter_node_gbps) {
    require_real_in(*request.inter_node_gbps, kLeastGbps, kMostGbps, "--inter-node-gbps");
    device.interconnect.inter_node_gbps = *request.inter_node_gbps;
    device.sources["inter_node_gbps"] = "given with --inter-node-gbps";
  }
  require_valid(cluster);
  return cluster;
}

}  // namespace meshwright
