#pragma once

#include <functional>
#include <vector>

namespace meshwright {

/// A positive constant to be fitted.
struct Unknown {
  double value;  ///< Where the search starts, and then where it ended.
  double prior;  ///< Where it belongs if the data says nothing.
  double
      spread;  ///< How far from the prior it may plausibly be, as a standard deviation of its log.
  double least;
  double most;
};

struct FitProblem {
  /// The log of predicted over measured, for each measurement, at these values of the unknowns.
  std::function<std::vector<double>(const std::vector<double>& values)> errors;
  /// For each measurement, the error that is to be expected of a right model.
  std::vector<double> noise;
};

/// Finds the most probable values. Errors far beyond their noise count by their size and not by its
/// square, so that one odd measurement cannot pull the rest.
void fit(std::vector<Unknown>& unknowns, const FitProblem& problem);

}  // namespace meshwright
