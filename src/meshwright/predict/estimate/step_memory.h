#pragma once

#include "meshwright/predict/prediction.h"
#include "meshwright/predict/priced_layers.h"

namespace meshwright {

/// The memory fields alone, where the busiest expert rank gets `imbalance` times the mean tokens.
Prediction predict_step_memory(const WorkContext& context, const PricedPipeline& pipeline,
                               double imbalance);

/// The same with the room that a plan keeps: each rank as it is under the harder of the two margins
/// of margins.h, with the free share counted in its reserve.
Prediction predict_safe_memory(const WorkContext& context, const PricedPipeline& pipeline);

}  // namespace meshwright
