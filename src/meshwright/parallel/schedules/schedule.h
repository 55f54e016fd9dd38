#pragma once

#include <array>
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
};

/// What one micro-batch holds in a stage. The loss layer's share is counted apart, as logits.
struct StageActivations {
  double saved = 0;
  double saved_logits = 0;
  // The most that a backward pass holds on top of what was saved when it began.
  double working = 0;
  double working_logits = 0;
};

struct ActivationPeak {
  double activations = 0;
  double logits = 0;

  double total() const { return activations + logits; }
};

struct Schedule;

/// A way to order a pipeline's work. The first pp stages lie on ranks 0 to pp - 1.
struct ScheduleKind {
  const char* name;
  int (*rank_of)(const Schedule&, int stage);
  /// All that a rank runs, in order.
  std::vector<Action> (*actions)(const Schedule&, int rank);
  bool splits_backward = false;

  // Optional closed forms of what replay.h computes from the table, and tested against it.
  std::vector<double> (*finish_times)(const Schedule&, std::span<const StageTime>) = nullptr;
  ActivationPeak (*peak_activations)(const Schedule&, std::span<const StageActivations>,
                                     int rank) = nullptr;
};

/// 1F1B, interleaved as in Megatron where vpp > 1. Interleaving needs micro_batches to be a
/// multiple of pp.
extern const ScheduleKind kOneFOneB;

inline constexpr std::array kScheduleKinds = {&kOneFOneB};

struct Schedule {
  int pp = 1;
  int vpp = 1;
  int micro_batches = 1;
  /// --overlap-moe-expert-parallel-comm runs one more forward pass ahead, to pair with a backward.
  bool extra_warm_up = false;
  const ScheduleKind* kind = &kOneFOneB;

  int stages() const { return pp * vpp; }
  int rank_of(int stage) const { return kind->rank_of(*this, stage); }
  std::vector<Action> actions(int rank) const { return kind->actions(*this, rank); }
};

}  // namespace meshwright
