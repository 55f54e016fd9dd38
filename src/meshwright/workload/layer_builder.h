#pragma once

#include <vector>

#include "meshwright/workload/layer_work.h"

namespace meshwright {

/// A weight of `outputs` x `inputs` before it is cut.
struct Linear {
  enum class Cut { columns, rows, none };

  const char* name;
  double inputs;
  double outputs;
  Cut cut;
  bool bias = false;
  bool fp8 = false;
  bool hidden = true;
  bool expert = false;
};

/// Collects a layer's operators in forward order. Each step gives its forward and its backward
/// operators together, and the backward ones come out reversed.
class LayerBuilder {
 public:
  explicit LayerBuilder(const WorkContext& context) : context_(context) {}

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
  /// The three products of `count` weights of `outputs` x `inputs` on `rows` rows each.
  void grouped_linear(Linear linear, double rows, int count, int shards);
  /// A norm over `width`, on `rows` rows. The caller saves its input and output.
  void norm(double rows, double width);
  /// The activation on `elements` outputs. The caller saves its input and output.
  void activation(double elements);
  /// Bias, dropout and the sum with the residual.
  void residual_add();

  void add_weight(const Weight& weight) { work_.weights.push_back(weight); }
  void save(double bytes) { work_.activations.saved = work_.activations.saved + sized(bytes); }
  /// Saves `elements` for a product, which keeps its input in its own precision.
  void save_product_input(double elements, bool fp8) { save(elements * (fp8 ? 1 : 2)); }
  void save_activation_input(double elements);
  /// Notes a buffer that lives only while one operator runs.
  void borrow(double bytes) { work_.activations.borrowed.add(sized(bytes)); }
  /// Between these two, sizes are those of the routed tokens, at the imbalance that time is priced
  /// at.
  void begin_routed() { is_routed_ = true; }
  void end_routed() { is_routed_ = false; }

  /// A place in the layer, between two steps.
  struct Mark {
    size_t operators = 0;
    size_t steps = 0;
    ActivationBytes saved;
  };
  Mark mark() const {
    return {work_.forward.size(), backward_steps_.size(), work_.activations.saved};
  }
  /// Drops what was saved since `start`, and runs those operators again in the backward pass.
  void recompute_since(const Mark& start);
  /// The same, if the strategy selects `module`.
  void recompute_since(const Mark& start, RecomputeModule module);
  /// Runs a collective beside all that was added since `start`, in both passes.
  void overlap_since(const Mark& start, Operator collective);

  int group_size(GroupKind group) const;

 private:
  struct Products {
    Operators forward;
    Operators input_gradient;
    Operators weight_gradient;
  };
  ActivationBytes sized(double bytes) const {
    return is_routed_ ? ActivationBytes{.routed = bytes / context_.imbalance_for_time()}
                      : ActivationBytes{.fixed = bytes};
  }
  Products products(const Linear& linear, double rows, double inputs, double outputs,
                    double count) const;
  void column_parallel(Products products, double input_bytes);
  void row_parallel(Products products, double output_bytes);
  Operators with_collective(Operators products, Collective collective, double payload) const;

  const WorkContext& context_;
  LayerWork work_;
  std::vector<Operators> backward_steps_;
  bool is_routed_ = false;
};

Operators operator+(Operators first, const Operators& second);

}  // namespace meshwright
