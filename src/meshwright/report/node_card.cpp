#include "meshwright/report/node_card.h"

#include <algorithm>

#include "meshwright/report/node_picture.h"
#include "meshwright/report/order_summary.h"

namespace meshwright::report {
namespace {

/// As many as the style sheet has.
constexpr int kGroupColours = 8;

/// A group that is worth drawing.
struct ShownGroup {
  size_t index = 0;  ///< In each arrangement's groups.
  GroupKind kind = GroupKind::tp;
  std::string key;
  int colour = 0;
};

std::string kind_key(std::string_view topic, GroupKind kind) {
  return fmt::format("{}:{}", topic, name_of(kind));
}

std::vector<ShownGroup> groups_to_show(const std::vector<GroupLinks>& groups,
                                       std::string_view topic) {
  std::vector<ShownGroup> shown;
  for (size_t index = 0; index < groups.size(); ++index) {
    const GroupKind kind = groups[index].kind;
    if (earlier_kind_alike(groups, kind)) continue;
    const auto earlier = static_cast<int>(std::ranges::count(shown, kind, &ShownGroup::kind));
    shown.push_back({index, kind, fmt::format("{}.{}", kind_key(topic, kind), earlier),
                     earlier % kGroupColours});
  }
  return shown;
}

Html kind_tabs(const std::vector<ShownGroup>& shown, std::string_view topic) {
  Html tabs;
  for (size_t at = 0; at < shown.size(); ++at) {
    if (at > 0 && shown[at].kind == shown[at - 1].kind) continue;
    tabs += html("<button{}>{}</button>", picks(kind_key(topic, shown[at].kind), at == 0),
                 name_of(shown[at].kind));
  }
  return html(R"(<div class="tabs">{}</div>)", tabs);
}

Html group_table(const std::vector<ShownGroup>& shown, const std::vector<Arrangement>& arrangements,
                 std::string_view topic) {
  Html header = html("<th>Ranks</th>");
  for (const Arrangement& arrangement : arrangements) {
    header += html("<th>Devices {}</th><th>Weakest link</th>", arrangement.title);
  }
  Html rows;
  for (const ShownGroup& entry : shown) {
    const GroupLinks& first = arrangements.front().groups[entry.index];
    Html cells = html(R"(<td><button><i class="c{}"></i>{}{}</button></td>)", entry.colour,
                      number_list(first.ranks), first.spans_nodes ? ", and other nodes" : "");
    for (const Arrangement& arrangement : arrangements) {
      const GroupLinks& group = arrangement.groups[entry.index];
      cells += html(R"(<td>{}</td><td class="{}">{}</td>)", number_list(group.devices),
                    group.linked() ? "" : "unlinked", weakest_link_text(group));
    }
    rows += html("<tr{}{}>{}</tr>", picks(entry.key, false),
                 shown_for(kind_key(topic, entry.kind), entry.kind == shown.front().kind), cells);
  }
  return html(
      R"(<div class="scroll"><table class="groups"><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)",
      header, rows);
}

bool links_every_pair_by(const Topology& node, int links) {
  for (int a = 0; a < node.size(); ++a) {
    for (int b = 0; b < a; ++b) {
      if (node.links(a, b) != links) return false;
    }
  }
  return true;
}

/// What stands in place of a picture that would be the same for every job; else empty.
std::string words_for_picture(const Topology& node, bool compares_orders) {
  const int to_switch = node.via_switch[0].back();
  if (to_switch > 0 && links_every_pair_by(node, to_switch))
    return "One switch joins all devices alike, so their order does not matter.";
  if (!compares_orders && links_every_pair_by(node, 0))
    return "The devices have no direct links, so all traffic between them crosses PCIe.";
  return "";
}

}  // namespace

Html node_card(const Topology& node, int first_rank, const std::vector<Arrangement>& arrangements,
               std::string_view topic, std::string_view remark) {
  const NodePicture picture(node);
  const std::vector<ShownGroup> shown = groups_to_show(arrangements.front().groups, topic);
  const std::string in_words = words_for_picture(node, arrangements.size() > 1);
  const bool is_drawn = in_words.empty();
  Html figures;
  for (const Arrangement& arrangement : arrangements) {
    if (!is_drawn) break;
    Html layers;
    for (const ShownGroup& entry : shown) {
      layers += html(R"(<g class="layer c{}"{}>{}</g>)", entry.colour,
                     shown_for(entry.key, entry.kind == shown.front().kind),
                     picture.layer(arrangement.groups[entry.index]));
    }
    figures += html("<figure><figcaption>{}</figcaption>{}</figure>", arrangement.title,
                    picture.draw(arrangement.device_order, first_rank, layers));
  }
  const Html table = shown.empty() ? html("<p>No group has two ranks on one node.</p>")
                                   : group_table(shown, arrangements, topic);
  return card(
      "Groups on the node's links",
      is_drawn ? picture.key() + " Pick a kind of group, or a row for one group." : in_words,
      html(R"({}<div class="arrangements">{}{}</div><p class="caption">{}</p>)",
           kind_tabs(shown, topic), figures, table, remark),
      /*wide=*/true);
}

}  // namespace meshwright::report
