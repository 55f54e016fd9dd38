#include "meshwright/repair/fixes.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include <fmt/format.h>

#include "meshwright/cluster/request.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/parallel/rules.h"
#include "meshwright/repair/changes.h"
#include "meshwright/search/leanest.h"
#include "meshwright/search/search.h"

namespace meshwright {
namespace {

// A kind of fix is a part of the strategy that the search may change while the rest stays pinned.
using Unpin = void (*)(StrategyChoices&);

/// Lets a switch go off with a size that it needs, but not come on unasked.
void unpin_if_on(std::optional<bool>& setting) {
  if (setting.value_or(false)) setting.reset();
}

void unpin_layout(StrategyChoices& choices) {
  choices.layout.reset();
}

void unpin_vpp(StrategyChoices& choices) {
  choices.layout.reset();
  choices.vpp.reset();
  choices.schedule.reset();
  choices.micro_batch_group_size.reset();
  choices.overlap_p2p.reset();
  unpin_if_on(choices.overlap_ep);
}

void unpin_pp(StrategyChoices& choices) {
  unpin_vpp(choices);
  choices.pp.reset();
}

/// They limit what may be recomputed or overlapped.
void unpin_fast_paths(StrategyChoices& choices) {
  unpin_if_on(choices.delay_wgrad_compute);
  unpin_if_on(choices.cuda_graphs);
  choices.cuda_graph_modules.reset();
}

void unpin_recompute(StrategyChoices& choices) {
  choices.recompute.reset();
  choices.recompute_num_layers.reset();
  choices.recompute_modules.reset();
  unpin_if_on(choices.overlap_ep);
  unpin_fast_paths(choices);
}

void unpin_micro_batch(StrategyChoices& choices) {
  choices.micro_batch.reset();
}

void unpin_tp(StrategyChoices& choices) {
  choices.tp = choices.etp = std::nullopt;
  choices.sequence_parallel.reset();
  unpin_if_on(choices.overlap_tp);
}

void unpin_cp(StrategyChoices& choices) {
  choices.cp = choices.cp_a2a_size = std::nullopt;
  choices.cp_comm_type.reset();
}

void unpin_ep(StrategyChoices& choices) {
  choices.ep = choices.etp = std::nullopt;
}

void unpin_sharding(StrategyChoices& choices) {
  choices.sequence_parallel = choices.distributed_optimizer = std::nullopt;
}

void unpin_switches(StrategyChoices& choices) {
  unpin_sharding(choices);
  choices.overlap_grad_reduce = choices.overlap_p2p = std::nullopt;
  unpin_if_on(choices.overlap_tp);
  unpin_if_on(choices.overlap_param_gather);
  unpin_if_on(choices.overlap_ep);
  unpin_fast_paths(choices);
  choices.cp_comm_type.reset();
  choices.cp_a2a_size.reset();
}

void unpin_everything(StrategyChoices& choices) {
  choices = {};
}

/// Those that disturb a job least come first.
constexpr std::array<Unpin, 10> kKindsOfFix = {
    unpin_layout, unpin_sharding, unpin_switches, unpin_recompute, unpin_micro_batch,
    unpin_vpp,    unpin_ep,       unpin_tp,       unpin_cp,        unpin_pp};

/// Nobody quadruples a cluster to keep a strategy that has other fixes.
constexpr int kMostTimesTheNodes = 4;

struct FoundFix {
  Changes changes;
  Fix fix;

  double seconds() const { return fix.plan.prediction.step_seconds; }
  bool changes_all_of(const FoundFix& other) const {
    return std::ranges::all_of(other.changes,
                               [&](const auto& change) { return changes.contains(change.first); });
  }
};

class FixFinder {
 public:
  FixFinder(const Setting& setting, const Strategy& strategy, TrainerLimits limits)
      : given_(setting),
        mended_(setting),
        strategy_(strategy),
        pins_(choices_of(strategy)),
        limits_(std::move(limits)) {
    require_in_range(pins_);
    pins_.dp.reset();
    if (!profile_of(mended_.job).can.swap_optimizer) mended_.job.swap_optimizer = false;
    fills_cluster_ =
        1.0 * strategy.tp * strategy.cp * strategy.pp * strategy.dp == setting.cluster.size();
    if (std::ssize(strategy.layout) != int64_t{strategy.pp} * strategy.vpp) {
      pins_.layout.reset();
    } else if (fills_cluster_ && rules_of(setting).job_problems().empty() &&
               rules_of(setting).accepts(strategy)) {
      before_ = estimator_of(setting).predict(strategy);
    }
  }

  Fixes all_fixes() && {
    if (!rules_of(mended_).job_problems().empty()) return {};
    for (const Unpin unpin : kKindsOfFix) keep(with_least_recompute(mended_, freed({unpin})));
    if (found_.empty() && !before_) try_pairs();
    try_swap();
    keep(best_fix(mended_, freed({unpin_everything})));
    rank();
    Fixes fixes{.on_more_nodes = on_more_nodes()};
    for (FoundFix& found : found_) fixes.on_same_nodes.push_back(std::move(found.fix));
    return fixes;
  }

  std::optional<Fix> without_vpp() const {
    StrategyChoices choices = freed({unpin_vpp});
    choices.vpp = 1;
    const std::optional<FoundFix> found = with_least_recompute(mended_, choices);
    return found ? std::optional(found->fix) : std::nullopt;
  }

 private:
  StrategyChoices freed(std::initializer_list<Unpin> kinds) const {
    StrategyChoices choices = pins_;
    for (const Unpin unpin : kinds) unpin(choices);
    return choices;
  }

  /// For a job with two faults.
  void try_pairs() {
    for (auto first = kKindsOfFix.begin(); first != kKindsOfFix.end(); ++first) {
      for (auto second = first + 1; second != kKindsOfFix.end(); ++second) {
        keep(with_least_recompute(mended_, freed({*first, *second})));
      }
    }
  }

  void try_swap() {
    if (mended_.job.swap_optimizer || !limits_.may_swap ||
        !profile_of(mended_.job).can.swap_optimizer)
      return;
    Setting swapped = mended_;
    swapped.job.swap_optimizer = true;
    StrategyChoices choices = pins_;
    choices.distributed_optimizer = true;
    keep(with_least_recompute(swapped, choices));
  }

  std::optional<Fix> on_more_nodes() const {
    // They mend a lack of memory, or sizes that do not divide the devices.
    if (!before_ && fills_cluster_ && !found_.empty()) return std::nullopt;
    const int given = given_.cluster.hosts();
    const auto fewest = [&](const StrategyChoices& choices) {
      return fewest_nodes(space_of(mended_, within(limits_, choices)), given + 1);
    };
    StrategyChoices choices = pins_;
    std::optional<int> nodes = fewest(choices);
    if (!nodes || *nodes > kMostTimesTheNodes * given) {
      choices = {};
      nodes = found_.empty() ? fewest(choices) : std::nullopt;
    }
    if (!nodes) return std::nullopt;
    Setting larger = mended_;
    larger.cluster = with_hosts(larger.cluster, *nodes);
    const std::optional<FoundFix> found = best_fix(larger, choices);
    return found ? std::optional(found->fix) : std::nullopt;
  }

  std::optional<FoundFix> with_least_recompute(const Setting& setting,
                                               StrategyChoices choices) const {
    if (std::optional<FoundFix> found = best_fix(setting, choices)) return found;
    if (!choices.recompute) return std::nullopt;
    unpin_recompute(choices);
    return best_fix(setting, choices);
  }

  std::optional<FoundFix> best_fix(const Setting& setting, const StrategyChoices& choices) const {
    const Space space = space_of(setting, within(limits_, choices));
    const SearchResult searched = search(space, space.branches().legal, {});
    if (searched.best.empty()) return std::nullopt;
    const auto& [strategy, prediction] = searched.best.front();
    Changes changes = changes_between(strategy_, strategy);
    const int nodes = setting.cluster.hosts();
    const bool swaps = setting.job.swap_optimizer;
    if (nodes != given_.cluster.hosts()) changes[JobPart::nodes] = fmt::format("{} nodes", nodes);
    if (swaps != given_.job.swap_optimizer) {
      changes[JobPart::swap] = swaps ? "swap the optimizer" : "no swap";
    }
    Estimator estimator = estimator_of(setting);
    Fix fix = {describe_changes(changes), make_plan(setting, estimator, strategy, prediction),
               nodes, swaps};
    if (before_) {
      fix.memory_saved_gib = before_->peak_memory_gib - prediction.peak_memory_gib;
      fix.seconds_lost = prediction.step_seconds - before_->step_seconds;
    }
    return FoundFix{std::move(changes), std::move(fix)};
  }

  void keep(std::optional<FoundFix> found) {
    if (found && !found->changes.empty()) found_.push_back(std::move(*found));
  }

  /// Drops each fix that only adds to another, and sorts the rest.
  void rank() {
    std::ranges::stable_sort(found_, {}, [](const FoundFix& one) { return one.changes.size(); });
    const auto fastest = std::ranges::min_element(found_, {}, &FoundFix::seconds);
    std::vector<FoundFix> kept;
    for (const FoundFix& one : found_) {
      // Whoever is refused wants a small change, or else the best there is.
      const bool speed_counts = before_ || &one == &*fastest;
      const auto is_as_good = [&](const FoundFix& other) {
        return one.changes_all_of(other) &&
               (!speed_counts || one.seconds() > (1 - kNotableGain) * other.seconds());
      };
      if (std::ranges::none_of(kept, is_as_good)) kept.push_back(one);
    }
    found_ = std::move(kept);
    if (!before_) return;
    std::ranges::stable_sort(found_, {}, [](const FoundFix& one) {
      return std::pair(one.seconds(), -one.fix.memory_saved_gib);
    });
  }

  const Setting& given_;
  Setting mended_;  ///< Without a swap that the framework has not.
  const Strategy& strategy_;
  StrategyChoices pins_;
  TrainerLimits limits_;
  bool fills_cluster_ = false;
  std::optional<Prediction> before_;  ///< Absent for a job that is refused.
  std::vector<FoundFix> found_;
};

}  // namespace

Fixes find_fixes(const Setting& setting, const Strategy& strategy) {
  return find_fixes(setting, strategy, {});
}

Fixes find_fixes(const Setting& setting, const Strategy& strategy, const TrainerLimits& limits) {
  return FixFinder(setting, strategy, limits).all_fixes();
}

std::optional<Fix> fix_without_vpp(const Setting& setting, const Strategy& strategy) {
  return FixFinder(setting, strategy, {}).without_vpp();
}

}  // namespace meshwright
