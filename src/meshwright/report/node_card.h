#pragma once

#include <string>
#include <vector>

#include "meshwright/placement/group_links.h"
#include "meshwright/report/html.h"

namespace meshwright::report {

/// One order of a node's devices.
struct Arrangement {
  std::string title;
  std::vector<int> device_order;
  std::vector<GroupLinks> groups;
};

/// The node's links under one or two arrangements of the same groups, of which the reader picks a
/// kind or a single one. `topic` tells this card's picks from those of others on the page.
Html node_card(const Topology& node, int first_rank, const std::vector<Arrangement>& arrangements,
               std::string_view topic, std::string_view remark = "");

}  // namespace meshwright::report
