#pragma once

#include <string>
#include <vector>

#include "meshwright/workload/layer_work.h"

namespace meshwright {

/// All that shapes a training prediction and that the user may not know of, a sentence each.
std::vector<std::string> list_assumptions(const WorkContext& context);

}  // namespace meshwright
