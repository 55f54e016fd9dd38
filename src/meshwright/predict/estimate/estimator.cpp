#include "meshwright/predict/estimate/estimator.h"

#include <algorithm>
#include <limits>
#include <map>

#include "meshwright/base/units.h"
#include "meshwright/predict/compute_split.h"
#include "meshwright/predict/device_order.h"
#include "meshwright/predict/estimate/assumptions.h"
#include "meshwright/predict/estimate/cache_key.h"
#include "meshwright/predict/estimate/margins.h"
#include "meshwright/predict/estimate/shared_layers.h"
#include "meshwright/predict/estimate/step_memory.h"
#include "meshwright/predict/estimate/step_time.h"
#include "meshwright/predict/logged_flops.h"
#include "meshwright/predict/step_range.h"

namespace meshwright {
namespace {

// A split's prices serve only while it is being scored, and SharedLayers soon makes them again.
constexpr size_t kMostCachedLayers = 256;

// The bound and the prediction add the same terms in different orders.
constexpr double kRoundingMargin = 1 - 1e-9;

LayerCosts costs_of(const WorkContext& context, const LayerKinds& kinds,
                    const PricedLayers& layers) {
  std::vector<LayerCost> by_kind;
  by_kind.reserve(layers.parameters.size());
  for (int kind = 0; kind < std::ssize(layers.parameters); ++kind) {
    const PricedLayer& layer = layers.kinds[kind];
    const ParameterMemory memory = parameter_memory(context, layers.parameters[kind].divisible());
    by_kind.push_back({layer.forward.seconds + layer.backward.seconds,
                       memory.weights + memory.gradients + memory.optimizer,
                       layer.activations.saved.at(context.imbalance_for_memory())});
  }
  const int twin = context.strategy.recompute == Recompute::full ? 1 : 0;
  LayerCosts costs{.embedding = by_kind[LayerKinds::kEmbedding],
                   .mtp = by_kind[LayerKinds::kMtp + twin],
                   .loss = by_kind[LayerKinds::kLoss]};
  const auto layouts = context.profile.rules.layouts;
  costs.mtp.joins_previous =
      context.model.mtp_layers > 0 && layouts != nullptr &&
      layouts(kinds.architecture(), context.profile) == LayoutFreedom::mtp_after_decoder;
  costs.decoders.reserve(context.model.layers.size());
  for (int layer = 0; layer < context.model.num_layers(); ++layer) {
    costs.decoders.push_back(by_kind[kinds.decoder(layer) + twin]);
    costs.decoders.back().joins_previous = context.model.layers[layer].reads_previous_layer;
  }
  return costs;
}

}  // namespace

LayerCost LayerCosts::total(int mtp_layers) const {
  LayerCost sum;
  const auto add = [&](const LayerCost& layer, int count) {
    sum.seconds += count * layer.seconds;
    sum.resident_bytes += count * layer.resident_bytes;
    sum.activation_bytes += count * layer.activation_bytes;
  };
  for (const LayerCost& layer : decoders) add(layer, 1);
  add(embedding, 1);
  add(mtp, mtp_layers);
  add(loss, 1);
  return sum;
}

struct Estimator::Caches {
  struct Placed {
    GroupTimers group_timers;
    std::map<CacheKey<Invalidates::layers>, PricedLayers> layers;
  };

  const Model& model;
  const Cluster& cluster;
  const Job& job;
  const Profile& profile;
  LayerKinds kinds{model, job.cpu_offloading_num_layers};
  KernelTimer kernels{cluster, profile.costs};
  double flops_per_token = model_flops_per_token(model, cluster, job, profile);
  std::map<CacheKey<Invalidates::groups>, std::vector<Placed>> by_groups;
  TrafficOrders orders{cluster.device};
  std::shared_ptr<Locksteps> locksteps = std::make_shared<Locksteps>(cluster);
  SharedLayers shared_layers;
  std::vector<Placed*> with_cached_layers;  ///< Once for each entry.
  PricedPipeline pipeline;

  WorkContext context(const Strategy& strategy) const {
    return {model, cluster, job, strategy, profile};
  }

  std::vector<Placed>& candidates(const Strategy& strategy) {
    if (with_cached_layers.size() >= kMostCachedLayers) {
      for (Placed* where : with_cached_layers) where->layers.clear();
      with_cached_layers.clear();
    }
    auto key = cache_key<Invalidates::groups>(strategy);
    if (const auto found = by_groups.find(key); found != by_groups.end()) return found->second;
    std::vector<Placed> fresh;
    for (GroupTimers& group_timers :
         candidate_orders(context(strategy), kinds, kernels, orders, locksteps)) {
      fresh.push_back({std::move(group_timers)});
    }
    return by_groups.emplace(std::move(key), std::move(fresh)).first->second;
  }

  const PricedLayers& layers(const Strategy& strategy, Placed& where) {
    const auto key = cache_key<Invalidates::layers>(strategy);
    if (const auto found = where.layers.find(key); found != where.layers.end())
      return found->second;
    with_cached_layers.push_back(&where);
    return where.layers[key] =
               shared_layers.price(context(strategy), kinds, {kernels, where.group_timers});
  }

  /// Fills `pipeline`, and returns the timer that priced it.
  PassTimer price(const Strategy& strategy, Placed& where) {
    price_pipeline(context(strategy), kinds, layers(strategy, where), pipeline);
    return {kernels, where.group_timers};
  }

  /// Memory is the same in any order of devices.
  const PricedPipeline& priced_for_memory(const Strategy& strategy) {
    price(strategy, candidates(strategy).front());
    return pipeline;
  }

  /// Traffic alone does not tell what overlap hides, so the prediction has the last word.
  Placed& quickest(const Strategy& strategy) {
    return *std::ranges::min_element(candidates(strategy), {}, [&](Placed& where) {
      Prediction prediction;
      predict_step_time(context(strategy), price(strategy, where), pipeline, prediction);
      return prediction.step_seconds;
    });
  }
};

Estimator::Estimator(const Model& model, const Cluster& cluster, const Job& job,
                     const Profile& profile)
    : caches_(new Caches{model, cluster, job, profile}) {}

Estimator::~Estimator() = default;

Prediction Estimator::predict(const Strategy& strategy) {
  const PassTimer timer = caches_->price(strategy, caches_->quickest(strategy));
  const WorkContext context = caches_->context(strategy);
  Prediction prediction =
      predict_step_memory(context, caches_->pipeline, context.imbalance_for_memory());
  predict_step_time(context, timer, caches_->pipeline, prediction);
  prediction.tokens_per_second =
      1.0 * context.job.seq_length * context.job.global_batch_size / prediction.step_seconds;
  prediction.mfu = prediction.tokens_per_second * caches_->flops_per_token /
                   (strategy.world_size() * context.cluster.device.bf16_tflops * kTera);
  return prediction;
}

Prediction Estimator::complete(const Strategy& strategy, Prediction prediction) {
  prediction.max_routing_imbalance = max_routing_imbalance(strategy);
  const PassTimer timer = caches_->price(strategy, caches_->quickest(strategy));
  const WorkContext context = caches_->context(strategy);
  prediction.compute_by_kind =
      split_compute(context, caches_->kinds, timer, caches_->pipeline, prediction.compute_seconds);
  prediction.tflops_per_device = prediction.tokens_per_second * logged_flops_per_token(context) /
                                 (strategy.world_size() * kTera);
  prediction.step_seconds_range = training_range(context, prediction);
  return prediction;
}

Prediction Estimator::predict_memory(const Strategy& strategy) {
  const WorkContext context = caches_->context(strategy);
  return predict_step_memory(context, caches_->priced_for_memory(strategy),
                             context.imbalance_for_memory());
}

Prediction Estimator::predict_safe_memory(const Strategy& strategy) {
  return meshwright::predict_safe_memory(caches_->context(strategy),
                                         caches_->priced_for_memory(strategy));
}

std::optional<double> Estimator::max_routing_imbalance(const Strategy& strategy) {
  const WorkContext context = caches_->context(strategy);
  const PricedPipeline& pipeline = caches_->priced_for_memory(strategy);
  return most_routing_imbalance(context, [&](double imbalance) {
    return predict_step_memory(context, pipeline, imbalance).fits;
  });
}

double Estimator::least_step_seconds(const Strategy& strategy) {
  const PricedPipeline& pipeline = caches_->pipeline;
  double least = std::numeric_limits<double>::infinity();
  for (Caches::Placed& where : caches_->candidates(strategy)) {
    const PassTimer timer = caches_->price(strategy, where);
    least = std::min(least,
                     least_finish_time(pipeline.schedule,
                                       stage_times(caches_->context(strategy), timer, pipeline)));
  }
  return kRoundingMargin * least;
}

std::vector<TimedAction> Estimator::timeline(const Strategy& strategy) {
  const PassTimer timer = caches_->price(strategy, caches_->quickest(strategy));
  const PricedPipeline& pipeline = caches_->pipeline;
  return replay(pipeline.schedule, stage_times(caches_->context(strategy), timer, pipeline));
}

LayerCosts Estimator::layer_costs(const Strategy& strategy) {
  // Either order of devices may turn out the quicker, so only the cheaper costs bound a step.
  LayerCosts cheapest;
  double least_seconds = std::numeric_limits<double>::infinity();
  for (Caches::Placed& where : caches_->candidates(strategy)) {
    LayerCosts costs =
        costs_of(caches_->context(strategy), caches_->kinds, caches_->layers(strategy, where));
    if (const double seconds = costs.total(caches_->model.mtp_layers).seconds;
        seconds <= least_seconds) {
      least_seconds = seconds;
      cheapest = std::move(costs);
    }
  }
  return cheapest;
}

std::vector<int> Estimator::device_order(const Strategy& strategy) {
  return caches_->quickest(strategy).group_timers.device_order();
}

std::vector<std::string> Estimator::assumptions(const Strategy& strategy) const {
  return list_assumptions(caches_->context(strategy));
}

}  // namespace meshwright
