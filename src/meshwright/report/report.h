#pragma once

#include <string>

#include "meshwright/tasks/check.h"
#include "meshwright/tasks/order.h"
#include "meshwright/tasks/plan.h"
#include "meshwright/tasks/simulate.h"

namespace meshwright {

inline constexpr const char* kReportHelp =
    "Write the result as one HTML page that needs no network.";

// Each is one self-contained HTML page. The same result gives the same bytes.
std::string html_report(const PlanResult& result);
std::string html_report(const SimulateResult& result);
std::string html_report(const CheckResult& result);
std::string html_report(const OrderResult& result);

}  // namespace meshwright
