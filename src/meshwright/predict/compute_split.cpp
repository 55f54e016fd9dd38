#include "meshwright/predict/compute_split.h"

#include <algorithm>
#include <utility>

#include "meshwright/predict/estimate/step_time.h"

namespace meshwright {
namespace {

double& share_of_kernel(const Operator& op, ComputeByKind& kinds) {
  if (op.is_recomputed) return kinds.recompute_seconds;
  if (op.kind == OperatorKind::product) return kinds.gemm_seconds;
  // Scans and sparse attention are timed as a whole, and stand in for attention.
  return op.kind != OperatorKind::memory && op.flops > 0 ? kinds.attention_seconds
                                                         : kinds.memory_bound_seconds;
}

}  // namespace

ComputeByKind scaled_to(ComputeByKind kinds, double compute_seconds) {
  const auto parts = {&kinds.gemm_seconds, &kinds.attention_seconds, &kinds.memory_bound_seconds,
                      &kinds.recompute_seconds, &kinds.host_wait_seconds};
  double total = 0;
  for (const double* part : parts) total += *part;
  if (total == 0) return kinds;
  for (double* part : parts) *part *= compute_seconds / total;
  return kinds;
}

void ComputeSplit::add(std::span<const Operator> ops, double times) {
  for (size_t at = 0; at < ops.size(); ++at) {
    const Operator& op = ops[at];
    if (op.kind == OperatorKind::host_copy) {
      const double hidden = timer_.on_device(ops.subspan(at + 1, op.covers)).seconds;
      add_host_wait(times * std::max(0.0, timer_.seconds(op) - hidden));
    } else if (!op.is_transfer() && !op.is_host_wait()) {
      share_of_kernel(op, sums_) += times * timer_.seconds(op);
    }
  }
}

ComputeByKind ComputeSplit::adding_up_to(double compute_seconds) const {
  ComputeByKind kinds = sums_;
  const double waits = std::min(std::exchange(kinds.host_wait_seconds, 0), compute_seconds);
  kinds = scaled_to(kinds, compute_seconds - waits);
  kinds.host_wait_seconds = waits;
  return kinds;
}

ComputeByKind split_compute(const WorkContext& context, const LayerKinds& kinds,
                            const PassTimer& timer, const PricedPipeline& pipeline,
                            double compute_seconds) {
  const Schedule& schedule = pipeline.schedule;
  const std::vector<double> work = work_by_rank(schedule, stage_times(context, timer, pipeline));
  const auto busiest = std::ranges::max_element(work) - work.begin();
  const std::vector<LayerWork> layers = describe_layers(context, kinds);
  std::vector<double> passes(layers.size());
  size_t run = 0;
  for (int stage = 0; stage < schedule.stages(); ++stage) {
    for (; run < pipeline.stages[stage].runs_end; ++run) {
      if (schedule.rank_of(stage) != busiest) continue;
      passes[pipeline.runs[run].kind] += 1.0 * pipeline.runs[run].count * schedule.micro_batches;
    }
  }
  ComputeSplit split(timer);
  for (size_t kind = 0; kind < layers.size(); ++kind) {
    split.add(layers[kind].forward, passes[kind]);
    split.add(layers[kind].backward, passes[kind]);
    const PricedLayer& priced = pipeline.layers->kinds[static_cast<int>(kind)];
    for (const PassTime& pass : {priced.forward, priced.backward})
      split.add_host_wait(passes[kind] * (pass.idle - pass.exchange_waits));
  }
  return split.adding_up_to(compute_seconds);
}

}  // namespace meshwright
