#pragma once

#include <string>

#include "meshwright/tasks/plan.h"

// What to tell a user whose job does not fit.

namespace meshwright {

/// The margins that a plan must keep and the job has not set itself, worded to follow "must".
/// Empty if it has set both.
std::string describe_room(const Setting& setting);

/// Fills the result's `shortfall` and `problem`. `closest` is the strategy that needs least memory.
void explain_shortfall(Plan closest, Estimator& estimator, const PlanRequest& request,
                       PlanResult& result);

}  // namespace meshwright
