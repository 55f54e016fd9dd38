#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "meshwright/predict/lowering/program_writer.h"
#include "meshwright/predict/training_step.h"
#include "meshwright/workload/layer_builder.h"
#include "meshwright/workload/sharding.h"

namespace meshwright {
namespace {

/// One layer's instructions for each kind of action that the schedule has.
class LoweredLayer {
 public:
  LoweredLayer(const LayerWork& layer, const Schedule& schedule, Lowering& lowering) {
    const auto lower = [&](Action::Kind kind, const Operators& ops, const char* name) {
      passes_[static_cast<size_t>(kind)] = lowering.lower_layer(ops, name);
    };
    lower(Action::Kind::forward, layer.forward, "forward");
    if (schedule.kind->splitting != Splitting::always)
      lower(Action::Kind::backward, layer.backward, "backward");
    if (!schedule.splits_backward()) return;
    const SplitBackward parts = split_backward(layer.backward);
    lower(Action::Kind::input_gradient, parts.input_gradient, "input gradient");
    lower(Action::Kind::weight_gradient, parts.weight_gradient, "weight gradient");
  }

  const Instructions& of(Action::Kind kind) const { return passes_[static_cast<size_t>(kind)]; }
  size_t size() const {
    using enum Action::Kind;
    return of(forward).size() +
           std::max(of(backward).size(), of(input_gradient).size() + of(weight_gradient).size());
  }

 private:
  std::array<Instructions, 4> passes_;
};

/// How many of an exchange's equal buckets lie wholly, or at all, within `share` of its parameters.
/// The margin keeps a bucket that ends with a layer from being rounded past it.
constexpr double kBucketMargin = 1e-9;
int whole_buckets(const Operator& op, double share) {
  return static_cast<int>(std::floor(share * op.repeats + kBucketMargin));
}
int touched_buckets(const Operator& op, double share) {
  return static_cast<int>(std::ceil(share * op.repeats - kBucketMargin));
}

double elements_for(const Operator& op, const ParameterTotals& totals) {
  return (replicates_experts(op.group) ? totals.expert : totals.dense).held_elements();
}

/// The program of one pipeline rank.
class RankProgram {
 public:
  RankProgram(const TrainingStep& step, const std::vector<LoweredLayer>& layers, Lowering& lowering,
              int rank)
      : step_(step),
        context_(step.context),

        schedule_(step.pipeline.schedule),
        layers_(layers),
        lowering_(lowering),
        rank_(rank) {
    for (int stage = 0; stage < schedule_.stages(); ++stage) {
      if (schedule_.rank_of(stage) == rank) stages_.push_back(stage);
    }
  }

  engine::Program write() && {
    for (const int stage : stages_) {
      if (!gather_timing(context_, stage).blocks()) start_gather(stage);
    }
    const std::vector<Action> table = schedule_.actions(rank_);
    for (std::span rest = table; !rest.empty();) {
      const std::span together = rest.first(rest.front().is_paired ? 2 : 1);
      run(together);
      rest = rest.subspan(together.size());
    }
    finish_gradients();
    writer_.run(lowering_.lower_layer(parameter_update(context_, step_.pipeline.ranks[rank_]),
                                      "optimizer", RankStream::optimizer));
    for (const int stage : stages_) {
      if (gather_timing(context_, stage).blocks())
        writer_.run(lowering_.lower(parameter_gather(context_, parameters(stage)), "gather"));
    }
    return std::move(writer_).finish();
  }

 private:
  const ParameterTotals& parameters(int stage) const {
    return step_.pipeline.stages[stage].parameters;
  }
  std::vector<int> layer_kinds(int stage) const {
    std::vector<int> kinds;
    for (const LayerRun& run : step_.stages[stage]) kinds.insert(kinds.end(), run.count, run.kind);
    return kinds;
  }

  /// The send across the boundary after stage `before`, or kNone at the pipeline's ends.
  int message(int before, bool forward) {
    if (before < 0 || before + 1 == schedule_.stages()) return engine::kNone;
    const int earlier = schedule_.rank_of(before);
    const int later = schedule_.rank_of(before + 1);
    if (earlier == later) return engine::kNone;
    return lowering_.send(forward, forward ? earlier : later, forward ? later : earlier,
                          stage_output_bytes(context_, context_.strategy.layout[before]));
  }
  void receive(const Action& action) {
    if (action.kind == Action::Kind::weight_gradient) return;
    const bool is_forward = action.kind == Action::Kind::forward;
    const int input = message(action.stage - (is_forward ? 1 : 0), is_forward);
    if (input == engine::kNone) return;
    using enum RankStream;
    // In a V, activations come from both neighbours, and neither waits for the other.
    const bool returns =
        schedule_.kind->placement == StagePlacement::v && action.stage >= schedule_.pp;
    writer_.receive(is_forward ? (returns ? receive_forward_up : receive_forward)
                               : (returns ? receive_backward_up : receive_backward),
                    input);
  }
  void send(const Action& action) {
    if (action.kind == Action::Kind::weight_gradient) return;
    const bool is_forward = action.kind == Action::Kind::forward;
    const int output = message(action.stage - (is_forward ? 0 : 1), is_forward);
    if (output == engine::kNone) return;
    const int command =
        writer_.start(is_forward ? RankStream::send_forward : RankStream::send_backward, output);
    if (!context_.strategy.overlap.p2p) writer_.wait_for(command);
  }

  /// One action, or a pair.
  void run(std::span<const Action> actions) {
    for (const Action& action : actions) receive(action);
    for (const Action& action : actions)
      action.kind == Action::Kind::forward ? forward(action) : backward(action);
    for (const Action& action : actions) send(action);
    const Action& last = actions.back();
    if (last.is_last() && passes_held_-- == 0) start_reduction(held_stage_);
  }

  /// Queues a stage's buckets in the order that its layers need them.
  void start_gather(int stage) {
    const Operators ops = parameter_gather(context_, parameters(stage));
    std::vector<int> started(ops.size());
    ParameterTotals needed;
    int last = engine::kNone;
    for (const int kind : layer_kinds(stage)) {
      needed.add(step_.priced.parameters[kind], 1);
      for (size_t i = 0; i < ops.size(); ++i) {
        const double share = elements_for(ops[i], needed) / elements_for(ops[i], parameters(stage));
        for (; started[i] < touched_buckets(ops[i], share); ++started[i]) {
          last = writer_.start(RankStream::dp, lowering_.collective(ops[i]));
        }
      }
      gathered_[stage].push_back(last);
    }
    if (!gather_timing(context_, stage).is_by_layer()) std::ranges::fill(gathered_[stage], last);
  }

  void forward(const Action& action) {
    const std::vector<int> kinds = layer_kinds(action.stage);
    const auto gathered = action.micro_batch == 0 ? gathered_.find(action.stage) : gathered_.end();
    for (size_t layer = 0; layer < kinds.size(); ++layer) {
      if (gathered != gathered_.end()) writer_.wait_for(gathered->second[layer]);
      writer_.run(layers_[kinds[layer]].of(action.kind));
    }
  }

  void backward(const Action& action) {
    std::vector<int> kinds = layer_kinds(action.stage);
    std::ranges::reverse(kinds);
    const bool ends_stage = action.is_last() && action.micro_batch + 1 == schedule_.micro_batches;
    const ExchangeTiming timing =
        ends_stage ? reduction_timing(context_, action.stage) : ExchangeTiming();
    if (timing.is_by_layer()) {
      backward_and_reduce(action, kinds);
    } else {
      for (const int kind : kinds) writer_.run(layers_[kind].of(action.kind));
    }
    if (timing.overlap == ExchangeTiming::Overlap::by_stage) {
      held_stage_ = action.stage;
      passes_held_ = timing.passes_held;
    }
  }

  void start_reduction(int stage) {
    for (const Operator& op : gradient_reduction(context_, parameters(stage))) {
      for (int bucket = 0; bucket < op.repeats; ++bucket) {
        last_reduction_ = writer_.start(RankStream::dp, lowering_.collective(op));
      }
    }
  }

  /// A bucket leaves once the last of its gradients is there.
  void backward_and_reduce(const Action& action, const std::vector<int>& kinds) {
    const int stage = action.stage;
    const Operators ops = gradient_reduction(context_, parameters(stage));
    std::vector<int> started(ops.size());
    ParameterTotals ready;
    for (const int kind : kinds) {
      writer_.run(layers_[kind].of(action.kind));
      const ParameterTotals& layer = step_.priced.parameters[kind];
      ready.add(layer, 1);
      for (size_t i = 0; i < ops.size(); ++i) {
        const double all = elements_for(ops[i], parameters(stage));
        if (ops[i].kind != OperatorKind::collective) {
          Instructions kernel = lowering_.lower({&ops[i], 1}, "gradients");
          kernel[0].seconds *= elements_for(ops[i], layer) / all;
          writer_.run(kernel);
          continue;
        }
        const int full = whole_buckets(ops[i], elements_for(ops[i], ready) / all);
        for (; started[i] < full; ++started[i]) {
          last_reduction_ = writer_.start(RankStream::dp, lowering_.collective(ops[i]));
        }
      }
    }
  }

  void finish_gradients() {
    writer_.wait_for(last_reduction_);
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
      if (reduction_timing(context_, *stage).blocks())
        writer_.run(lowering_.lower(gradient_reduction(context_, parameters(*stage)), "gradients"));
    }
    if (rank_ == 0 || rank_ == schedule_.pp - 1) {
      writer_.run(lowering_.lower(embedding_reduction(context_), "gradients"));
    }
    if (schedule_.pp == 1 || schedule_.is_staggered) return;
    // Clipping needs the norm of every stage's gradients: a few bytes, but all wait for it.
    const Operator norm =
        collective_operator("gradient norm", Collective::all_reduce, GroupKind::pp, 0);
    writer_.wait_for(writer_.start(RankStream::barrier, lowering_.collective(norm)));
  }

  const TrainingStep& step_;
  const WorkContext& context_;

  const Schedule& schedule_;
  const std::vector<LoweredLayer>& layers_;
  Lowering& lowering_;
  int rank_;
  std::vector<int> stages_;
  ProgramWriter writer_;
  /// For each stage and layer, the command that brings the last of its weights.
  std::map<int, std::vector<int>> gathered_;
  int last_reduction_ = engine::kNone;
  int held_stage_ = 0;
  int passes_held_ = -1;  ///< Backward passes until its reduction starts; below 0 if none waits.
};

double commands_of_one_pipeline(const TrainingStep& step, const std::vector<LoweredLayer>& layers) {
  constexpr double kMessagesOfAStage = 4;
  double commands = 0;
  for (const std::vector<LayerRun>& stage : step.stages) {
    commands += kMessagesOfAStage;
    for (const LayerRun& run : stage) {
      const LoweredLayer& layer = layers[run.kind];
      commands += run.count * static_cast<double>(layer.size());
    }
  }
  return commands * step.pipeline.schedule.micro_batches;
}

}  // namespace

engine::Simulation write_programs(const TrainingStep& step) {
  const Strategy& strategy = step.context.strategy;
  require_room_for(0, strategy.world_size());
  Lowering lowering(strategy, step.timer);
  std::vector<LoweredLayer> layers;
  layers.reserve(step.layers.size());
  for (const LayerWork& layer : step.layers) {
    layers.emplace_back(layer, step.pipeline.schedule, lowering);
  }
  require_room_for(commands_of_one_pipeline(step, layers), strategy.world_size());

  std::vector<engine::Program> programs;
  programs.reserve(strategy.pp);
  for (int rank = 0; rank < strategy.pp; ++rank) {
    programs.push_back(RankProgram(step, layers, lowering, rank).write());
  }
  return std::move(lowering).assemble(std::move(programs));
}

}  // namespace meshwright
