#pragma once

#include <vector>

#include "meshwright/parallel/inference.h"
#include "meshwright/workload/kernel_timer.h"
#include "meshwright/workload/workload.h"

namespace meshwright {

/// One kind of layer on one rank.
struct InferenceLayer {
  Operators operators;
  double weight_bytes = 0;
  double cache_bytes = 0;
  ActivationBytes working;  ///< Held only while the layer runs.
};

struct InferenceLayers {
  std::vector<InferenceLayer> kinds;  ///< Indexed as LayerKinds has it.
  double stage_output_bytes = 0;
};

/// Training's forward operators on the rank's new tokens, with attention over the cache in place of
/// training's, and logits for each sequence's last token. Of the context's job it reads only the
/// software and the precision. The algorithm must not be automatic.
InferenceLayers describe_inference(const WorkContext& context, const LayerKinds& kinds,
                                   const KernelTimer& kernels, const Inference& inference);

}  // namespace meshwright
