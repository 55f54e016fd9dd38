#pragma once

#include <string>
#include <vector>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/tasks/plan.h"

namespace meshwright {

/// A figure for a message, without an exponent where it is large: `0.846`, `37.2`, `2,480`.
std::string rounded_figure(double value);

/// For a job that fits, but that little skew in routing would end.
std::optional<std::string> describe_skew_risk(const Setting& setting, const Prediction& prediction);

/// All that shapes a strategy's prediction and was not given.
std::vector<std::string> list_assumptions(const Setting& setting, const Estimator& estimator,
                                          const Strategy& strategy);
/// What is legal in a job, but probably not meant.
std::vector<std::string> list_warnings(const Setting& setting);

/// How much more the fullest rank needs than a device leaves for the job.
double over_gib(const Setting& setting, const Prediction& prediction);
/// "pipeline rank 0 is over by 11.2 GiB: ...", for a job that does not fit.
std::string describe_overflow(const Setting& setting, const Prediction& prediction);

}  // namespace meshwright
