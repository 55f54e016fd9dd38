#pragma once

#include <string>
#include <vector>

#include "meshwright/predict/estimator.h"
#include "meshwright/tasks/plan.h"

namespace meshwright {

/// Adds to a predicted strategy what is needed to launch it.
Plan make_plan(const Setting& setting, Estimator& estimator, Strategy strategy,
               Prediction prediction);

/// Turns flash attention off, with a warning, where the framework would fall back without one.
void settle_attention(Setting& setting, std::vector<std::string>& warnings);

/// For a job that fits, but that little skew in routing would end.
std::optional<std::string> describe_skew_risk(const Setting& setting, const Prediction& prediction);

/// All that shapes a strategy's prediction and was not given.
std::vector<std::string> list_assumptions(const Setting& setting, const Estimator& estimator,
                                          const Strategy& strategy);
/// What is legal in a job, but probably not meant.
std::vector<std::string> list_warnings(const Setting& setting);

inline void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

/// How much more the fullest rank needs than a device leaves for the job.
double over_gib(const Setting& setting, const Prediction& prediction);
/// "pipeline rank 0 is over by 11.2 GiB: ...", for a job that does not fit.
std::string describe_overflow(const Setting& setting, const Prediction& prediction);

}  // namespace meshwright
