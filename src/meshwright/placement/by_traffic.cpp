#include "meshwright/placement/by_traffic.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "meshwright/base/numbers.h"
#include "meshwright/placement/exact_search.h"
#include "meshwright/placement/node_groups.h"
#include "meshwright/placement/ring_finder.h"

namespace meshwright {
namespace placement {

/// How a kind of group uses its links.
enum class Use : uint8_t { rings, all_pairs, neighbours, neighbours_round };

/// One kind of group's use of the node.
struct Load {
  Use use = Use::rings;
  std::vector<Demand> demands;
  double weight = 0;  ///< Its bytes over those of the heaviest load.

  bool operator<(const Load& other) const {
    return std::tie(use, demands, weight) < std::tie(other.use, other.demands, other.weight);
  }
};

namespace {

/// A plan needs up to some hundreds of searches.
constexpr int64_t kTrafficWorkLimit = 20'000;

/// The GB/s that one member of a group can send. While members are missing, it is the most that
/// they can bring.
class GroupRates {
 public:
  GroupRates(const Device& device, Work& work)
      : links_(device.node.link_counts()),
        nearness_(pcie_nearness(device.node)),
        linked_rings_(links_, work),
        pcie_rings_(nearness_, work),
        link_rate_(device.interconnect.link_gb_per_s),
        // An unlinked pair goes by PCIe, or takes links from others by way of a third device.
        slow_rate_(std::min(device.interconnect.host_gb_per_s, link_rate_ / 2)) {
    for (std::vector<int> row : links_) {
      std::ranges::sort(row, std::greater<>());
      std::exclusive_scan(row.begin(), row.end(), row.begin(), 0);
      widest_links_.push_back(std::move(row));
    }
  }

  /// Rings run side by side, until the member with the fewest links into the group has none left.
  double of_rings(const Demand& demand, DeviceSet placed, DeviceSet free) {
    const int width = linked_rings_.width(placed, free, demand.size(), demand.closed);
    if (width == 0) return over_pcie(pcie_rings_.width(placed, free, demand.size(), demand.closed));
    if (!demand.closed || demand.size() == 2) return width * link_rate_;
    return fewest_links(demand, placed) * link_rate_;
  }

  /// Each member sends to all others at once, so the slowest pair decides.
  double of_all_pairs(const Demand& demand, DeviceSet placed) {
    double slowest =
        of_rings({.ranks = {0, 1}}, {}, DeviceSet::below(static_cast<int>(links_.size())));
    for (const int a : placed) {
      for (const int b : placed& DeviceSet::below(a)) {
        slowest = std::min(
            slowest, links_[a][b] > 0 ? links_[a][b] * link_rate_ : over_pcie(nearness_[a][b]));
      }
    }
    return slowest * (demand.size() - 1);
  }

  std::vector<std::vector<int>> pair_kinds() const {
    std::vector<std::vector<int>> kinds = links_;
    for (size_t a = 0; a < kinds.size(); ++a) {
      for (size_t b = 0; b < kinds.size(); ++b) {
        kinds[a][b] = links_[a][b] * (kNearestPcie + 1) + nearness_[a][b];
      }
    }
    return kinds;
  }

 private:
  /// Only the ranking matters: the farthest way counts as half as fast as the nearest.
  double over_pcie(int nearness) const {
    return slow_rate_ * (kNearestPcie + nearness - 2) / (2 * kNearestPcie - 2);
  }

  int fewest_links(const Demand& demand, DeviceSet placed) const {
    const int missing = demand.size() - placed.size();
    int fewest = std::numeric_limits<int>::max();
    for (const int a : placed) {
      int links = widest_links_[a][missing];
      for (const int b : placed) links += links_[a][b];
      fewest = std::min(fewest, links);
    }
    if (!placed.empty()) return fewest;
    int most = 0;
    for (const std::vector<int>& sums : widest_links_) most = std::max(most, sums[missing - 1]);
    return most;
  }

  std::vector<std::vector<int>> links_;
  std::vector<std::vector<int>> nearness_;
  std::vector<std::vector<int>> widest_links_;  ///< [a][k]: the links of a's k best neighbours.
  RingFinder linked_rings_;
  RingFinder pcie_rings_;
  double link_rate_;
  double slow_rate_;
};

/// The bytes that each member sends, for each kind of group and way of using links.
std::map<std::pair<GroupKind, Use>, double> bytes_sent(const RankGroups& groups,
                                                       const std::vector<GroupTraffic>& traffic) {
  std::map<std::pair<GroupKind, Use>, double> sent;
  for (const GroupTraffic& item : traffic) {
    const double to_others = item.bytes * (1 - 1.0 / groups.group_size(item.kind));
    if (to_others <= 0) continue;
    switch (item.collective) {
      case Collective::all_reduce: sent[{item.kind, Use::rings}] += 2 * to_others; break;
      case Collective::all_gather:
      case Collective::reduce_scatter: sent[{item.kind, Use::rings}] += to_others; break;
      case Collective::all_to_all: sent[{item.kind, Use::all_pairs}] += to_others; break;
      case Collective::ring_shift: sent[{item.kind, Use::neighbours_round}] += item.bytes; break;
      case Collective::send: sent[{item.kind, Use::neighbours}] += item.bytes; break;
    }
  }
  return sent;
}

std::vector<Demand> demands_of(const NodeRanks& ranks, GroupKind kind, Use use) {
  if (use == Use::rings || use == Use::all_pairs) return ranks.parts(kind);
  std::vector<Demand> pairs = ranks.neighbours(kind);
  if (use == Use::neighbours_round) {
    for (const Demand& pair : ranks.ends(kind)) pairs.push_back(pair);
  }
  return pairs;
}

std::vector<Load> node_loads(const NodeRanks& ranks, int devices,
                             const std::vector<GroupTraffic>& traffic) {
  std::vector<Load> loads;
  double heaviest = 0;
  for (const auto& [key, bytes] : bytes_sent(ranks.groups(), traffic)) {
    std::vector<Demand> demands = demands_of(ranks, key.first, key.second);
    std::erase_if(demands, [devices](const Demand& demand) { return demand.size() == devices; });
    if (demands.empty()) continue;
    loads.push_back({key.second, std::move(demands), bytes});
    heaviest = std::max(heaviest, bytes);
  }
  // Link rates come in steps of two or more, so a weight to the nearest power of two chooses much
  // the same order, and lets similar jobs share it. Very light loads only break ties.
  constexpr double kLightestPower = -7;
  for (Load& load : loads) {
    load.weight =
        std::exp2(std::max(kLightestPower, std::round(std::log2(load.weight / heaviest))));
  }
  return loads;
}

std::vector<int> quickest_order(const Device& device, const std::vector<Load>& loads,
                                const std::vector<int>& given) {
  Work work{kTrafficWorkLimit};
  GroupRates rates(device, work);
  Objective objective{.device_pairs = rates.pair_kinds()};
  const double nic_rate = device.interconnect.inter_node_gbps / 8;
  for (const Load& load : loads) {
    const auto time = [&rates, &load, nic_rate](const Demand& demand, DeviceSet placed,
                                                DeviceSet free) {
      const double rate = load.use == Use::all_pairs ? rates.of_all_pairs(demand, placed)
                                                     : rates.of_rings(demand, placed, free);
      // Links wider than its members' NICs bring nothing to a group that spans nodes.
      return load.weight / (demand.closed ? rate : std::min(rate, nic_rate * demand.size()));
    };
    // Groups of a kind run in step, so the slowest sets the pace.
    objective.aims.push_back({.demands = load.demands, .cost = time, .worst_only = true});
    // Beside the slowest pair of stages, each other pair still delays the first micro-batch.
    if (load.use == Use::neighbours) objective.aims.push_back({1, load.demands, time});
  }
  return find_best_order(objective, given, work).devices;
}

/// Up to this many devices, the search can move ranks anywhere in the node within its work.
constexpr int kMostOrderedWhole = 16;

bool repeats_every(const Topology& node, int board) {
  for (int a = 0; a < node.size(); ++a) {
    for (int b = 0; b < node.size(); ++b) {
      if (node.links(a, b) != (a / board == b / board ? node.links(a % board, b % board) : 0))
        return false;
    }
  }
  return true;
}

/// Where a large node is equal boards that only PCIe joins, one board as if it were a node.
std::optional<Device> board_of(const Device& device) {
  const int size = device.node.size();
  if (size <= kMostOrderedWhole || !device.node.has_fast_links()) return std::nullopt;
  for (const int devices : divisors(size)) {
    if (devices == size || !repeats_every(device.node, devices)) continue;
    Device board = device;
    board.node = device.node.first(devices);
    board.interconnect.inter_node_gbps = 8 * device.interconnect.host_gb_per_s;
    return board;
  }
  return std::nullopt;
}

}  // namespace
}  // namespace placement

struct TrafficOrders::Answers {
  std::optional<Device> board;
  std::map<std::pair<size_t, std::vector<placement::Load>>, std::vector<int>> by_ranks_and_loads;
};

TrafficOrders::TrafficOrders(const Device& device)
    : device_(device), answers_(std::make_unique<Answers>()) {
  if (device.node.order_matters()) answers_->board = placement::board_of(device);
}

TrafficOrders::~TrafficOrders() = default;

std::vector<int> TrafficOrders::best(const RankGroups& groups,
                                     const std::vector<GroupTraffic>& traffic) {
  std::vector<int> order(std::min(device_.node.size(), groups.world_size()));
  std::iota(order.begin(), order.end(), 0);
  if (!device_.node.order_matters()) return order;

  const bool by_boards = answers_->board && groups.world_size() >= device_.node.size();
  const Device& part = by_boards ? *answers_->board : device_;
  const placement::NodeRanks ranks(groups, part.node.size(), 0);
  const std::vector<placement::Load> loads =
      placement::node_loads(ranks, part.node.size(), traffic);
  std::vector<int>& first = answers_->by_ranks_and_loads[{order.size(), loads}];
  if (first.empty())
    first = placement::quickest_order(part, loads, {order.begin(), order.begin() + ranks.size()});
  for (int& device : order) device += first[device % ranks.size()] - device % ranks.size();
  return order;
}

}  // namespace meshwright
