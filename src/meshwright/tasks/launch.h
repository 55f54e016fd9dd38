#pragma once

#include <string>
#include <vector>

#include "meshwright/frameworks/launch.h"
#include "meshwright/tasks/setting.h"

namespace meshwright {

/// A launch on a cluster.
struct PlacedLaunch {
  Setting setting;
  Strategy strategy;              ///< With no layout if the launch has no valid one.
  std::vector<Problem> problems;  ///< All that its framework would refuse, the launch's own first.
  std::vector<std::string> warnings;
  bool setting_is_valid = false;
  bool strategy_is_valid = false;      ///< If both are, it can be simulated.
  std::vector<Unmodelled> unmodelled;  ///< The launch's own first.
};

/// The routing imbalance and the memory headroom, which the user gives and no launch states.
void copy_margins(const Job& from, Job& to);

PlacedLaunch place_launch(const Launch& launch, const Cluster& cluster);

}  // namespace meshwright
