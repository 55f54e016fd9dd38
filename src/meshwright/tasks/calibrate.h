#pragma once

#include <string>
#include <vector>

#include "meshwright/calibrate/measurements.h"
#include "meshwright/cluster/device.h"
#include "meshwright/tasks/validate.h"

namespace meshwright {

/// The errors on one kind of measurement.
struct CalibrationErrors {
  ErrorSummary before;
  ErrorSummary after;
};

struct CalibrateResult {
  Device device;
  std::vector<FittedConstant> fitted;  ///< Those that the measurements moved.
  std::vector<CalibrationErrors> errors;
  std::vector<std::string> warnings;
};

/// Fits a device's constants from the bottom up: kernels, then collectives, then whole runs. Each
/// is drawn towards its value in `start`, so it moves only as far as the measurements demand. All
/// of them are taken to be of this device.
CalibrateResult calibrate(const Device& start, const MeasurementSet& measurements);

}  // namespace meshwright
