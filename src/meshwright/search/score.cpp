#include "meshwright/search/score.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "meshwright/search/bounds.h"
#include "meshwright/search/fast_paths.h"

namespace meshwright {
namespace {

bool recomputes_all_of(const Recomputation& more, const Recomputation& less) {
  if (less.kind == Recompute::none) return true;
  return less.kind == Recompute::selective && more.kind == Recompute::selective &&
         std::ranges::includes(more.modules, less.modules);
}

/// By variant, micro-batch and recomputation. Graphs only save time, so what is found with them
/// also bounds the same step without them, before its layers are timed.
using LeastSeconds = std::map<std::tuple<int, int, const Recomputation*>, double>;

class BranchScorer {
 public:
  BranchScorer(const Space& space, Estimator& estimator, const Branch& branch,
               std::optional<double> seconds_to_beat, LeastSeconds& least_seconds)
      : space_(space),
        estimator_(estimator),
        branch_(branch),
        seconds_to_beat_(seconds_to_beat),
        least_seconds_(least_seconds) {}

  BranchScore run(bool graphs) && {
    for (Strategy& variant : space_.variants(branch_)) {
      set_open_fast_paths(space_.rules(), space_.choices(), graphs, variant);
      open_vpps_.assign(space_.recomputations().size(), branch_.vpps);
      for (const int micro_batch : branch_.micro_batches) {
        variant.micro_batch = micro_batch;
        // A step of one micro-batch may hold no gradients beside its activations, and so fit where
        // smaller ones did not.
        if (!space_.profile().runtime.has_fused_kernels &&
            micro_batch * variant.dp == space_.job().global_batch_size)
          open_vpps_.assign(space_.recomputations().size(), branch_.vpps);
        try_recomputations(variant);
      }
      ++variant_;
    }
    return std::move(score_);
  }

 private:
  bool prunes() const { return seconds_to_beat_.has_value(); }

  bool is_too_slow(double least_seconds) {
    const bool too_slow = seconds_to_beat_ && least_seconds > *seconds_to_beat_;
    score_.cut_short = score_.cut_short || too_slow;
    return too_slow;
  }

  void try_recomputations(Strategy& strategy) {
    fits_plainly_.clear();
    std::vector<const Recomputation*> too_slow;
    for (size_t index = 0; index < open_vpps_.size(); ++index) {
      const Recomputation& recomputation = space_.recomputations()[index];
      // Recompute only ever adds time.
      const auto is_within = [&](const Recomputation* less) {
        return recomputes_all_of(recomputation, *less);
      };
      if (std::ranges::none_of(too_slow, is_within) &&
          !try_vpps(strategy, recomputation, open_vpps_[index]))
        too_slow.push_back(&recomputation);
    }
  }

  /// Drops from `vpps` those that prove too large, as they would with any larger micro-batch.
  /// Returns false if all are too slow.
  bool try_vpps(Strategy& strategy, const Recomputation& recomputation, std::vector<int>& vpps) {
    const auto is_worth_trying = [&](int vpp) {
      return std::ranges::count(fits_plainly_, vpp) == 0 &&
             space_.complete(strategy, recomputation, vpp);
    };
    if (std::ranges::none_of(vpps, is_worth_trying)) return true;
    double& least_seconds = least_seconds_[{variant_, strategy.micro_batch, &recomputation}];
    if (is_too_slow(least_seconds)) return false;
    const LayerCosts costs = balancing_costs(estimator_, strategy, recomputation);
    const LowerBound bound = lower_bound_of(costs, space_, strategy);
    if (prunes() && bound.least_gib(recomputation) > space_.capacity_gib()) vpps.clear();
    if (vpps.empty()) return true;
    least_seconds = bound.step_seconds;
    if (is_too_slow(least_seconds)) return false;
    std::erase_if(vpps, [&](int vpp) {
      return is_worth_trying(vpp) && !try_layouts(strategy, recomputation, costs) && prunes();
    });
    return true;
  }

  /// Returns whether any fits.
  bool try_layouts(Strategy& strategy, const Recomputation& recomputation,
                   const LayerCosts& costs) {
    bool any_fits = false;
    bool all_fit_plainly = recomputation.kind == Recompute::none;
    for (Stages& layout : starting_layouts(space_, costs, strategy)) {
      strategy.layout = std::move(layout);
      const std::optional<Strategy> fitted = recomputation.layers == Recomputation::kFewestThatFit
                                                 ? with_fewest_layers(strategy)
                                                 : as_is_or_shifted(strategy, costs);
      if (fitted) offer(*fitted);
      any_fits = any_fits || fitted;
      all_fit_plainly = all_fit_plainly && fitted == strategy;
    }
    if (all_fit_plainly) fits_plainly_.push_back(strategy.vpp);
    return any_fits;
  }

  std::optional<Strategy> as_is_or_shifted(const Strategy& strategy, const LayerCosts& costs) {
    Prediction memory = predict_memory(strategy);
    if (memory.fits) return strategy;
    if (strategy.pp == 1 || !space_.may_move_layers()) return std::nullopt;
    std::optional<Candidate> shifted =
        shift_for_memory(estimator_, costs, {strategy, std::move(memory)}, space_.capacity_gib());
    if (!shifted) return std::nullopt;
    ++score_.scored;
    return std::move(shifted->strategy);
  }

  /// Bisects over the layers of a stage, short of all of them, which is an option of its own.
  std::optional<Strategy> with_fewest_layers(Strategy strategy) {
    const auto fits_with = [&](int layers) {
      strategy.recompute_num_layers = layers;
      return predict_memory(strategy).fits;
    };
    int too_few = 0;
    int enough = std::ranges::max(strategy.layout, {}, &Stage::decoders).decoders - 1;
    if (enough < 1 || !fits_with(enough)) return std::nullopt;
    while (enough - too_few > 1) {
      const int middle = (too_few + enough) / 2;
      (fits_with(middle) ? enough : too_few) = middle;
    }
    strategy.recompute_num_layers = enough;
    return strategy;
  }

  Prediction predict_memory(const Strategy& strategy) {
    ++score_.scored;
    return estimator_.predict_safe_memory(strategy);
  }

  void offer(const Strategy& strategy) {
    if (prunes() && is_too_slow(estimator_.least_step_seconds(strategy))) return;
    Prediction prediction = estimator_.predict(strategy);
    if (score_.best && !is_better(prediction, score_.best->prediction)) return;
    if (seconds_to_beat_) seconds_to_beat_ = std::min(*seconds_to_beat_, prediction.step_seconds);
    score_.best = {strategy, std::move(prediction)};
  }

  const Space& space_;
  Estimator& estimator_;
  const Branch& branch_;
  std::optional<double> seconds_to_beat_;
  LeastSeconds& least_seconds_;
  int variant_ = 0;
  /// For each recomputation, the VPPs that have not yet proved too large for this variant.
  std::vector<std::vector<int>> open_vpps_;
  /// The VPPs at which this micro-batch fits as it is, so that recompute has nothing to offer.
  std::vector<int> fits_plainly_;
  BranchScore score_;
};

}  // namespace

bool is_better(const Prediction& left, const Prediction& right) {
  return std::tie(left.step_seconds, left.peak_memory_gib) <
         std::tie(right.step_seconds, right.peak_memory_gib);
}

BranchScore score_branch(const Space& space, Estimator& estimator, const Branch& branch,
                         std::optional<double> seconds_to_beat) {
  LeastSeconds least_seconds;
  const auto score = [&](bool graphs, std::optional<double> limit) {
    return BranchScorer(space, estimator, branch, limit, least_seconds).run(graphs);
  };
  if (!tries_graphs(space.rules(), space.choices())) return score(false, seconds_to_beat);
  BranchScore captured = score(true, seconds_to_beat);
  const double worth_more =
      captured.best ? kWorthAGraph * captured.best->prediction.step_seconds : 0;
  if (seconds_to_beat && captured.best) seconds_to_beat = worth_more;
  BranchScore plain = score(false, seconds_to_beat);
  const bool needs_graphs =
      captured.best && (!plain.best || plain.best->prediction.step_seconds > worth_more);
  return {std::move(needs_graphs ? captured.best : plain.best), captured.scored + plain.scored,
          captured.cut_short || plain.cut_short};
}

}  // namespace meshwright
