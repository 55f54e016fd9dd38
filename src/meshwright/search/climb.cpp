#include "meshwright/search/climb.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "meshwright/search/leanest.h"
#include "meshwright/search/score.h"

namespace meshwright {
namespace {

// A dense model has up to a few hundred splits, and those within two doublings are tried. Experts
// make them many more and each slower to score, so only those within one are.
constexpr size_t kFewSplits = 200;
constexpr int kPatienceWithFew = 24;
constexpr int kPatienceWithMany = 6;

/// In doublings of the sizes. Splitting experts by TP seldom pays, so that counts twice.
double split_distance(const Strategy& left, const Strategy& right) {
  const auto apart = [&](int Strategy::*size) {
    return std::abs(std::log2(1.0 * (left.*size) / (right.*size)));
  };
  return apart(&Strategy::tp) + apart(&Strategy::cp) + apart(&Strategy::pp) + apart(&Strategy::ep) +
         2 * apart(&Strategy::etp);
}

}  // namespace

std::optional<Candidate> climb(const Space& space, const Strategy& start, double seconds_to_beat) {
  std::vector<Branch> open = space.branches().legal;
  const int patience = open.size() <= kFewSplits ? kPatienceWithFew : kPatienceWithMany;
  const auto put_nearest_last = [&open](const Strategy& centre) {
    std::ranges::stable_sort(open, std::greater{},
                             [&](const Branch& one) { return split_distance(one.split, centre); });
  };
  put_nearest_last(start);
  Estimator estimator = space.estimator();
  std::optional<Candidate> best;
  for (int misses = 0; !open.empty(); ++misses) {
    if (misses == patience && (std::isfinite(seconds_to_beat) || !anything_fits(space))) break;
    BranchScore score = score_branch(space, estimator, open.back(), seconds_to_beat);
    open.pop_back();
    if (!score.best || score.best->prediction.step_seconds >= seconds_to_beat) continue;
    best = std::move(score.best);
    seconds_to_beat = best->prediction.step_seconds;
    put_nearest_last(best->strategy);
    misses = -1;
  }
  return best;
}

}  // namespace meshwright
