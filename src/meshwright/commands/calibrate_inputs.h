#pragma once

#include "meshwright/commands/calibrate_command.h"

namespace meshwright {

struct CalibrationInputs {
  MeasurementSet measurements;  ///< Those of `start` alone.
  Device start;
};

/// Reads the command's plan and files, each as the kind of measurement that it turns out to hold.
CalibrationInputs read_calibration_inputs(const CalibrateCommand& command);

}  // namespace meshwright
