#include "meshwright/predict/estimate/step_memory.h"

#include <algorithm>

#include "meshwright/base/units.h"
#include "meshwright/predict/estimate/margins.h"
#include "meshwright/workload/reserve.h"

namespace meshwright {
namespace {

int communicator_count(const WorkContext& context) {
  const Strategy& strategy = context.strategy;
  const bool moe = context.model.experts.has_value();
  int count = 0;
  for (const int size : {strategy.tp, strategy.cp, strategy.pp, strategy.dp * strategy.cp,
                         strategy.ep, moe ? strategy.etp : 1, moe ? strategy.expert_dp() : 1}) {
    count += size > 1 ? 1 : 0;
  }
  return count;
}

void judge_fit(const WorkContext& context, Prediction& prediction) {
  // The rank with most allocated need not be the one with least room, so the reserve is taken from
  // whichever needs most in all.
  for (const RankMemory& memory : prediction.memory_by_rank) {
    prediction.reserve_gib = std::max(
        prediction.reserve_gib, memory.peak_gib - prediction.peak_memory_gib + memory.reserve_gib);
  }
  prediction.fits =
      prediction.peak_memory_gib + prediction.reserve_gib + context.job.memory_headroom_gib <=
      context.cluster.device.memory_gib;
}

}  // namespace

Prediction predict_step_memory(const WorkContext& context, const PricedPipeline& pipeline,
                               double imbalance) {
  Prediction prediction;
  const std::vector<StageActivations> activations = stage_activations(pipeline, imbalance);
  const int communicators = communicator_count(context);
  const int ranks_on_host =
      std::min(context.cluster.devices_in(Tier::host), context.strategy.world_size());
  prediction.memory_by_rank.reserve(pipeline.ranks.size());
  for (int rank = 0; rank < pipeline.schedule.pp; ++rank) {
    const ParameterTotals& totals = pipeline.ranks[rank];
    ParameterMemory parameters = parameter_memory(context, totals);
    ActivationPeak peak = peak_activations(pipeline.schedule, activations, rank);
    const double transient = std::max(peak.total(), parameters.update_working);
    if (parameters.update_working > peak.total()) {
      parameters.optimizer += parameters.update_working;
      peak = {};
    }
    RankMemory memory{
        .pp_rank = rank,
        .weights_gib = parameters.weights / kGiB,
        .gradients_gib = (parameters.gradients + pipeline.layers->stand_in_gradient_bytes) / kGiB,
        .optimizer_gib = parameters.optimizer / kGiB,
        .activations_gib = std::max(0.0, peak.activations) / kGiB,
        .logits_gib = std::max(0.0, peak.logits) / kGiB,
        .reserve_gib = reserve_bytes(transient, communicators) / kGiB};
    memory.peak_gib = memory.weights_gib + memory.gradients_gib + memory.optimizer_gib +
                      memory.activations_gib + memory.logits_gib;
    prediction.memory_by_rank.push_back(memory);

    prediction.host_memory_gib =
        std::max(prediction.host_memory_gib, ranks_on_host * parameters.swapped / kGiB);
    if (memory.peak_gib > prediction.peak_memory_gib) {
      prediction.peak_memory_gib = memory.peak_gib;
      prediction.swapped_gib = parameters.swapped / kGiB;
    }
  }
  judge_fit(context, prediction);
  return prediction;
}

Prediction predict_safe_memory(const WorkContext& context, const PricedPipeline& pipeline) {
  Prediction safe = predict_step_memory(context, pipeline, context.imbalance_for_memory());
  for (RankMemory& rank : safe.memory_by_rank) {
    rank.reserve_gib += usual_headroom_gib(context.job, context.cluster.device);
  }
  const double imbalance = context.rank_imbalance(kSafeImbalance);
  if (context.job.has_free_routing() && imbalance > 1) {
    const Prediction skewed = predict_step_memory(context, pipeline, imbalance);
    for (RankMemory& rank : safe.memory_by_rank) {
      rank = std::ranges::max(rank, skewed.memory_by_rank[rank.pp_rank], {}, needed_gib);
    }
  }
  judge_fit(context, safe);
  return safe;
}

}  // namespace meshwright
