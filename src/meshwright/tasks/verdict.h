#pragma once

#include "meshwright/tasks/check.h"

namespace meshwright {

/// Weighs the result's problems against the launch's slips, its log and what is not modelled. If
/// all hangs on a vocabulary that the launch does not state, it is an Error that asks for it.
void settle_verdict(std::vector<Unmodelled> unmodelled, CheckResult& result);

}  // namespace meshwright
