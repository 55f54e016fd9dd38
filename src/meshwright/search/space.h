#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/error.h"
#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/variants.h"

namespace meshwright {

/// Strategies that share a split, which is tp, cp, pp, ep, etp and dp.
struct Branch {
  Strategy split;
  std::vector<int> micro_batches;
  std::vector<int> vpps;
};

struct Branches {
  /// One for each split of which the framework accepts some strategy.
  std::vector<Branch> legal;
  /// How many other splits break each rule first.
  std::map<std::string_view, int64_t> refused;
  /// Without legal ones: what is wrong with the strategy that comes nearest.
  std::optional<Problem> problem;
};

/// The strategies that the search chooses from, given what the user has pinned.
class Space {
 public:
  /// What the rules refer to must outlive it. A pinned layout that is invalid is an Error.
  Space(Rules rules, StrategyChoices choices);

  const Model& model() const { return rules_.model; }
  const Cluster& cluster() const { return rules_.cluster; }
  const Job& job() const { return rules_.job; }
  const Profile& profile() const { return rules_.profile; }
  const Rules& rules() const { return rules_; }
  const StrategyChoices& choices() const { return choices_; }
  Estimator estimator() const { return {model(), cluster(), job(), profile()}; }
  /// What a device leaves for the job, after the headroom.
  double capacity_gib() const { return cluster().device.memory_gib - job().memory_headroom_gib; }
  /// Empty if none is pinned.
  const Stages& pinned_layout() const { return layout_; }
  bool may_move_layers() const {
    return layout_.empty() && rules_.layout_freedom() != LayoutFreedom::equal_stages;
  }
  /// What had to be cleaned out of the pinned layout, and what is odd about it.
  std::vector<std::string> layout_warnings(int pp) const;

  Branches branches() const;
  /// The branch's split and smallest micro-batch, with each setting of the switches that the
  /// framework accepts at one of the branch's VPPs.
  std::vector<Strategy> variants(const Branch& branch) const;
  const std::vector<Recomputation>& recomputations() const { return recomputations_; }
  /// Sets these two and the pinned layout, and says whether the framework accepts the result.
  bool complete(Strategy& variant, const Recomputation& recomputation, int vpp) const;

  /// The one strategy that the choices mean without a search, with no layout unless one is pinned.
  /// It is an Error if the framework refuses it.
  Strategy stated_strategy() const;

 private:
  std::vector<Strategy> dense_splits(bool usual_only) const;
  std::vector<Strategy> expert_splits(const Strategy& dense, bool usual_only) const;
  std::vector<int> micro_batches_to_try(int dp) const;
  std::vector<int> vpps_to_try(int pp) const;
  std::vector<Strategy> all_variants(const Branch& branch) const;
  Branches judge_splits(bool usual_only) const;
  /// A strategy of the branch that breaks as few rules as any.
  Strategy most_acceptable(const Branch& branch) const;
  Problem indivisible_devices() const;

  Rules rules_;
  StrategyChoices choices_;
  Stages layout_;
  std::vector<Recomputation> recomputations_;
};

}  // namespace meshwright
