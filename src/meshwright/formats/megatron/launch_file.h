#pragma once

// Kept for programs written against release 0.1.0.
#include "meshwright/frameworks/launch_file.h"
#include "meshwright/tasks/launch.h"
