#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "meshwright/tasks/check.h"
#include "meshwright/tasks/plan.h"
#include "meshwright/tasks/simulate.h"

namespace meshwright {

/// How long a run is, and what is known of the cluster beyond its speed.
struct Budget {
  std::optional<int64_t> tokens;  ///< Without it, plans get no `training`.
  std::optional<double> price_per_device_hour;
  // In place of the defaults of docs/budget.md:
  std::optional<double> failures_per_1000_device_days;
  std::optional<double> checkpoint_seconds;
  std::optional<double> restart_seconds;

  bool operator==(const Budget&) const = default;
};

void require_valid(const Budget& budget);

/// The budget must have tokens. A run that would never end has a goodput of 0.
Training estimate_training(const Setting& setting, const Prediction& prediction,
                           const Budget& budget);
/// Refuses such a run.
void require_an_end(const Training& training, const Cluster& cluster);

std::vector<std::string> budget_assumptions(const Budget& budget);

// Each fills `training` in every plan of the result that fits, and adds the assumptions.
void add_training(PlanResult& result, const Budget& budget);
void add_training(SimulateResult& result, const Budget& budget);
void add_training(CheckResult& result, const Budget& budget);

}  // namespace meshwright
