#include <algorithm>
#include <cmath>

#include "meshwright/parallel/schedules/one_f_one_b.h"
#include "meshwright/parallel/schedules/replay.h"

// The search scores too many candidates to replay each, so 1F1B has these fast paths.

namespace meshwright::one_f_one_b {
namespace {

/// Replays all ranks together. At tick t rank r makes its forward pass t - r and one backward
/// pass. With that skew each pass needs only its neighbour's latest, so the state is three numbers
/// a rank, and the steady state repeats every pp * vpp ticks.
class SkewedReplay {
 public:
  SkewedReplay(const Schedule& schedule, std::span<const StageTime> stages)
      : schedule_(schedule),
        stages_(stages),
        pp_(schedule.pp),
        period_(schedule.pp * schedule.vpp),
        // Rank 0 starts its backward passes this many ticks after its forward ones.
        lag_(schedule.vpp == 1 ? pp_ - 1 : period_ + pp_ - 2 + (schedule.extra_warm_up ? 1 : 0)),
        backward_skew_(schedule.vpp == 1 ? 0 : 1),
        clock_(pp_),
        activation_(pp_),
        gradient_(pp_),
        finish_(stages.size()) {
    for (int n = 0; n < period_; ++n) first_stage_.push_back(n / pp_ * pp_);
  }

  int period() const { return period_; }
  int ticks() const { return passes(schedule_) + lag_; }
  /// From this tick until passes(), every rank makes both passes.
  int steady_from() const { return lag_; }
  const std::vector<double>& clocks() const { return clock_; }
  std::vector<double> take_finish_times() { return std::move(finish_); }

  void run(int tick) {
    run_forwards(tick);
    if (backward_skew_ > 0) {
      run_interleaved_backwards(tick);
    } else if (tick >= lag_) {
      for (int rank = pp_ - 1; rank >= 0; --rank) {
        run_backward(rank, rank, rank + 1 < pp_ ? gradient_[rank + 1] : 0);
      }
    }
  }

  /// How far each rank has come in a period, since its clock read `earlier`.
  std::vector<double> mean_advance(std::vector<double> earlier, int periods) const {
    for (int rank = 0; rank < pp_; ++rank) earlier[rank] = (clock_[rank] - earlier[rank]) / periods;
    return earlier;
  }

  /// Moves each rank on by `periods` times its own `advance`.
  void skip(int periods, const std::vector<double>& advance) {
    for (int rank = 0; rank < pp_; ++rank) {
      const double seconds = periods * advance[rank];
      clock_[rank] += seconds;
      activation_[rank] += seconds;
      gradient_[rank] += seconds;
      for (int stage = rank; stage < period_; stage += pp_) finish_[stage] += seconds;
    }
  }

 private:
  void run_forwards(int tick) {
    const int count = passes(schedule_);
    // Downwards, so that each rank reads what its neighbour sent at the last tick.
    const double wrapped_activation = activation_[pp_ - 1];
    const int highest = std::min(pp_ - 1, tick);
    for (int rank = highest, phase = (tick - highest) % period_; rank >= 0 && tick - rank < count;
         --rank, phase = phase + 1 == period_ ? 0 : phase + 1) {
      const int stage = first_stage_[phase] + rank;
      const double ready = rank > 0 ? activation_[rank - 1] : stage > 0 ? wrapped_activation : 0;
      const double start = std::max(clock_[rank], ready);
      clock_[rank] = start + stages_[stage].forward;
      activation_[rank] = clock_[rank] + stages_[stage].forward_latency;
    }
  }

  void run_interleaved_backwards(int tick) {
    const int count = passes(schedule_);
    const double wrapped_gradient = gradient_[0];
    const int lowest = std::max(0, lag_ - tick);
    for (int rank = lowest, phase = (tick - lag_ + lowest) % period_;
         rank < pp_ && tick - lag_ + rank < count;
         ++rank, phase = phase + 1 == period_ ? 0 : phase + 1) {
      const int stage = period_ - pp_ - first_stage_[phase] + rank;
      const double ready = rank + 1 < pp_        ? gradient_[rank + 1]
                           : stage + 1 < period_ ? wrapped_gradient
                                                 : 0;
      run_backward(rank, stage, ready);
    }
  }

  void run_backward(int rank, int stage, double ready) {
    const double start = std::max(clock_[rank], ready);
    finish_[stage] = clock_[rank] = start + stages_[stage].backward;
    gradient_[rank] = clock_[rank] + stages_[stage].backward_latency;
  }

  const Schedule& schedule_;
  std::span<const StageTime> stages_;
  int pp_;
  int period_;
  int lag_;
  int backward_skew_;
  std::vector<int> first_stage_;  ///< Rank 0's stage at each forward pass of a period.
  std::vector<double> clock_;
  std::vector<double> activation_;  ///< When each rank's latest output reaches the next.
  std::vector<double> gradient_;
  std::vector<double> finish_;
};

/// Passes of one direction go through the chunks in turn, a group of micro-batches at a time. This
/// follows them by whole runs, and goes on in full groups past the end of the step.
class ChunkRuns {
 public:
  explicit ChunkRuns(const Schedule& schedule)
      : schedule_(schedule), waiting_(schedule.micro_batches), left_(group()) {}

  int chunk() const { return chunk_; }
  /// The passes that remain of this chunk's run.
  int left() const { return left_; }

  void advance(int count) {
    left_ -= count;
    if (left_ > 0) return;
    if (++chunk_ == schedule_.vpp) {
      chunk_ = 0;
      waiting_ -= group();
    }
    left_ = group();
  }

 private:
  int group() const {
    return waiting_ > 0 ? std::min(waiting_, schedule_.group_size()) : schedule_.group_size();
  }

  const Schedule& schedule_;
  int waiting_;  ///< The micro-batches of this group and the later ones.
  int left_;
  int chunk_ = 0;
};

// Paces within this share of each other count as the same.
constexpr double kSettledSpread = 1e-3;
// Ranks of nearly equal load can take long to settle, and then differ too little to matter.
constexpr int kMostSettlingPeriods = 7;

}  // namespace

std::vector<double> extrapolate_finish_times(const Schedule& schedule,
                                             std::span<const StageTime> stages) {
  SkewedReplay ranks(schedule, stages);
  int tick = 0;
  const auto run_until = [&](int end) {
    for (; tick < end; ++tick) ranks.run(tick);
  };
  const int period = ranks.period();
  const auto periods_left = [&] { return (passes(schedule) - tick) / period; };

  run_until(ranks.steady_from() + 1);
  // Stalls can recur in cycles of another length than the period, so one period may mislead. The
  // pace is known when all ranks keep the same one twice running, or keep that of the busiest rank.
  double expected = schedule.pp * std::ranges::max(work_by_rank(schedule, stages));
  std::vector<double> after_first_round;
  for (int round = 1; periods_left() > 1; ++round) {
    const std::vector<double> before = ranks.clocks();
    run_until(tick + period);
    std::vector<double> advance = ranks.mean_advance(before, 1);
    const auto [least, most] = std::ranges::minmax(advance);
    const bool settled =
        std::max(most, expected) - std::min(least, expected) <= kSettledSpread * most;
    expected = most;
    if (round == 1) after_first_round = ranks.clocks();
    if (!settled && round < kMostSettlingPeriods) continue;
    if (!settled) advance = ranks.mean_advance(after_first_round, round - 1);
    const int skipped = periods_left();
    ranks.skip(skipped, advance);
    tick += skipped * period;
  }
  run_until(ranks.ticks());
  return ranks.take_finish_times();
}

ActivationPeak peak_of_one_period(const Schedule& schedule,
                                  std::span<const StageActivations> stages, int rank) {
  const int vpp = schedule.vpp;
  const int ahead = warm_up(schedule, rank);
  const auto stage_of = [&](int chunk) { return stages[chunk * schedule.pp + rank]; };
  ActivationPeak live;
  const auto hold = [&](const StageActivations& stage, int times) {
    live.activations += times * stage.saved;
    live.logits += times * stage.saved_logits;
  };
  ChunkRuns forwards(schedule);
  for (int n = 0; n < ahead;) {
    const int count = std::min(forwards.left(), ahead - n);
    hold(stage_of(forwards.chunk()), count);
    forwards.advance(count);
    n += count;
  }

  // What is live repeats after one turn, unless the last group is short. While the same two chunks
  // alternate it changes evenly, so only the first and the last of those pairs can be the peak.
  ActivationPeak peak;
  ChunkRuns backwards(schedule);
  const bool repeats = schedule.micro_batches % schedule.group_size() == 0;
  const int backward_passes = vpp == 1  ? 1
                              : repeats ? schedule.group_size() * vpp
                                        : passes(schedule);
  for (int n = 0; n < backward_passes;) {
    const StageActivations forward =
        ahead + n < passes(schedule) ? stage_of(forwards.chunk()) : StageActivations();
    const StageActivations backward = stage_of(vpp - 1 - backwards.chunk());
    const int pairs = std::min({backward_passes - n, forwards.left(), backwards.left()});
    forwards.advance(pairs);
    backwards.advance(pairs);
    const auto note_peak = [&] {
      const ActivationPeak now{live.activations + backward.working,
                               live.logits + backward.working_logits};
      if (now.total() > peak.total()) peak = now;
    };
    hold(forward, 1);
    note_peak();
    hold(forward, pairs - 1);
    hold(backward, 1 - pairs);
    note_peak();
    hold(backward, -1);
    n += pairs;
  }
  return peak;
}

}  // namespace meshwright::one_f_one_b
