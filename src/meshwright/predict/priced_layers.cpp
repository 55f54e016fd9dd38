#include "meshwright/predict/priced_layers.h"

#include <algorithm>

#include "meshwright/parallel/pipelining.h"
#include "meshwright/predict/live_tensors.h"
#include "meshwright/workload/holdings.h"
#include "meshwright/workload/layer_builder.h"

namespace meshwright {
namespace {

double element_count(const ParameterTotals& totals) {
  return totals.dense.held_elements() + totals.expert.held_elements();
}

/// A backward pass goes through the layers from the last, and frees each one's tensors in turn.
StageActivations activations_of(std::span<const LayerRun> runs, const PricedLayers& layers,
                                double imbalance) {
  StageActivations stage;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    const LayerActivations& layer = layers.kinds[run->kind].activations;
    const double deferred = layers.kinds[run->kind].deferred_bytes +
                            (layers.retains_graph ? layer.saved.at(imbalance) : 0);
    if (run->kind == LayerKinds::kLoss) {
      stage.deferred_logits = deferred;
      stage.saved_logits = layer.saved.at(imbalance);
      stage.working_logits = layer.working_at(imbalance);
      continue;
    }
    const double working = layer.working_at(imbalance) - stage.saved;
    if (working - stage.saved_logits > stage.working + stage.working_logits) {
      stage.working = working;
      stage.working_logits = -stage.saved_logits;
    }
    stage.deferred += run->count * deferred;
    stage.saved += run->count * layer.saved.at(imbalance);
  }
  return stage;
}

/// A weight gradient reads its layer's input, and the gradient of its output.
double deferred_bytes(const Operators& weight_gradients, bool retains_graph) {
  double bytes = 0;
  for (const Operator& op : weight_gradients) {
    if (op.kind != OperatorKind::product) continue;
    bytes += op.batch * op.k * (op.m + (retains_graph ? 0 : op.n)) * bytes_of(op.format);
  }
  return bytes;
}

void price_backward(const WorkContext& context, const PassTimer& timer, const Operators& backward,
                    PricedLayer& layer) {
  const Splitting splitting = kind_of(context.strategy.schedule).splitting;
  if (splitting != Splitting::always)
    layer.backward = timer.layer_pass(backward, &layer.backward_links);
  if (splitting == Splitting::never) return;
  const SplitBackward parts = split_backward(backward);
  LinkTimes* const links = splitting == Splitting::always ? &layer.backward_links : nullptr;
  PassTime halves = timer.layer_pass(parts.weight_gradient, links);
  layer.weight_gradient_seconds = halves.seconds;
  halves.add(timer.layer_pass(parts.input_gradient, links), 1);
  if (splitting == Splitting::always) layer.backward = halves;
  layer.splitting_seconds = halves.seconds - layer.backward.seconds;
  layer.deferred_bytes =
      deferred_bytes(parts.weight_gradient, context.profile.runtime.retains_graph);
}

}  // namespace

PricedLayers price_layers(const WorkContext& context, const PassTimer& timer,
                          const std::vector<LayerWork>& layers) {
  const auto kinds = std::make_shared<PricedLayer[]>(layers.size());
  PricedLayers priced{.kinds = kinds,
                      .stand_in_gradient_bytes = stand_in_gradient_bytes(context, layers),
                      .has_holdings = has_holdings(context),
                      .retains_graph = context.profile.runtime.retains_graph};
  priced.parameters.reserve(layers.size());
  for (std::ptrdiff_t index = 0; index < std::ssize(layers); ++index) {
    const LayerWork& layer = layers[index];
    PricedLayer& kind = kinds[index];
    kind.activations = layer.activations;
    kind.holdings = layer.holdings;
    kind.forward = timer.layer_pass(layer.forward, &kind.forward_links);
    price_backward(context, timer, layer.backward, kind);
    priced.parameters.push_back(total_parameters(context, timer.kernels(), layer.weights));
  }
  return priced;
}

void price_pipeline(const WorkContext& context, const LayerKinds& kinds, const PricedLayers& layers,
                    PricedPipeline& pipeline) {
  const Strategy& strategy = context.strategy;
  pipeline.schedule = schedule_of(strategy, context.micro_batches(), context.profile);
  pipeline.layers = &layers;
  pipeline.stages.assign(strategy.layout.size(), {});
  pipeline.runs.clear();
  pipeline.ranks.assign(strategy.pp, {});

  std::vector<LayerRun> runs;
  int first_decoder = 0;
  for (int index = 0; index < std::ssize(strategy.layout); ++index) {
    kinds.list_stage(strategy, index, first_decoder, runs);
    first_decoder += strategy.layout[index].decoders;
    PricedStage& stage = pipeline.stages[index];
    for (const LayerRun& run : runs) {
      const PricedLayer& layer = layers.kinds[run.kind];
      stage.forward.add(layer.forward, run.count);
      stage.backward.add(layer.backward, run.count);
      stage.weight_gradient_seconds += run.count * layer.weight_gradient_seconds;
      stage.splitting_seconds += run.count * layer.splitting_seconds;
      stage.parameters.add(layers.parameters[run.kind], run.count);
    }
    if (!runs.empty()) {
      stage.first_layer_share =
          element_count(layers.parameters[runs[0].kind]) / element_count(stage.parameters);
      stage.last_layer_forward = layers.kinds[runs.back().kind].forward.seconds;
      stage.last_layer_backward = layers.kinds[runs.back().kind].backward.seconds;
    }
    pipeline.runs.insert(pipeline.runs.end(), runs.begin(), runs.end());
    stage.runs_end = pipeline.runs.size();
    pipeline.ranks[pipeline.schedule.rank_of(index)].add(stage.parameters, 1);
  }
}

Clash clash_of(const PricedPipeline& pipeline, int stage, LinkTimes PricedLayer::*pass,
               std::span<const LinkTime> stream, double stream_seconds) {
  Clash clash;
  const size_t first = stage == 0 ? 0 : pipeline.stages[stage - 1].runs_end;
  for (size_t run = first; run < pipeline.stages[stage].runs_end; ++run) {
    const auto [kind, count] = pipeline.runs[run];
    clash.add(clash_of(pipeline.layers->kinds[kind].*pass, stream, stream_seconds), count);
  }
  return clash;
}

std::vector<StageActivations> stage_activations(const PricedPipeline& pipeline, double imbalance,
                                                std::vector<Moment>& moments) {
  std::vector<StageActivations> stages;
  stages.reserve(pipeline.stages.size());
  size_t first = 0;
  for (const PricedStage& stage : pipeline.stages) {
    const auto runs = std::span(pipeline.runs).subspan(first, stage.runs_end - first);
    stages.push_back(activations_of(runs, *pipeline.layers, imbalance));
    first = stage.runs_end;
    if (!pipeline.layers->has_holdings) continue;
    const Moment& fullest = moments.emplace_back(fullest_moment(runs, *pipeline.layers, imbalance));
    stages.back().working = fullest.total() - fullest.logits;
    stages.back().working_logits = fullest.logits;
  }
  return stages;
}

std::vector<StageActivations> offloaded_activations(const PricedPipeline& pipeline,
                                                    double imbalance) {
  std::vector<StageActivations> stages(pipeline.stages.size());
  size_t run = 0;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (; run < pipeline.stages[stage].runs_end; ++run) {
      const auto [kind, count] = pipeline.runs[run];
      stages[stage].saved +=
          count * pipeline.layers->kinds[kind].activations.offloaded.at(imbalance);
    }
  }
  return stages;
}

}  // namespace meshwright
