#pragma once

#include <vector>

#include "meshwright/engine/program.h"
#include "meshwright/predict/priced_layers.h"
#include "meshwright/predict/step_report.h"

namespace meshwright {

/// One training step with its operators kept, where the estimator keeps only their sums.
struct TrainingStep {
  /// The first five must outlive it. `device_order` is as Estimator gives it.
  TrainingStep(const Model& model, const Cluster& cluster, const Job& job, const Profile& profile,
               const Strategy& strategy, std::vector<int> device_order);
  TrainingStep(const TrainingStep&) = delete;

  WorkContext context;
  LayerKinds kinds;
  KernelTimer kernels;
  GroupTimers group_timers;
  PassTimer timer;
  std::vector<LayerWork> layers;
  PricedLayers priced;
  PricedPipeline pipeline;
  std::vector<std::vector<LayerRun>> stages;
};

/// The step's traffic, by the closed forms.
StepReport count_traffic(const TrainingStep& step);

/// The bridge into the link engine: a program for each rank, on its device.
engine::Simulation write_programs(const TrainingStep& step);

}  // namespace meshwright
