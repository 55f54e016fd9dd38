#include "meshwright/commands/order_command.h"

#include "meshwright/base/files.h"
#include "meshwright/base/numbers.h"
#include "meshwright/commands/groups_command.h"
#include "meshwright/report/report.h"

namespace meshwright {

Options options_of(OrderCommand& command) {
  OrderRequest& request = command.request;
  Options options("order",
                  "Find the order of a node's devices that puts each process group on direct "
                  "links, and print the line to export. With no node given, it asks whichever of "
                  "nvidia-smi, ppu-smi, rocm-smi, amd-smi, npu-smi and mx-smi is on PATH.",
                  "meshwright order --ppu-num-per-node 16 --tp 2 --cp 2");
  options.begin_section("Node");
  options
      .add("topology", request.topology, "The output of nvidia-smi topo -m or its like, or JSON.")
      .path();
  options.add("ppu-num-per-node", request.ppu_num_per_node,
              "Use the wiring of a PPU 810E node: all 16 cards, or the first 8.");
  options.add("device", request.device, "Use the usual node of this device, such as mi250x.")
      .path("NAME|FILE");
  options
      .add("devices-order", request.devices_order,
           "Use only these devices, and keep this order unless another is better.")
      .shown_as("ID");
  options.add("vendor", request.vendor,
              "Whose variables to print, where the topology does not say.");

  options.begin_section("Job");
  options.add("world-size", request.world_size, "How many ranks the job has; one node by default.");
  options.add("rank", request.rank, "Order the node that holds this rank; 0 by default.");
  add_grid_options(options, request.grid);

  options.begin_section("Options");
  options.add("work-limit", request.work_limit,
              "Give up the proof after this many steps; " + with_commas(kDefaultOrderWorkLimit) +
                  " by default.");
  options.add("report", command.report, kReportHelp).output();
  return options;
}

OrderResult run(const OrderCommand& command) {
  OrderResult result = find_order(command.request);
  if (!command.report.empty()) write_text_file(command.report, html_report(result));
  return result;
}

void list_fields(Fields& fields, const Topology& topology) {
  fields.name("Topology", "The fast links between each pair of a node's devices.");
  fields.add("ids", topology.ids, "The vendor's id of each device.");
  fields.add("links", topology.link_counts(),
             "The number of fast links between each pair, direct or through a switch.");
  fields.add("via_switch", topology.via_switch, "How many of those links pass through a switch.");
}

void list_fields(Fields& fields, const GroupLinks& group) {
  fields.name("GroupLinks", "The links of the part of a process group that lies on the node.");
  fields.add("name", group.kind, "The kind of group, such as tp.");
  fields.add("ranks", group.ranks, "The group's ranks on this node.");
  fields.add("devices", group.devices, "The vendor's id of each of those ranks' devices.");
  fields.add("linked", group.linked(), "Whether the group has a route over fast links alone.");
  fields.add("weakest_links", group.weakest_links,
             "The fewest fast links on any hop of that route.");
  fields.add("pcie", group.pcie,
             "For a group that is not linked, the farthest PCIe hop that it cannot avoid.");
  fields.add("route", group.route,
             "The devices in the order that data passes them: a ring, or a path for a pipeline or "
             "a group that spans nodes.");
  fields.add("ring_in_rank_order", group.ring_in_rank_order,
             "For CP and PP groups of three or more, whether each rank is linked to the next and "
             "the last to the first.");
  fields.add("spans_nodes", group.spans_nodes, "Whether the group continues on other nodes.");
}

void list_fields(Fields& fields, const OrderResult& result) {
  fields.name("OrderResult",
              "The order of a node's devices, and the links that it gives each group.");
  fields.add("device_order", result.device_order, "The vendor's id of each local rank's device.");
  fields.add("environment", result.environment,
             "The variables to export so that ranks get those devices.");
  fields.add("optimal", result.optimal, "Whether the search proved that no order is better.");
  fields.add("work", result.work, "The number of steps that the search took.");
  fields.add("vendor", result.vendor, "The vendor whose variables are in environment.");
  fields.add("megatron_groups", result.grid.scheme,
             "Which of Megatron's two schemes of process groups was used.");
  fields.add("notes", result.notes, "Advice on applying the order.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
  fields.add("topology", result.topology, "The node as it was read.");
  fields.add("group_links", result.group_links,
             "Each group with two or more ranks on the node, under device_order.");
  fields.add("given_order", result.given_order,
             "The order before the search: the default, or --devices-order.");
  fields.add("given_group_links", result.given_group_links, "The same groups under given_order.");
}

}  // namespace meshwright
