#pragma once

#include <optional>
#include <utility>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/plan.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/space.h"

// The planner under a setting's own framework. The setting must outlive what these return.

namespace meshwright {

inline Rules rules_of(const Setting& setting) {
  return {setting.model, setting.cluster, setting.job, profile_of(setting.job)};
}

inline Estimator estimator_of(const Setting& setting) {
  return {setting.model, setting.cluster, setting.job, profile_of(setting.job)};
}

inline Space space_of(const Setting& setting, StrategyChoices choices) {
  return {rules_of(setting), std::move(choices)};
}

/// Changes the job to what its framework would run in its place, and warns of it.
void settle_job(Setting& setting, Words& warnings);

/// Fills the plan's arguments, variables, files, gaps and notes, from its strategy and device
/// order.
void write_launch(const Setting& setting, Plan& plan);
/// Adds to a predicted strategy what is needed to launch it.
Plan make_plan(const Setting& setting, Estimator& estimator, Strategy strategy,
               Prediction prediction);
/// The plan that `plan` would rank first, ties included. Absent if the choices leave none.
std::optional<Plan> first_plan(const Setting& setting, const StrategyChoices& choices, int threads);

}  // namespace meshwright
