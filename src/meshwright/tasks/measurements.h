#pragma once

// Kept for programs written against release 0.1.0.
#include "meshwright/calibrate/measurements.h"
#include "meshwright/tasks/setting.h"
