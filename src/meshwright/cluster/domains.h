#pragma once

#include <optional>

#include "meshwright/cluster/cluster.h"

// How a job's devices lie on hosts, and on the NVLink domains that join hosts.

namespace meshwright {

/// The same kind of cluster, for a job of this size. Where domains span hosts, the job takes an
/// equal share of each, and the largest that divides it: 256 devices take 64 of each 72.
Cluster with_devices(Cluster cluster, int devices);
Cluster with_hosts(Cluster cluster, int hosts);
/// The cluster's device with one host as its node, as a device file has it.
Device host_device(const Cluster& cluster);
/// Where domains span hosts and the job's share of each is no power of two, so that large groups
/// straddle them: the largest part of the cluster that takes such a share of each.
std::optional<Cluster> in_round_shares(const Cluster& cluster);

}  // namespace meshwright
