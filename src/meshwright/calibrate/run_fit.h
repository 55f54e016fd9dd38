#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "meshwright/calibrate/least_squares.h"
#include "meshwright/calibrate/measurements.h"
#include "meshwright/parallel/software_costs.h"
#include "meshwright/predict/prediction.h"

namespace meshwright {

/// With the costs of the run's own profile, unless others are given.
Prediction predict_run(const Run& run, const Cluster& cluster,
                       const std::optional<SoftwareCosts>& costs = {});

/// Whether a run has a time that is good enough to fit to.
bool can_fit_to(const Run& run);

/// The constants that only whole runs can settle: those of software features, and for each device
/// its sustained speed. They start at their priors, not at the built-in
/// values, so that nothing is known of a run that is left out of a fit.
class RunConstants {
 public:
  explicit RunConstants(const std::vector<Run>& runs);

  void fit_to(const std::vector<const Run*>& runs);
  Prediction predict(const Run& run) const;
  /// From the priors to the present values.
  std::vector<FittedConstant> list() const;

 private:
  struct Constant {
    std::string device;  ///< Empty for a constant of software.
    std::string name;
    double SoftwareCosts::*of_software = nullptr;
    double KernelRates::*of_device = nullptr;
  };

  /// Sets the constants of `device`, and returns those of software.
  SoftwareCosts apply(const std::vector<double>& values, Device& device) const;
  std::vector<double> values() const;

  std::vector<Constant> constants_;
  std::vector<Unknown> unknowns_;
};

}  // namespace meshwright
