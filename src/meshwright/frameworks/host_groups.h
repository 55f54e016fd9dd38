#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "meshwright/cluster/cluster.h"
#include "meshwright/parallel/strategy.h"

namespace meshwright {

/// On every host but the last, which may have fewer.
inline int ranks_per_host(const Cluster& cluster) {
  return std::min(cluster.size(), cluster.devices_in(Tier::host));
}

/// Which hosts must share a domain, and how to ask Slurm for that. Empty where a domain is a host
/// and the job fills its hosts.
std::vector<std::string> host_group_notes(const Cluster& cluster, const Strategy& strategy);

}  // namespace meshwright
