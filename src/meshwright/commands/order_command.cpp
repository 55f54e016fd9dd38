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
  fields.add("ids", topology.ids);
  fields.add("links", topology.link_counts());
  fields.add("via_switch", topology.via_switch);
}

void list_fields(Fields& fields, const GroupLinks& group) {
  fields.name("GroupLinks", "The links of the part of a process group that lies on the node.");
  fields.add("name", group.kind);
  fields.add("ranks", group.ranks);
  fields.add("devices", group.devices);
  fields.add("linked", group.linked());
  fields.add("weakest_links", group.weakest_links);
  fields.add("pcie", group.pcie);
  fields.add("route", group.route);
  fields.add("ring_in_rank_order", group.ring_in_rank_order);
  fields.add("spans_nodes", group.spans_nodes);
}

void list_fields(Fields& fields, const OrderResult& result) {
  fields.name("OrderResult",
              "The order of a node's devices, and the links that it gives each group.");
  fields.add("device_order", result.device_order);
  fields.add("environment", result.environment);
  fields.add("optimal", result.optimal);
  fields.add("work", result.work);
  fields.add("vendor", result.vendor);
  fields.add("megatron_groups", result.grid.scheme);
  fields.add("notes", result.notes);
  fields.add("warnings", result.warnings);
  fields.add("topology", result.topology);
  fields.add("group_links", result.group_links);
  fields.add("given_order", result.given_order);
  fields.add("given_group_links", result.given_group_links);
}

}  // namespace meshwright
