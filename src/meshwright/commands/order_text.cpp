#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/cluster/environment.h"
#include "meshwright/commands/order_command.h"
#include "meshwright/report/order_summary.h"

namespace meshwright {
namespace {

void print_group_table(Terminal& terminal, const OrderResult& result) {
  const bool moved = result.device_order != result.given_order;
  std::vector<TableRow> rows{{"Group", "Ranks", "Devices", "Weakest link"}};
  if (moved)
    rows[0] = {"Group", "Ranks", "Devices before", "Weakest link", "Devices after", "Weakest link"};
  std::vector<std::string> repeats;
  for (size_t at = 0; at < result.group_links.size(); ++at) {
    const GroupLinks& after = result.group_links[at];
    if (const auto alike = earlier_kind_alike(result.group_links, after.kind)) {
      const std::string repeat = fmt::format("{} = {}", name_of(after.kind), name_of(*alike));
      if (std::ranges::count(repeats, repeat) == 0) repeats.push_back(repeat);
      continue;
    }
    TableRow row{std::string(name_of(after.kind)), number_list(after.ranks)};
    if (after.spans_nodes) row[1] += " +";
    const GroupLinks& before = result.given_group_links[at];
    if (moved) row.insert(row.end(), {number_list(before.devices), weakest_link_text(before)});
    row.insert(row.end(), {number_list(after.devices), weakest_link_text(after)});
    rows.push_back(std::move(row));
  }
  terminal.blank();
  terminal.table(rows, std::string(rows[0].size(), 'l'));
  if (!repeats.empty())
    terminal.paragraph("On this node, " + join(repeats, ", ") + ".", Tone::faint);
  if (std::ranges::any_of(result.group_links, &GroupLinks::spans_nodes)) {
    terminal.line("+ continues on other nodes, so it needs only a path here.", Tone::faint);
  }
}

}  // namespace

void print(Terminal& terminal, const OrderResult& result) {
  terminal.line(order_title(result), Tone::strong);
  if (!result.group_links.empty()) print_group_table(terminal, result);
  terminal.blank();
  const bool all_linked = std::ranges::all_of(result.group_links, &GroupLinks::linked);
  terminal.paragraph(order_verdict(result),
                     all_linked && result.optimal ? Tone::good : Tone::caution);
  for (const std::string& note : result.notes) terminal.paragraph(note, Tone::faint);
  terminal.blank();
  for (const std::string& line : export_lines(result.environment)) terminal.line(line);
}

}  // namespace meshwright
