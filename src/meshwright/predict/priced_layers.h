#pragma once

#include <memory>
#include <vector>

#include "meshwright/parallel/schedules/replay.h"
#include "meshwright/predict/pass_timer.h"
#include "meshwright/workload/data_parallel.h"
#include "meshwright/workload/workload.h"

namespace meshwright {

/// A kind of layer, reduced to numbers.
struct PricedLayer {
  PassTime forward;
  PassTime backward;
  double weight_gradient_seconds = 0;  ///< The part of `backward` that the schedule puts off.
  double splitting_seconds = 0;        ///< See StageTime::splitting.
  double deferred_bytes = 0;  ///< What the weight gradients read, and a retained graph lacks.
  LayerActivations activations;
  Holdings holdings;
  LinkTimes forward_links;
  LinkTimes backward_links;
};

/// Both lists are indexed as LayerKinds has it.
struct PricedLayers {
  std::shared_ptr<const PricedLayer[]> kinds;  ///< Splits that differ only in DP share these.
  std::vector<ParameterTotals> parameters;
  double stand_in_gradient_bytes = 0;
  bool has_holdings = false;
  bool retains_graph = false;
};

PricedLayers price_layers(const WorkContext& context, const PassTimer& timer,
                          const std::vector<LayerWork>& layers);

struct PricedStage {
  PassTime forward;
  PassTime backward;
  double weight_gradient_seconds = 0;
  double splitting_seconds = 0;
  ParameterTotals parameters;
  /// The share of the parameters in the stage's first layer: the first to be needed, and the last
  /// whose gradients are ready.
  double first_layer_share = 1;
  double last_layer_forward = 0;  ///< Seconds.
  double last_layer_backward = 0;
  size_t runs_end = 0;  ///< Where its layers end in PricedPipeline::runs.
};

/// The sums over a layout.
struct PricedPipeline {
  Schedule schedule;
  std::vector<PricedStage> stages;
  const PricedLayers* layers = nullptr;
  std::vector<LayerRun> runs;          ///< Those of every stage, end to end.
  std::vector<ParameterTotals> ranks;  ///< For each pipeline rank.
};

/// Overwrites `pipeline`, whose storage the search reuses from one candidate to the next. It points
/// to `layers`.
void price_pipeline(const WorkContext& context, const LayerKinds& kinds, const PricedLayers& layers,
                    PricedPipeline& pipeline);

/// A stage's forward or backward pass beside a stream of transfers, as in link_clash.h.
Clash clash_of(const PricedPipeline& pipeline, int stage, LinkTimes PricedLayer::*pass,
               std::span<const LinkTime> stream, double stream_seconds);

/// Bytes that live on top of the resident ones and of all that the forward pass has saved.
struct Moment {
  double weights = 0;
  double gradients = 0;
  double activations = 0;
  double logits = 0;

  double total() const { return weights + gradients + activations + logits; }
};

/// For each stage, where the busiest expert rank gets `imbalance` times the mean tokens. If layers
/// have holdings, those count as working tensors, and `moments` gets what each stage's are made of.
std::vector<StageActivations> stage_activations(const PricedPipeline& pipeline, double imbalance,
                                                std::vector<Moment>& moments);
/// The same for what waits on the host.
std::vector<StageActivations> offloaded_activations(const PricedPipeline& pipeline,
                                                    double imbalance);

}  // namespace meshwright
