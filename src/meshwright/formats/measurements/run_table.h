#pragma once

// Kept for programs written against release 0.1.0.
#include "meshwright/calibrate/run_table.h"
#include "meshwright/tasks/measurements.h"
