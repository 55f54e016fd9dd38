#include "meshwright/workload/layer_builder.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "meshwright/parallel/cuda_graphs.h"

namespace meshwright {
namespace {

Collective transposed(Collective collective) {
  if (collective == Collective::all_gather) return Collective::reduce_scatter;
  if (collective == Collective::reduce_scatter) return Collective::all_gather;
  return collective;
}

// Python's work to copy a graph's inputs and replay it, in plain operators. A guess.
constexpr double kReplayLaunches = 4;

void leave_to_graph(std::span<Operator> ops) {
  for (Operator& op : ops) {
    op.launches_in_graph += std::exchange(op.launches, 0);
    op.syncs_host = false;
  }
}

}  // namespace

bool fuses_experts(const WorkContext& context) {
  return captures_whole_step(context.strategy) && !context.job.pad_experts;
}

bool fuses_expert_epilogues(const WorkContext& context) {
  return fuses_experts(context) && has_block_scales(context.recipe().mlp_gemms) &&
         cuda_capability(context.cluster.device) >= 10;
}

Operators operator+(Operators first, const Operators& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

SplitBackward split_backward(const Operators& backward) {
  SplitBackward parts;
  for (auto op = backward.begin(); op != backward.end(); ++op) {
    Operators& part = op->is_weight_gradient ? parts.weight_gradient : parts.input_gradient;
    part.push_back(*op);
    // A transfer can no longer hide behind what has been put off.
    part.back().covers -= static_cast<int>(
        std::count_if(op + 1, op + 1 + op->covers, std::mem_fn(&Operator::is_weight_gradient)));
  }
  return parts;
}

LayerBuilder::LayerBuilder(const WorkContext& context) : context_(context) {
  // Enough for most layers; a search builds tens of thousands.
  constexpr size_t kUsualOperators = 48;
  constexpr size_t kUsualWeights = 16;
  work_.forward.reserve(kUsualOperators);
  work_.backward.reserve(2 * kUsualOperators);
  work_.weights.reserve(kUsualWeights);
}

LayerWork LayerBuilder::finish(const char* name) {
  work_.name = name;
  std::ranges::reverse(work_.backward);
  if (captures_whole_step(context_.strategy)) {
    leave_to_graph(work_.forward);
    leave_to_graph(work_.backward);
  }
  return std::move(work_);
}

int LayerBuilder::group_size(GroupKind group) const {
  const Strategy& strategy = context_.strategy;
  switch (group) {
    case GroupKind::tp: return strategy.tp;
    case GroupKind::cp: return strategy.cp;
    case GroupKind::cp_a2a: return strategy.cp_a2a_size;
    case GroupKind::cp_p2p: return strategy.cp / strategy.cp_a2a_size;
    case GroupKind::ep: return strategy.ep;
    case GroupKind::etp: return strategy.etp;
    default: return strategy.etp * strategy.ep;
  }
}

void LayerBuilder::step(Operators forward, Operators backward) {
  add_step(forward, backward);
}

void LayerBuilder::add_step(std::span<Operator> forward, std::span<Operator> backward) {
  if (graph_) {
    leave_to_graph(forward);
    leave_to_graph(backward);
  }
  work_.forward.insert(work_.forward.end(), forward.begin(), forward.end());
  prepend_backward(backward);
}

void LayerBuilder::elementwise(const char* name, double forward_bytes, double backward_bytes,
                               double launches) {
  const SoftwareCosts& software = context_.profile.costs;
  const auto pass = [&](double bytes) {
    Operator op = memory_operator(name, bytes, launches);
    op.efficiency =
        context_.fused_elementwise() ? software.elementwise_efficiency : software.eager_efficiency;
    return op;
  };
  Operator forward = pass(forward_bytes);
  Operator backward = pass(backward_bytes);
  add_step({&forward, forward_bytes > 0 ? 1U : 0U}, {&backward, backward_bytes > 0 ? 1U : 0U});
}

void LayerBuilder::exchange(const char* name, Collective collective, GroupKind group,
                            double payload) {
  if (group_size(group) == 1) return;
  step({collective_operator(name, collective, group, payload)},
       {collective_operator(name, transposed(collective), group, payload)});
}

// Byte counts below are for each element: 2 for each 16-bit tensor read or written, 4 for fp32.

void LayerBuilder::norm(double rows, double width, double input_bytes) {
  const double elements = rows * width;

  if (context_.fused_norm()) {
    elementwise("norm", 4 * elements, 8 * elements, 2);
    return;
  }
  // Cast to fp32, square, mean, scale, cast back and weigh, each a kernel of its own.
  elementwise("norm", 36 * elements, 70 * elements, 7);
  if (context_.profile.runtime.has_fused_kernels) {
    save(6 * elements);
    return;
  }
  // transformers keeps the fp32 input in place of the given one. A trained weight also needs the
  // normed values, which Gemma's kind leaves in fp32.
  const double normed = context_.model.zero_centered_norm ? 4 : input_bytes;
  save((4 - input_bytes + (context_.is_lora() ? 0 : normed)) * elements);
}

void LayerBuilder::input_norm(GemmRole feeds, bool stands_alone) {
  const Mark start = mark();
  norm(context_.residual_tokens(), context_.model.hidden,
       context_.has_fp32_residual() ? 4 : kActivationBytes);
  save_gemm_input(context_.residual_tokens() * context_.model.hidden,
                  stands_alone ? GemmRole::plain : feeds);
  if (stands_alone) recompute_since(start, RecomputeModule::layernorm);
}

void LayerBuilder::save_activation_input(double elements, bool gated) {
  const double bytes = (gated ? 2 : 1) * elements * kActivationBytes;
  save(bytes);
  // Its gradient, with that of the residual.
  work_.activations.borrowed.add(sized(bytes) + ActivationBytes{2 * context_.residual_bytes()});
}

void LayerBuilder::activation(double elements, bool gated) {
  if (!gated) {
    elementwise("activation", 4 * elements, 6 * elements);
  } else if (context_.fused_elementwise()) {
    elementwise("activation", 6 * elements, 10 * elements, 2);
  } else {
    elementwise("activation", 10 * elements, 18 * elements, 3);
    save(elements * kActivationBytes);
  }
}

void LayerBuilder::residual_add() {
  const double elements = context_.residual_tokens() * context_.model.hidden;
  // The backward pass sums the gradients of the two paths.
  if (context_.model.dropout) {
    elementwise("residual", 7 * elements, 13 * elements, 2);
    save(elements);
  } else {
    elementwise("residual", 6 * elements, 6 * elements);
  }
}

void LayerBuilder::recompute_since(const Mark& start) {
  const auto first = work_.forward.begin() + static_cast<std::ptrdiff_t>(start.operators);
  // transformers and its like weigh the experts' output, which is then the last tensor saved.
  const bool stops_early =
      (context_.profile.runtime.recompute_stops_early || context_.job.compile) &&
      !context_.model.experts;
  const size_t end =
      stops_early ? std::max(start.operators, operators_at_last_save_) : work_.forward.size();
  const auto last = work_.forward.begin() + static_cast<std::ptrdiff_t>(end);
  const std::span<const Operator> again(first, last);
  prepend_backward(again);
  for (Operator& op : std::span(work_.backward).last(again.size())) op.is_recomputed = true;
  work_.activations.recomputed.add(work_.activations.saved - start.saved);
  work_.activations.saved = start.saved;
  gemm_input_ = {};
}

void LayerBuilder::recompute_since(const Mark& start, RecomputeModule module) {
  const Strategy& strategy = context_.strategy;
  if (strategy.recompute == Recompute::selective &&
      std::ranges::count(strategy.recompute_modules, module) > 0) {
    recompute_since(start);
  }
}

void LayerBuilder::overlap_since(const Mark& start, Operator forward, Operator backward) {
  forward.covers = static_cast<int>(work_.forward.size() - start.operators);
  work_.forward.insert(work_.forward.begin() + static_cast<std::ptrdiff_t>(start.operators),
                       forward);
  backward.covers = static_cast<int>(work_.backward.size() - start.backward_operators);
  prepend_backward({&backward, 1});
}

void LayerBuilder::begin_graph(GraphScope scope) {
  if (!context_.strategy.cuda_graphs) return;
  graph_ = captured_part(context_.model, context_.job, context_.strategy, scope);
  if (!graph_) return;
  const Operator replay{
      .name = "graph replay", .kind = OperatorKind::timed, .launches = kReplayLaunches};
  work_.forward.push_back(replay);
  prepend_backward({&replay, 1});
  // A graph reads its input from a buffer of its own.
  save(context_.residual_bytes());
}

void LayerBuilder::end_graph(GraphScope scope) {
  if (graph_ == scope) graph_.reset();
}

}  // namespace meshwright
