#include "meshwright/predict/estimate/step_time.h"

#include <algorithm>
#include <utility>

#include "meshwright/predict/estimate/replica_exchange.h"

namespace meshwright {
namespace {

double update_seconds(const WorkContext& context, const PassTimer& timer,
                      const PricedPipeline& pipeline) {
  double longest = 0;
  const ParameterTotals* previous = nullptr;
  for (const ParameterTotals& rank : pipeline.ranks) {
    if (previous == nullptr || previous->dense != rank.dense || previous->expert != rank.expert) {
      longest = std::max(longest, timer.layer_pass(parameter_update(context, rank)).seconds);
    }
    previous = &rank;
  }
  return longest;
}

/// A stage's passes beside the overlapped messages to one of its neighbours.
struct BesideSends {
  double pass_delay = 0;  ///< Over the seconds of the send.
  double send_stretch = 1;

  BesideSends() = default;
  BesideSends(const PricedPipeline& pipeline, int index, const Lockstep& pairs) {
    const PricedStage& stage = pipeline.stages[index];
    const LinkTime send{.groups = &pairs, .collective = Collective::send, .seconds = 1};
    Clash clash = clash_of(pipeline, index, &PricedLayer::forward_links, {&send, 1}, 1);
    clash.add(clash_of(pipeline, index, &PricedLayer::backward_links, {&send, 1}, 1), 1);
    const double slowed = stage.forward.seconds + stage.backward.seconds + clash.pass_delay;
    if (slowed <= 0) return;
    send_stretch = 1 / clash.stream_speed(slowed);
    pass_delay = send_stretch * clash.pass_delay / slowed;
  }

  /// A stage sends activations on and gradients back in turn. A message that outlasts the next pass
  /// shares its uplink with the next message. Returns what that adds to each.
  static double meeting_delay(const PricedStage& stage, const Lockstep& onward,
                              const Lockstep& back, double on_links, double held) {
    double shared = 0;
    for (const double pass : {stage.forward.seconds, stage.backward.seconds})
      shared += std::max(0.0, on_links - pass / (1 - held));  // All of the pass is slowed.
    if (shared == 0) return 0;
    // Pairs that cross nodes all start in the first, so these share links as the real ones do.
    const double speed = onward.speeds_beside(Collective::send, back, Collective::send).own;
    return std::min(shared, on_links) * (1 / speed - 1);
  }
};

}  // namespace

std::vector<StageTime> stage_times(const WorkContext& context, const PassTimer& timer,
                                   const PricedPipeline& pipeline) {
  std::vector<StageTime> times;
  times.reserve(pipeline.stages.size());
  for (const PricedStage& stage : pipeline.stages) {
    times.push_back({.forward = stage.forward.seconds,
                     .backward = stage.backward.seconds,
                     .weight_gradient = stage.weight_gradient_seconds,
                     .splitting = stage.splitting_seconds});
  }
  // A blocking send holds its rank. An overlapped one only slows it, and arrives later.
  const bool overlaps = context.strategy.overlap.p2p;
  const double held = overlaps ? 1 - timer.kernels().rate_beside_communication() : 1;
  BesideSends beside;
  std::pair<double, const Lockstep*> priced_for;
  for (int index = 0; index + 1 < std::ssize(times); ++index) {
    const int from = pipeline.schedule.rank_of(index);
    const int to = pipeline.schedule.rank_of(index + 1);
    if (from == to) continue;
    const Lockstep& pairs = timer.group_timers().pairs(from, to);
    const auto bytes =
        static_cast<int64_t>(stage_output_bytes(context, context.strategy.layout[index]));
    // Neighbouring stages are mostly alike.
    const std::pair kind(pipeline.stages[index].forward.seconds, &pairs);
    if (overlaps && std::exchange(priced_for, kind) != kind)
      beside = BesideSends(pipeline, index, pairs);
    const double on_links = pairs.timer().link_seconds(Collective::send, bytes);
    double send =
        pairs.timer().seconds(Collective::send, bytes) + (beside.send_stretch - 1) * on_links;
    if (const int back = pipeline.schedule.rank_of(std::max(index - 1, 0));
        overlaps && back != from) {
      send += BesideSends::meeting_delay(pipeline.stages[index], pairs,
                                         timer.group_timers().pairs(from, back), on_links, held);
    }
    const double holds = held * send + beside.pass_delay * on_links;
    times[index].forward += holds;
    times[index + 1].backward += holds;
    times[index].forward_latency = times[index + 1].backward_latency = std::max(0.0, send - holds);
  }
  return times;
}

void predict_step_time(const WorkContext& context, const PassTimer& timer,
                       const PricedPipeline& pipeline, Prediction& prediction) {
  const Schedule& schedule = pipeline.schedule;
  const std::vector<StageTime> times = stage_times(context, timer, pipeline);
  const std::vector<double> finish = finish_times(schedule, times);

  // The parts of the step are those of the busiest rank.
  const std::vector<double> work = work_by_rank(schedule, times);
  const auto busiest = std::ranges::max_element(work) - work.begin();
  const double busy = work[busiest] * schedule.micro_batches;
  double compute = 0;
  for (int index = 0; index < schedule.stages(); ++index) {
    if (schedule.rank_of(index) != busiest) continue;
    const PricedStage& stage = pipeline.stages[index];
    compute += stage.forward.seconds - stage.forward.exposed_communication +
               stage.backward.seconds - stage.backward.exposed_communication;
  }
  prediction.compute_seconds = compute * schedule.micro_batches;
  const double drained = std::ranges::max(finish);
  const double between_replicas = reduction_end(context, timer, pipeline, times, finish) - drained +
                                  timer.on_device(embedding_reduction(context)).seconds +
                                  gather_delay(context, timer, pipeline, times);
  prediction.bubble_seconds = schedule.pp == 1 ? 0 : std::max(0.0, drained - busy);
  prediction.exposed_communication_seconds =
      std::max(0.0, busy - prediction.compute_seconds + between_replicas);
  prediction.optimizer_seconds = update_seconds(context, timer, pipeline);
  prediction.step_seconds = prediction.compute_seconds + prediction.exposed_communication_seconds +
                            prediction.bubble_seconds + prediction.optimizer_seconds;
}

}  // namespace meshwright
