#pragma once

#include <vector>

#include "meshwright/engine/program.h"
#include "meshwright/predict/pass_timer.h"
#include "meshwright/predict/prediction.h"
#include "meshwright/predict/step_report.h"
#include "meshwright/workload/inference_layers.h"

namespace meshwright {

/// One prefill or decode pass, for both engines. The strategy has one stage for each pipeline rank
/// and may leave devices unused, and the model has no MTP layer.
class InferenceStep {
 public:
  /// The first four must outlive it. The algorithm must not be automatic.
  InferenceStep(const Model& model, const Cluster& cluster, const Job& job, const Profile& profile,
                const Strategy& strategy, const Inference& inference);
  InferenceStep(const InferenceStep&) = delete;

  /// The fast estimate. step_seconds is the latency, and the cache counts as activations.
  Prediction predict() const;
  /// On the rank that has most.
  double kv_cache_gib() const;
  const std::vector<int>& device_order() const { return group_timers_.device_order(); }

  StepReport count_traffic() const;
  engine::Simulation write_programs() const;

 private:
  double cache_bytes(int rank) const;
  void predict_memory(double imbalance, Prediction& prediction) const;
  void predict_time(Prediction& prediction) const;

  Inference inference_;
  WorkContext context_;
  LayerKinds kinds_;
  KernelTimer kernels_;
  InferenceLayers layers_;
  std::vector<std::vector<LayerRun>> stages_;
  GroupTimers group_timers_;
  PassTimer timer_;
};

}  // namespace meshwright
