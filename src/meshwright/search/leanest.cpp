#include "meshwright/search/leanest.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "meshwright/base/limits.h"
#include "meshwright/base/units.h"
#include "meshwright/cluster/domains.h"
#include "meshwright/parallel/precision.h"
#include "meshwright/parallel/sharding.h"
#include "meshwright/search/bounds.h"

namespace meshwright {
namespace {

double most_needed_gib(const Candidate& candidate) {
  return needed_gib(fullest_rank(candidate.prediction));
}

/// A strategy with the smallest micro-batch and VPP and the most recompute, but no layout yet.
struct LeanStart {
  Strategy strategy;
  const Recomputation* recomputation = nullptr;
  double least_gib = 0;
};

/// One for each variant that allows the most recompute that any does.
std::vector<LeanStart> branch_starts(const Space& space, const Branch& branch) {
  std::vector<Strategy> variants = space.variants(branch);
  std::vector<LeanStart> starts;
  const std::vector<Recomputation>& options = space.recomputations();
  for (auto option = options.rbegin(); option != options.rend() && starts.empty(); ++option) {
    for (Strategy& variant : variants) {
      const auto is_accepted = [&](int vpp) { return space.complete(variant, *option, vpp); };
      if (std::ranges::any_of(branch.vpps, is_accepted)) starts.push_back({variant, &*option});
    }
  }
  return starts;
}

/// Of branches that differ only in EP, the one that spreads the experts widest holds least.
std::vector<const Branch*> with_widest_ep(const std::vector<Branch>& branches) {
  std::map<std::array<int, 4>, int> widest;
  const auto widest_for = [&](const Strategy& split) -> int& {
    return widest[{split.tp, split.cp, split.pp, split.etp}];
  };
  for (const Branch& branch : branches) {
    widest_for(branch.split) = std::max(widest_for(branch.split), branch.split.ep);
  }
  std::vector<const Branch*> kept;
  for (const Branch& branch : branches) {
    if (branch.split.ep == widest_for(branch.split)) kept.push_back(&branch);
  }
  return kept;
}

/// Those that could need less than `ceiling_gib`, the most promising first.
std::vector<LeanStart> lean_starts(const Space& space, Estimator& estimator,
                                   const std::vector<Branch>& branches, double ceiling_gib) {
  std::vector<LeanStart> starts;
  for (const Branch* branch : with_widest_ep(branches)) {
    for (LeanStart& start : branch_starts(space, *branch)) {
      const LayerCosts costs = balancing_costs(estimator, start.strategy, *start.recomputation);
      start.least_gib =
          lower_bound_of(costs, space, start.strategy).least_gib(*start.recomputation);
      if (start.least_gib <= ceiling_gib) starts.push_back(std::move(start));
    }
  }
  std::ranges::stable_sort(starts, {}, &LeanStart::least_gib);
  return starts;
}

/// Takes layers off the fullest rank until the job fits, that stops helping, or it is plain that
/// the rank cannot get below `ceiling_gib`.
Candidate level_memory(const Space& space, Estimator& estimator, const LayerCosts& costs,
                       Candidate candidate, double ceiling_gib) {
  if (candidate.strategy.pp == 1 || !space.may_move_layers()) return candidate;
  // Bisect between what is reached and what cannot be, to within this share.
  constexpr double kCloseEnough = 0.99;
  double out_of_reach = 0;
  for (double goal = space.capacity_gib(); !candidate.prediction.fits;) {
    if (auto shifted = shift_for_memory(estimator, costs, candidate, goal)) {
      candidate = std::move(*shifted);
    } else {
      out_of_reach = goal;
    }
    if (out_of_reach == 0 || out_of_reach >= ceiling_gib ||
        out_of_reach > kCloseEnough * most_needed_gib(candidate)) {
      break;
    }
    goal = (out_of_reach + most_needed_gib(candidate)) / 2;
  }
  return candidate;
}

/// The result holds only its safe memory.
std::optional<Candidate> leanest_below(double ceiling_gib, const Space& space, Estimator& estimator,
                                       const std::vector<Branch>& branches, int64_t& scored) {
  std::optional<Candidate> leanest;
  for (LeanStart& start : lean_starts(space, estimator, branches, ceiling_gib)) {
    if (leanest && (leanest->prediction.fits || start.least_gib > most_needed_gib(*leanest))) break;
    Strategy& strategy = start.strategy;
    const LayerCosts costs = balancing_costs(estimator, strategy, *start.recomputation);
    for (Stages& layout : starting_layouts(space, costs, strategy)) {
      strategy.layout = std::move(layout);
      Candidate level =
          level_memory(space, estimator, costs, {strategy, estimator.predict_safe_memory(strategy)},
                       ceiling_gib);
      ++scored;
      if (!leanest || most_needed_gib(level) < most_needed_gib(*leanest))
        leanest = std::move(level);
    }
  }
  return leanest;
}

/// What all devices together must hold, however the job is split.
double least_bytes_per_parameter(const Job& job) {
  // Frozen or offloaded parameters may take next to nothing.
  if (job.lora_rank > 0 || offloaded_share(job) > 0) return 0;
  const double half = bytes_of(NumberFormat::bf16);
  if (job.swap_optimizer) return 2 * half;  // A weight and its gradient.
  // A weight and its master have 32 bits between them, where the master keeps only the remainder.
  const int moments = job.optimizer == Optimizer::muon ? 1 : 2;
  return bytes_of(NumberFormat::fp32) + half + moments * bytes_of(recipe_of(job).state);
}

}  // namespace

bool anything_fits(const Space& space) {
  const double least_gib = least_bytes_per_parameter(space.job()) *
                           static_cast<double>(count_parameters(space.model())) / kGiB;
  if (least_gib > space.capacity_gib() * space.cluster().size()) return false;
  const std::vector<Branch> branches = space.branches().legal;
  if (branches.empty()) return false;
  Estimator estimator = space.estimator();
  int64_t scored = 0;
  const auto leanest = leanest_below(space.capacity_gib(), space, estimator, branches, scored);
  return leanest && leanest->prediction.fits;
}

Candidate find_leanest(const Space& space, const std::vector<Branch>& branches, int64_t& scored) {
  Estimator estimator = space.estimator();
  Candidate leanest =
      leanest_below(std::numeric_limits<double>::infinity(), space, estimator, branches, scored)
          .value();
  leanest.prediction = estimator.predict(leanest.strategy);
  return leanest;
}

std::optional<int> fewest_nodes(const Space& space, int least_nodes) {
  const int given = space.cluster().hosts();
  const int most = limits::kDevices / space.cluster().devices_in(Tier::host);
  std::set<int> tried;
  const auto fits_on = [&](int nodes) {
    if (nodes < least_nodes || nodes > most || !tried.insert(nodes).second) return false;
    const Cluster cluster = with_hosts(space.cluster(), nodes);
    return anything_fits(
        {Rules(space.model(), cluster, space.job(), space.profile()), space.choices()});
  };
  // A count can fail between two that work, since the sizes must divide it, so each must be tried.
  // Doubling first shows how far that is worth going.
  constexpr int kAlwaysTried = 64;
  std::optional<int> enough;
  for (int64_t factor = 1; factor <= most && !enough; factor *= 2) {
    for (const int64_t nodes : {factor, factor * given}) {
      if (!enough && nodes <= most && fits_on(static_cast<int>(nodes))) enough = nodes;
    }
  }
  for (int nodes = least_nodes; nodes < enough.value_or(least_nodes + kAlwaysTried); ++nodes) {
    if (fits_on(nodes)) return nodes;
  }
  return enough;
}

}  // namespace meshwright
