#pragma once

#include <span>
#include <vector>

namespace meshwright {

/// One micro-batch through one stage.
struct Action {
  enum class Kind {
    forward,
    backward,  ///< Both of the gradients below, as one pass.
    input_gradient,
    weight_gradient,
  };

  Kind kind;
  int stage;
  int micro_batch;
  /// It runs as one with the next action: both wait for both inputs, and send after both.
  bool is_paired = false;

  /// Whether the micro-batch is done with the stage after it.
  bool is_last() const { return kind == Kind::backward || kind == Kind::weight_gradient; }
  bool operator==(const Action&) const = default;
};

/// The seconds of one stage for one micro-batch.
struct StageTime {
  double forward = 0;
  double backward = 0;
  // From the end of a pass until the neighbour can use its result.
  double forward_latency = 0;
  double backward_latency = 0;
  double weight_gradient = 0;  ///< The part of `backward` that can be put off.
  double splitting = 0;        ///< What two halves take beyond `backward`, where it is timed whole.
};

/// What one micro-batch holds in a stage. The loss layer's share is counted apart, as logits.
struct StageActivations {
  double saved = 0;
  double saved_logits = 0;
  // The most that a backward pass holds on top of what was saved when it began.
  double working = 0;
  double working_logits = 0;
  // Held in place of what was saved, from an input gradient until its weight gradient.
  double deferred = 0;
  double deferred_logits = 0;
};

struct ActivationPeak {
  double activations = 0;
  double logits = 0;

  double total() const { return activations + logits; }
};

/// Which rank holds each stage. The first pp stages always lie on ranks 0 to pp - 1.
enum class StagePlacement {
  looped,  ///< Then the next pp, in the same way.
  v,       ///< Then the next pp, from the last rank back to the first.
};

/// Of the rank's stage in the given round of pp stages; it is its own inverse.
inline int place_in_round(StagePlacement placement, int pp, int chunk, int rank) {
  return placement == StagePlacement::v && chunk % 2 == 1 ? pp - 1 - rank : rank;
}
inline int rank_of(StagePlacement placement, int pp, int stage) {
  return place_in_round(placement, pp, stage / pp, stage % pp);
}
inline int stage_of(StagePlacement placement, int pp, int chunk, int rank) {
  return chunk * pp + place_in_round(placement, pp, chunk, rank);
}

/// Which backward passes run as an input gradient and a weight gradient.
enum class Splitting { never, at_the_ends, always };

struct Schedule;

/// A way to order a pipeline's work.
struct ScheduleKind {
  const char* name;
  /// All that a rank runs, in order.
  std::vector<Action> (*actions)(const Schedule&, int rank);
  StagePlacement placement = StagePlacement::looped;
  int only_vpp = 0;  ///< 0 if any will do.
  int (*least_micro_batches)(int pp) = nullptr;
  Splitting splitting = Splitting::never;
  bool may_stagger = false;  ///< See Schedule::is_staggered.

  // Optional closed forms of what replay.h computes from the table, and tested against it.
  // finish_times serves only where the micro-batches go in groups of pp.
  std::vector<double> (*finish_times)(const Schedule&, std::span<const StageTime>) = nullptr;
  ActivationPeak (*peak_activations)(const Schedule&, std::span<const StageActivations>,
                                     int rank) = nullptr;
};

/// 1F1B, interleaved as in Megatron where vpp > 1.
extern const ScheduleKind kOneFOneB;
/// ZB-H1, which holds as much as 1F1B. It may be interleaved, as PyTorch's is.
extern const ScheduleKind kZb1p;
/// ZB-H2, which holds twice as much.
extern const ScheduleKind kZb2p;
extern const ScheduleKind kZbv;
extern const ScheduleKind kDualPipeV;

struct Schedule {
  int pp = 1;
  int vpp = 1;
  int micro_batches = 1;
  /// --overlap-moe-expert-parallel-comm runs one more forward pass ahead, to pair with a backward.
  bool extra_warm_up = false;
  const ScheduleKind* kind = &kOneFOneB;
  int group = 0;  ///< How many micro-batches go through one chunk before the next; 0 is pp.
  /// A rank updates its weights and starts the next step without waiting for the others, so its
  /// wait for the first micro-batch is no bubble. The gradient norm is checked afterwards.
  bool is_staggered = false;

  int stages() const { return pp * vpp; }
  int group_size() const { return group > 0 ? group : pp; }
  bool splits_backward() const { return kind->splitting != Splitting::never; }
  int rank_of(int stage) const { return meshwright::rank_of(kind->placement, pp, stage); }
  std::vector<Action> actions(int rank) const { return kind->actions(*this, rank); }
};

}  // namespace meshwright
