#include "meshwright/report/node_picture.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

namespace meshwright::report {
namespace {

// In the units of a picture that is 360 across, with the origin at its centre.
constexpr double kCircleRadius = 136;
constexpr double kLargestDevice = 16;

/// How far round the circle all links reach together.
int total_span(const Topology& node, const std::vector<int>& seats) {
  int span = 0;
  for (int a = 0; a < node.size(); ++a) {
    for (int b = 0; b < a; ++b) {
      const int apart = std::abs(seats[a] - seats[b]);
      span += node.direct[a][b] * std::min(apart, node.size() - apart);
    }
  }
  return span;
}

/// In the order of their ids, unless going round the node's widest ring untangles the links.
std::vector<int> seat_devices(const Topology& node) {
  std::vector<int> by_id(node.size());
  std::iota(by_id.begin(), by_id.end(), 0);
  if (!node.order_matters()) return by_id;
  const RankGroups everyone(RankGrid{.world_size = node.size()});
  const std::vector<int> ring = describe_groups(node, everyone, 0, by_id).front().route;
  std::vector<int> by_ring = by_id;
  for (int seat = 0; seat < std::ssize(ring); ++seat) by_ring[node.position_of(ring[seat])] = seat;
  return total_span(node, by_ring) < total_span(node, by_id) ? by_ring : by_id;
}

double stroke_of(int links) {
  constexpr int kWidestDrawn = 4;
  return 0.2 + 1.5 * std::min(links, kWidestDrawn);
}

}  // namespace

NodePicture::NodePicture(Topology node)
    : node_(std::move(node)),
      seats_(seat_devices(node_)),
      device_radius_(std::min(kLargestDevice * (node_.size() > 8 ? 0.85 : 1),
                              2.6 * kCircleRadius / node_.size())) {}

NodePicture::Point NodePicture::point(int position, double radius) const {
  const double angle = 2 * std::numbers::pi * (seats_[position] + 0.5) / node_.size();
  return {radius * std::sin(angle), -radius * std::cos(angle)};
}

std::string NodePicture::path_between(int a, int b) const {
  const Point from = point(a, kCircleRadius);
  const Point to = point(b, kCircleRadius);
  if (node_.direct[a][b] == 0 && node_.via_switch[a][b] > 0) {
    return fmt::format("M{:.0f} {:.0f}L0 0L{:.0f} {:.0f}", from.x, from.y, to.x, to.y);
  }
  // A chord bends inwards, to clear the devices that it passes.
  const int apart = std::abs(seats_[a] - seats_[b]);
  const double bend = apart == 1 || apart == node_.size() - 1 ? 0.5 : 0.3;
  return fmt::format("M{:.0f} {:.0f}Q{:.0f} {:.0f} {:.0f} {:.0f}", from.x, from.y,
                     bend * (from.x + to.x), bend * (from.y + to.y), to.x, to.y);
}

Html NodePicture::links() const {
  std::map<int, std::string> by_count;
  for (int a = 0; a < node_.size(); ++a) {
    if (const int uplinks = std::ranges::max(node_.via_switch[a]); uplinks > 0) {
      const Point end = point(a, kCircleRadius);
      by_count[uplinks] += fmt::format("M0 0L{:.0f} {:.0f}", end.x, end.y);
    }
    for (int b = 0; b < a; ++b) {
      if (node_.direct[a][b] > 0) by_count[node_.direct[a][b]] += path_between(a, b);
    }
  }
  Html paths;
  for (const auto& [count, path] : by_count) {
    paths += html(R"(<path class="link" stroke-width="{:.1f}" d="{}"/>)", stroke_of(count), path);
  }
  return paths;
}

Html NodePicture::layer(const GroupLinks& group) const {
  const size_t size = group.route.size();
  const bool open = size == 2 || group.spans_nodes || group.kind == GroupKind::pp;
  Html shapes;
  for (size_t hop = 0; hop < (open ? size - 1 : size); ++hop) {
    const int a = node_.position_of(group.route[hop]);
    const int b = node_.position_of(group.route[(hop + 1) % size]);
    const int count = node_.links(a, b);
    shapes +=
        html(R"(<path class="{}" stroke-width="{:.1f}" d="{}"/>)", count > 0 ? "hop" : "hop gap",
             stroke_of(std::max(count, 1)) + 1, path_between(a, b));
  }
  for (const int id : group.devices) {
    const Point centre = point(node_.position_of(id), kCircleRadius);
    shapes += html(R"(<circle cx="{:.0f}" cy="{:.0f}" r="{:.1f}"/>)", centre.x, centre.y,
                   1.2 * device_radius_);
  }
  return shapes;
}

Html NodePicture::draw(const std::vector<int>& order, int first_rank, const Html& layers) const {
  Html devices;
  for (int position = 0; position < node_.size(); ++position) {
    const Point centre = point(position, kCircleRadius);
    devices += html(
        R"(<circle cx="{0:.0f}" cy="{1:.0f}" r="{2:.1f}"/><text x="{0:.0f}" y="{1:.0f}">{3}</text>)",
        centre.x, centre.y, device_radius_, node_.ids[position]);
  }
  Html ranks;
  for (int local = 0; local < std::ssize(order); ++local) {
    const Point outside =
        point(node_.position_of(order[local]), kCircleRadius + 2.05 * device_radius_);
    ranks +=
        html(R"(<text x="{:.0f}" y="{:.0f}">r{}</text>)", outside.x, outside.y, first_rank + local);
  }
  const Html hub = node_.has_switch()
                       ? html(R"(<rect x="-32" y="-15" width="64" height="30" rx="8"/>)"
                              R"(<text font-size="13">switch</text>)")
                       : Html();
  return html(
      R"(<svg class="node" viewBox="-185 -180 370 360" role="img" aria-label="The links of a node">)"
      R"({}{}<g class="devices" font-size="{:.1f}">{}{}</g><g class="ranks" font-size="{:.1f}">{}</g></svg>)",
      links(), layers, 0.85 * device_radius_, devices, hub, 0.72 * device_radius_, ranks);
}

std::string NodePicture::key() const {
  const std::string devices = "Each circle is a device, with its rank outside it.";
  if (node_.has_switch()) return devices + " Links through the switch are as good in any order.";
  if (!node_.has_fast_links()) return devices + " There are no direct links; dashes are PCIe.";
  return devices + " A thicker line is more links, and dashes mean none.";
}

}  // namespace meshwright::report
