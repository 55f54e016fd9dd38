#include "meshwright/search/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "meshwright/search/bounds.h"
#include "meshwright/search/leanest.h"
#include "meshwright/search/score.h"
#include "meshwright/search/ties.h"
#include "meshwright/search/workers.h"

namespace meshwright {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// Where the pins leave few splits, rows that differ in micro-batch or VPP are worth showing.
std::vector<Branch> subdivide(const Space& space, const std::vector<Branch>& branches) {
  std::vector<Branch> finer;
  for (const Branch& branch : branches) {
    for (const int micro_batch : branch.micro_batches) {
      for (const int vpp : branch.vpps) {
        Branch part = {branch.split, {micro_batch}, {vpp}};
        if (!space.variants(part).empty()) finer.push_back(std::move(part));
      }
    }
  }
  return finer;
}

/// The branches whose best is among the `top` so far. Ties go to the earlier branch, so the order
/// in which they arrive does not matter.
class Ranking {
 public:
  /// It also keeps those that take at most `slack` times as long as the last of them.
  Ranking(int top, double slack) : top_(top), slack_(slack) {}

  void add(size_t branch, Candidate candidate) {
    const auto is_ahead = [&](const Entry& entry) {
      return is_better(entry.candidate.prediction, candidate.prediction) ||
             (!is_better(candidate.prediction, entry.candidate.prediction) &&
              entry.branch < branch);
    };
    const auto place = std::ranges::partition_point(entries_, is_ahead);
    entries_.insert(place, {branch, std::move(candidate)});
    while (entries_.back().candidate.prediction.step_seconds > seconds_to_beat())
      entries_.pop_back();
  }

  double seconds_to_beat() const {
    return entries_.size() < top_ ? kNever
                                  : slack_ * entries_[top_ - 1].candidate.prediction.step_seconds;
  }

  std::vector<Candidate> take() {
    std::vector<Candidate> best;
    best.reserve(entries_.size());
    for (Entry& entry : entries_) best.push_back(std::move(entry.candidate));
    return best;
  }

 private:
  struct Entry {
    size_t branch;
    Candidate candidate;
  };
  size_t top_;
  double slack_;
  std::vector<Entry> entries_;
};

std::vector<double> bound_branches(const Space& space, Workers& workers,
                                   const std::vector<Branch>& branches) {
  // Splits that differ only in PP share their layers' costs, so one thread takes them in a row.
  constexpr size_t kNeighbours = 32;
  std::vector<size_t> order(branches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const Strategy& split = branches[index].split;
    return std::tuple(split.tp, split.cp, split.ep, split.etp);
  });
  std::vector<double> bounds(branches.size());
  workers.for_each(branches.size(), kNeighbours, [&](size_t place, Estimator& estimator) {
    bounds[order[place]] = least_branch_seconds(space, estimator, branches[order[place]]);
  });
  return bounds;
}

/// Scores the most promising branches first, in waves. The time to beat changes only between waves,
/// so what is scored does not depend on the threads.
SearchResult score_in_waves(const Space& space, Workers& workers,
                            const std::vector<Branch>& branches, const std::vector<double>& bounds,
                            const SearchOptions& options) {
  std::vector<size_t> order(branches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return bounds[index]; });

  SearchResult result;
  result.too_large = std::ranges::count(bounds, kNever);
  order.resize(order.size() - result.too_large);
  Ranking ranking(options.top, options.breaks_ties ? kTie : 1);
  for (size_t done = 0; done < order.size() && bounds[order[done]] <= ranking.seconds_to_beat();) {
    // Short waves tighten the time to beat early; long ones keep many cores busy.
    constexpr size_t kFirstWave = 8;
    std::vector<BranchScore> scores(std::min(order.size() - done, kFirstWave + done / 2));
    const auto to_beat =
        options.exhaustive ? std::nullopt : std::optional(ranking.seconds_to_beat());
    workers.for_each(scores.size(), 1, [&](size_t index, Estimator& estimator) {
      scores[index] = score_branch(space, estimator, branches[order[done + index]], to_beat);
    });
    for (BranchScore& score : scores) {
      result.scored += score.scored;
      if (!score.best && !score.cut_short) ++result.too_large;
      if (score.best) ranking.add(order[done], std::move(*score.best));
      ++done;
    }
  }
  result.best = ranking.take();
  if (options.breaks_ties) break_ties(space, result.best);
  if (std::ssize(result.best) > options.top) result.best.resize(options.top);
  return result;
}

}  // namespace

SearchResult search(const Space& space, std::vector<Branch> branches,
                    const SearchOptions& options) {
  if (std::ssize(branches) < options.top) branches = subdivide(space, branches);
  if (branches.empty()) return {};
  Workers workers(space, options.threads);
  const std::vector<double> bounds = options.exhaustive ? std::vector(branches.size(), 0.0)
                                                        : bound_branches(space, workers, branches);
  SearchResult result = score_in_waves(space, workers, branches, bounds, options);
  if (result.best.empty()) {
    Candidate leanest = find_leanest(space, branches, result.scored);
    Estimator estimator = space.estimator();
    if (estimator.predict_safe_memory(leanest.strategy).fits) {
      // It levels memory further than a branch's search does, which at the very edge is enough.
      result.best.push_back(std::move(leanest));
      --result.too_large;
    } else {
      result.leanest = std::move(leanest);
    }
  }
  result.too_slow = std::ssize(branches) - std::ssize(result.best) - result.too_large;
  return result;
}

}  // namespace meshwright
