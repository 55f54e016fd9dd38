#pragma once

#include <cstdint>
#include <optional>

#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/layouts.h"
#include "meshwright/search/space.h"

namespace meshwright {

/// The faster one is better; of two as fast, the one that takes less memory.
bool is_better(const Prediction& left, const Prediction& right);

struct BranchScore {
  std::optional<Candidate> best;  ///< Of those that fit.
  int64_t scored = 0;
  bool cut_short = false;  ///< Some strategy was passed over as too slow, and might have fitted.
};

/// Finds the best strategy of a branch. Given `seconds_to_beat`, it passes over what bounds show to
/// be slower than that or than the branch's best so far, or too large; without, over nothing.
BranchScore score_branch(const Space& space, Estimator& estimator, const Branch& branch,
                         std::optional<double> seconds_to_beat);

}  // namespace meshwright
