#pragma once

// Kept for programs written against release 0.1.0.
#include "meshwright/repair/fixes.h"
#include "meshwright/tasks/plan.h"
