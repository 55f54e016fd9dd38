#pragma once

#include <vector>

#include "meshwright/predict/prediction.h"
#include "meshwright/predict/priced_layers.h"

namespace meshwright {

/// Each stage's passes with the transfers between stages.
std::vector<StageTime> stage_times(const WorkContext& context, const PassTimer& timer,
                                   const PricedPipeline& pipeline);

/// Fills in step_seconds and the four parts that add up to it.
void predict_step_time(const WorkContext& context, const PassTimer& timer,
                       const PricedPipeline& pipeline, Prediction& prediction);

}  // namespace meshwright
