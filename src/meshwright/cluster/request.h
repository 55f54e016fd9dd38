#pragma once

#include <optional>
#include <string>
#include <vector>

#include "meshwright/cluster/cluster.h"
#include "meshwright/cluster/domains.h"

namespace meshwright {

struct ClusterRequest {
  std::string device;  ///< A built-in name or a device file.
  int nodes = 0;       ///< Hosts.
  // Where they differ from the device's usual node:
  std::optional<int> devices_per_node;
  std::string topology;  ///< A file with a vendor tool's dump, or JSON.
  std::optional<double> inter_node_gbps;
  double oversubscription = 1;
  std::optional<int> devices;        ///< In place of `nodes`.
  std::optional<int> nvlink_domain;  ///< The devices that one switch joins, if not as usual.
};

/// Throws an Error for input that cannot be used, and adds to `warnings` what it had to guess.
Cluster resolve_cluster(const ClusterRequest& request,
                        std::vector<std::string>* warnings = nullptr);
/// The checks of resolve_cluster(), for a Cluster that was made another way.
void require_valid(const Cluster& cluster);

}  // namespace meshwright
