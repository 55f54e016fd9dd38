#pragma once

#include "bridge/commands.h"

// Questions that follow from a result, each as a label, a command and the fields to set.
namespace meshwright::web {

/// Where nothing fits, the ways in which the job would; and a part of the cluster that is faster.
Json::Array next_steps(const PlanResult& result);
/// The full plan for the chosen size.
Json::Array next_steps(const SizeResult& result);

inline Json::Array next_steps(const CheckResult& /*result*/) {
  return {};
}
inline Json::Array next_steps(const SimulateResult& /*result*/) {
  return {};
}

}  // namespace meshwright::web
