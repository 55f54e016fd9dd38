#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "meshwright/workload/adapters.h"
#include "meshwright/workload/layer_work.h"

namespace meshwright {

/// Collects a layer's operators in forward order. Each step gives its forward and its backward
/// operators together, and the backward ones come out reversed.
class LayerBuilder {
 public:
  explicit LayerBuilder(const WorkContext& context);

  const WorkContext& context() const { return context_; }
  LayerWork finish(const char* name);

  void step(Operators forward, Operators backward);
  /// A kernel that only moves bytes.
  void elementwise(const char* name, double forward_bytes, double backward_bytes,
                   double launches = 1);
  /// A blocking collective and its transpose in the backward pass; nothing in a group of one.
  void exchange(const char* name, Collective collective, GroupKind group, double payload);
  /// A product with its tensor-parallel communication.
  void linear(const Linear& linear);
  /// The three GEMMs of each of the rank's experts, on `rows` rows each.
  void grouped_linear(const Linear& linear, double rows);
  /// A norm over `width`, on `rows` rows. The caller saves its output, and its input of
  /// `input_bytes` an element.
  void norm(double rows, double width, double input_bytes = kActivationBytes);
  /// The norm of the residual with which a block begins. Megatron fuses most into the GEMM that
  /// follows, and can drop the output only of one that `stands_alone`.
  void input_norm(GemmRole feeds, bool stands_alone);
  /// The activation on `elements` outputs. The caller saves its input and output.
  void activation(double elements, bool gated);
  /// Bias, dropout and the sum with the residual.
  void residual_add();

  /// The rank's shards of them. Operators add no weights.
  void add_weights(const Weights& weights);
  void save(double bytes) {
    work_.activations.saved = work_.activations.saved + sized(bytes);
    operators_at_last_save_ = work_.forward.size();
  }
  /// Saves `elements` for the next GEMM, which keeps its input in its own format. That GEMM takes
  /// them back if it has no use for them.
  void save_gemm_input(double elements, GemmRole role) {
    gemm_input_ = sized(elements * bytes_of(context_.recipe().gemms(role)));
    work_.activations.saved = work_.activations.saved + gemm_input_;
    operators_at_last_save_ = work_.forward.size();
  }
  void save_activation_input(double elements, bool gated);
  /// Notes a buffer that lives only while one operator runs.
  void borrow(double bytes) { work_.activations.borrowed.add(sized(bytes)); }
  void borrow_in_forward(double bytes) { work_.activations.borrowed_in_forward = bytes; }
  /// Between these two, sizes are those of the routed tokens, at the imbalance that time is priced
  /// at.
  void begin_routed() { is_routed_ = true; }
  void end_routed() { is_routed_ = false; }

  /// A place in the layer, between two steps.
  struct Mark {
    size_t operators = 0;
    size_t backward_operators = 0;
    ActivationBytes saved;
  };
  Mark mark() const {
    return {work_.forward.size(), work_.backward.size(), work_.activations.saved};
  }
  void begin_block() { previous_block_ = std::exchange(block_, mark()); }
  /// Where the block before this one began, which a collective may run beside.
  const Mark& previous_block() const { return previous_block_; }
  /// Drops what was saved since `start`, and runs those operators again in the backward pass.
  void recompute_since(const Mark& start);
  /// The same, if the strategy selects `module`.
  void recompute_since(const Mark& start, RecomputeModule module);
  /// The same, but for the outputs of attention, of reductions and of the chosen GEMMs.
  void recompute_per_op_since(const Mark& start);
  /// Runs a transfer beside all that was added since `start`, in each pass.
  void overlap_since(const Mark& start, Operator forward, Operator backward);

  /// If the strategy captures `scope`, the host launches what follows as one CUDA graph.
  void begin_graph(GraphScope scope);
  /// The graph ends here, unless a wider scope than `scope` is captured too.
  void end_graph(GraphScope scope);
  void end_graph() { graph_.reset(); }

  int group_size(GroupKind group) const;

 private:
  using Products = LinearPasses;
  /// What per-op recompute has chosen among the GEMMs so far.
  struct PerOp {
    int gemms = 0;
    double kept = 0;
    Operators again;
  };
  ActivationBytes sized(double bytes) const {
    return is_routed_ ? ActivationBytes{.routed = bytes / context_.imbalance_for_time()}
                      : ActivationBytes{.fixed = bytes};
  }
  void add_step(std::span<Operator> forward, std::span<Operator> backward);
  /// Puts these ahead of all backward operators so far.
  void prepend_backward(std::span<const Operator> ops) {
    work_.backward.insert(work_.backward.end(), ops.rbegin(), ops.rend());
  }
  Products products(const Linear& linear, double rows, double inputs, double outputs,
                    double count) const;
  void add_casts(Products& made, const Linear& linear, double rows, double inputs, double outputs,
                 double count) const;
  /// Returns whether the backward pass reads the very tensor that the layer was given.
  bool keep_input(const Linear& linear, const Weight& shard, double rows);
  void choose_per_op(const Linear& linear, const Weight& shard, double rows);
  void column_parallel(Products products, double input_bytes, bool reads_input);
  void row_parallel(Products products, double output_bytes);
  Operators with_collective(Operators products, Collective collective, double payload) const;

  const WorkContext& context_;
  LayerWork work_;  ///< Its backward operators are in reverse order until finish().
  Mark block_;
  Mark previous_block_;
  ActivationBytes gemm_input_;  ///< What is saved for the next GEMM.
  size_t operators_at_last_save_ = 0;
  PerOp per_op_;
  bool is_routed_ = false;
  std::optional<GraphScope> graph_;  ///< The widest scope of the graph that is being captured.
};

inline bool recomputes_per_op(const Strategy& strategy) {
  return strategy.recompute == Recompute::selective &&
         std::ranges::count(strategy.recompute_modules, RecomputeModule::per_op) > 0;
}

/// Whether Transformer Engine's op fuser runs the experts, as a whole-step graph needs where they
/// are not padded. It adds their biases, and clamps, inside its kernels.
bool fuses_experts(const WorkContext& context);
/// With block scales it also activates and quantizes in the GEMMs' epilogues.
bool fuses_expert_epilogues(const WorkContext& context);

Operators operator+(Operators first, const Operators& second);

/// One rank's part of a linear layer's matrix.
Weight shard_of(const WorkContext& context, const Linear& linear);

/// A backward pass, for a schedule that puts the weight gradients off.
struct SplitBackward {
  Operators input_gradient;
  Operators weight_gradient;
};
SplitBackward split_backward(const Operators& backward);

}  // namespace meshwright
