#pragma once

#include <string>

#include "meshwright/report/report.h"
#include "meshwright/tasks/size.h"

namespace meshwright {

/// Days against cost for each size, and the chosen size's plan as `plan` would show it.
std::string html_report(const SizeResult& result);

}  // namespace meshwright
