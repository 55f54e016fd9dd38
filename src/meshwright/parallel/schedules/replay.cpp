#include "meshwright/parallel/schedules/replay.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/error.h"

namespace meshwright {
namespace {

double seconds_of(Action::Kind kind, const StageTime& time) {
  switch (kind) {
    case Action::Kind::forward: return time.forward;
    case Action::Kind::backward: return time.backward;
    case Action::Kind::input_gradient: return time.backward - time.weight_gradient;
    case Action::Kind::weight_gradient: break;
  }
  return time.weight_gradient;
}

/// When each micro-batch's activations and gradients reach each stage.
class Arrivals {
 public:
  static constexpr double kNotYet = -1;

  explicit Arrivals(const Schedule& schedule)
      : stages_(schedule.stages()),
        seconds_(size_t{2} * stages_ * schedule.micro_batches, kNotYet) {}

  double of(const Action& action) const {
    const bool forward = action.kind == Action::Kind::forward;
    const bool needs_neighbour =
        action.kind != Action::Kind::weight_gradient && action.stage != (forward ? 0 : stages_ - 1);
    return needs_neighbour ? seconds_[place(forward, action.stage, action.micro_batch)] : 0;
  }

  void send(const Action& action, double end, const StageTime& time) {
    const bool forward = action.kind == Action::Kind::forward;
    const int next = action.stage + (forward ? 1 : -1);
    if (action.kind == Action::Kind::weight_gradient || next < 0 || next == stages_) return;
    seconds_[place(forward, next, action.micro_batch)] =
        end + (forward ? time.forward_latency : time.backward_latency);
  }

 private:
  size_t place(bool forward, int stage, int micro_batch) const {
    return 2 * (static_cast<size_t>(micro_batch) * stages_ + stage) + (forward ? 1 : 0);
  }

  int stages_;
  std::vector<double> seconds_;
};

struct ReplayedRank {
  std::vector<Action> actions;
  size_t done = 0;
  double clock = 0;
};

}  // namespace

std::vector<TimedAction> replay(const Schedule& schedule, std::span<const StageTime> stages) {
  std::vector<ReplayedRank> ranks(schedule.pp);
  size_t total = 0;
  for (int rank = 0; rank < schedule.pp; ++rank) {
    ranks[rank].actions = schedule.actions(rank);
    total += ranks[rank].actions.size();
  }
  Arrivals arrivals(schedule);
  std::vector<TimedAction> timed;
  timed.reserve(total);
  while (timed.size() < total) {
    const size_t before = timed.size();
    for (int index = 0; index < schedule.pp; ++index) {
      for (ReplayedRank& rank = ranks[index]; rank.done < rank.actions.size(); ++rank.done) {
        const Action& action = rank.actions[rank.done];
        const double arrival = arrivals.of(action);
        if (arrival == Arrivals::kNotYet) break;
        const double start = std::max(rank.clock, arrival);
        rank.clock = start + seconds_of(action.kind, stages[action.stage]);
        arrivals.send(action, rank.clock, stages[action.stage]);
        timed.push_back({index, action, start, rank.clock});
      }
    }
    if (timed.size() == before) {
      throw Error(fmt::format("the {} schedule deadlocks on {} ranks with {} micro-batches",
                              schedule.kind->name, schedule.pp, schedule.micro_batches),
                  "use other sizes, or another schedule");
    }
  }
  return timed;
}

ActivationPeak replay_activations(const Schedule& schedule,
                                  std::span<const StageActivations> stages, int rank) {
  ActivationPeak live;
  ActivationPeak peak;
  for (const Action& action : schedule.actions(rank)) {
    const StageActivations& stage = stages[action.stage];
    const bool forward = action.kind == Action::Kind::forward;
    const ActivationPeak working{live.activations + stage.working,
                                 live.logits + stage.working_logits};
    if (!forward && working.total() > peak.total()) peak = working;
    const int change = forward ? 1 : action.is_last() ? -1 : 0;
    live.activations += change * stage.saved;
    live.logits += change * stage.saved_logits;
  }
  return peak;
}

std::vector<double> finish_times(const Schedule& schedule, std::span<const StageTime> stages) {
  if (schedule.kind->finish_times != nullptr) return schedule.kind->finish_times(schedule, stages);
  std::vector<double> finish(stages.size());
  for (const TimedAction& timed : replay(schedule, stages)) finish[timed.action.stage] = timed.end;
  return finish;
}

ActivationPeak peak_activations(const Schedule& schedule, std::span<const StageActivations> stages,
                                int rank) {
  const auto closed_form = schedule.kind->peak_activations;
  return (closed_form != nullptr ? closed_form : replay_activations)(schedule, stages, rank);
}

std::vector<double> work_by_rank(const Schedule& schedule, std::span<const StageTime> stages) {
  std::vector<double> work(schedule.pp);
  for (int stage = 0; stage < schedule.stages(); ++stage)
    work[schedule.rank_of(stage)] += stages[stage].forward + stages[stage].backward;
  return work;
}

double least_finish_time(const Schedule& schedule, std::span<const StageTime> stages) {
  const std::vector<double> work = work_by_rank(schedule, stages);
  double least = 0;
  double before = 0;  // The first micro-batch's way to this rank, and the last one's way back.
  for (int rank = 0; rank < schedule.pp; ++rank) {
    least = std::max(least, before + schedule.micro_batches * work[rank]);
    // Weight gradients that were put off can fill the wait for the way back.
    before += stages[rank].forward + (schedule.kind->splits_backward ? 0 : stages[rank].backward);
  }
  return least;
}

}  // namespace meshwright
