#pragma once

namespace meshwright {

/// How a device's links perform. Rates are GB/s in one direction.
struct Interconnect {
  /// The GB/s of one fast link, such as one NVLink. The node says how many join a pair.
  double link_gb_per_s = 0;
  /// The GB/s over PCIe, to the host and to devices with no fast link.
  double host_gb_per_s = 0;
  double inter_node_gbps = 0;  ///< Gbit/s of network for each device of the usual node.
  /// Whether the switch can reduce, as with NVLink SHARP.
  bool in_switch_reduction = false;

  /// The share of a fast link's rate that a large ring or tree collective reaches.
  double link_efficiency = 0.85;
  double point_to_point_efficiency = 0.8;  ///< The same share for sends and all-to-all.
  /// The same share for a reduction inside the switch.
  double in_switch_efficiency = 0.65;
  /// The share of the network's rate that a large collective reaches.
  double network_efficiency = 0.9;
  /// The same share for a send between nodes, which has few channels.
  double network_send_efficiency = 0.85;

  /// The fixed cost of one collective, in microseconds.
  double collective_launch_us = 10;
  /// One step of a collective inside a node, in microseconds.
  double link_latency_us = 1;
  /// One step of a collective between nodes, in microseconds.
  double network_latency_us = 5;
  /// The cost of moving a transfer in chunks, in microseconds. One that needs its links for a time
  /// t loses sqrt(t * pipeline_fill_us).
  double pipeline_fill_us = 25;
  /// The GB/s at which a collective copies the rank's own share, which crosses no link.
  double local_copy_gb_per_s = 900;
  /// Cards share the host's bridges and memory: each doubling of a group beyond two divides its
  /// rate over PCIe by 2 to this power.
  double pcie_contention = 0;

  bool operator==(const Interconnect&) const = default;
};

}  // namespace meshwright
