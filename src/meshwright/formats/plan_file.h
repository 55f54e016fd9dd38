#pragma once

// Kept for programs written against release 0.1.0.
#include "meshwright/commands/plan_file.h"
