#include "meshwright/report/order_summary.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

std::vector<std::vector<int>> ranks_of_kind(const std::vector<GroupLinks>& groups, GroupKind kind) {
  std::vector<std::vector<int>> ranks;
  for (const GroupLinks& group : groups) {
    if (group.kind == kind) ranks.push_back(group.ranks);
  }
  return ranks;
}

std::vector<std::string> unlinked_groups(const std::vector<GroupLinks>& groups) {
  std::vector<std::string> names;
  for (const GroupLinks& group : groups) {
    if (group.linked() || earlier_kind_alike(groups, group.kind)) continue;
    names.push_back(fmt::format("{} [{}]", name_of(group.kind), number_list(group.ranks)));
  }
  return names;
}

std::string linked_sentence(const OrderResult& result) {
  if (result.group_links.empty()) return "No group has two ranks on this node.";
  if (!result.topology.has_fast_links()) {
    return "The node has no direct links, so groups are placed by PCIe distance.";
  }
  std::vector<std::string> unlinked = unlinked_groups(result.group_links);
  const auto before = std::ssize(unlinked_groups(result.given_group_links));
  const std::string gain =
      result.device_order != result.given_order && before > 0
          ? fmt::format("; the given order left {} without links", counted(before, "group"))
          : "";
  if (unlinked.empty()) return fmt::format("Every group is linked{}.", gain);
  constexpr size_t kMostNamed = 12;
  if (unlinked.size() > kMostNamed + 1) {
    unlinked[kMostNamed] = fmt::format("and {} more in the table", unlinked.size() - kMostNamed);
    unlinked.resize(kMostNamed + 1);
  }
  return fmt::format("Left unlinked: {}{}.", join(unlinked, ", "), gain);
}

std::string choice_sentence(const OrderResult& result) {
  const bool kept = result.device_order == result.given_order;
  if (!result.optimal) {
    return fmt::format(
        "The {} is the best found in {} steps, but is not proved best; --work-limit "
        "allows more.",
        kept ? "given order" : "new order", with_commas(result.work));
  }
  if (!kept) return "The new order is proved best.";
  return result.topology.has_switch()
             ? "The given order is kept, as a switched node is never permuted."
             : "The given order is kept: it is proved that no other is better.";
}

}  // namespace

std::string weakest_link_text(const GroupLinks& group) {
  if (group.pcie) return fmt::format("none ({})", name_of(*group.pcie));
  std::string links = counted(group.weakest_links, "link");
  if (group.ring_in_rank_order.value_or(true)) return links;
  return links + (group.kind == GroupKind::pp ? ", none last to first" : ", not in rank order");
}

std::optional<GroupKind> earlier_kind_alike(const std::vector<GroupLinks>& groups, GroupKind kind) {
  const std::vector<std::vector<int>> ranks = ranks_of_kind(groups, kind);
  const bool spans_nodes = std::ranges::find(groups, kind, &GroupLinks::kind)->spans_nodes;
  for (const GroupLinks& group : groups) {
    if (group.kind == kind) break;
    const bool may_match = group.ranks == ranks.front() && group.spans_nodes == spans_nodes;
    if (may_match && ranks_of_kind(groups, group.kind) == ranks) return group.kind;
  }
  return std::nullopt;
}

std::string number_list(const std::vector<int>& numbers) {
  const auto is_gap = [](int a, int b) { return b != a + 1; };
  const bool is_run =
      numbers.size() > 4 && std::ranges::adjacent_find(numbers, is_gap) == numbers.end();
  return is_run ? fmt::format("{}-{}", numbers.front(), numbers.back())
                : fmt::format("{}", fmt::join(numbers, ","));
}

std::string order_title(const OrderResult& result) {
  const RankGrid& grid = result.grid;
  return fmt::format("Ranks {} to {} of {}: TP {}, CP {}, EP {}, DP {}, PP {}", result.first_rank,
                     result.first_rank + std::ssize(result.device_order) - 1,
                     with_commas(grid.world_size), grid.tp, grid.cp, grid.ep, grid.dp.value_or(1),
                     grid.pp);
}

std::string order_verdict(const OrderResult& result) {
  return linked_sentence(result) + " " + choice_sentence(result);
}

}  // namespace meshwright
