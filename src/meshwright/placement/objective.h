#pragma once

#include <array>
#include <compare>
#include <functional>
#include <tuple>
#include <vector>

#include "meshwright/placement/device_set.h"

namespace meshwright::placement {

/// Costs, the most important first. The lower score is the better, in lexicographic order.
using Score = std::array<double, 8>;

/// Two or more local ranks that want a ring of links, or only a path if not `closed`.
struct Demand {
  std::vector<int> ranks;
  bool closed = true;

  int size() const { return static_cast<int>(ranks.size()); }
  bool operator==(const Demand&) const = default;
  // Before release 17, libc++ has no <=> for vectors.
  bool operator<(const Demand& other) const {
    return std::tie(ranks, closed) < std::tie(other.ranks, other.closed);
  }
};

/// Demands that are priced alike. They are either all pairs, or share no rank.
struct Aim {
  int level = 0;  ///< The entry of the score that it adds to.
  std::vector<Demand> demands;
  /// What a demand costs on the devices `placed`. While those are only some of its devices, the
  /// least that it can come to cost with others that are `free`. Never negative.
  std::function<double(const Demand&, DeviceSet placed, DeviceSet free)> cost;
  bool worst_only = false;  ///< The aim costs as much as its dearest demand, not as all together.
};

/// What makes one order of devices better than another.
struct Objective {
  std::vector<Aim> aims;
  /// Pairs of devices with the same number here are alike to every aim.
  std::vector<std::vector<int>> device_pairs;
};

/// Some ranks on their devices, and the least score that placing the others can lead to.
class PartialOrder {
 public:
  /// With the first ranks on `devices`. `objective` must outlive it.
  explicit PartialOrder(const Objective& objective, const std::vector<int>& devices = {});

  void place(int rank, int device);
  /// Raises the bound by pricing the other unfinished demands too, which have lost a free device.
  void tighten();
  /// Undoes the latest place() that is not yet undone.
  void take_back(int rank, int device);
  /// Moves a rank of a whole order; the score is stale until reprice() of each rank moved.
  void move(int rank, int from, int to);
  void reprice(int rank);

  Score score() const;

 private:
  struct Term {
    const Aim* aim;
    const Demand* demand;
    DeviceSet placed;
  };

  const Objective& objective_;
  std::vector<Term> terms_;  ///< The demands of all aims, in order.
  std::vector<double> costs_;
  std::vector<std::vector<int>> terms_of_rank_;
  DeviceSet free_;
  std::vector<double> earlier_costs_;  ///< All of costs_, before each place() in turn.
};

/// A number for each pair of ranks, the same for pairs that share demands of the same aims.
std::vector<std::vector<int>> rank_pair_kinds(const Objective& objective, int ranks);

}  // namespace meshwright::placement
