#pragma once

#include <vector>

#include "meshwright/predict/priced_layers.h"

// What the exchanges of workload/data_parallel.h add to a step, in closed form.
namespace meshwright {

/// When every rank has summed its gradients. `finish` is as finish_times gives it for `times`.
double reduction_end(const WorkContext& context, const PassTimer& timer,
                     const PricedPipeline& pipeline, const std::vector<StageTime>& times,
                     const std::vector<double>& finish);

/// How much the gathering of updated weights lengthens the step.
double gather_delay(const WorkContext& context, const PassTimer& timer,
                    const PricedPipeline& pipeline, const std::vector<StageTime>& times);

}  // namespace meshwright
