#pragma once

#include "meshwright/workload/layer_work.h"

namespace meshwright {

/// Whether the experts' GEMMs have block scales that do not fill the kernels' tiles, and so run at
/// SoftwareCosts::ragged_expert_efficiency.
bool has_ragged_experts(const WorkContext& context);

}  // namespace meshwright
