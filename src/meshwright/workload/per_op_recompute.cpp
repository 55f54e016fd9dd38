#include <string_view>
#include <utility>

#include "meshwright/workload/layer_builder.h"

// torchtitan's selective recompute, which chooses by operator what a layer keeps.

namespace meshwright {
namespace {

/// What TP's gather gives a GEMM is kept whole. Asynchronous TP gathers it again.
bool keeps_gathered_inputs(const WorkContext& context) {
  return context.profile.runtime.per_op_keeps_every_gemm && !context.strategy.overlap.tp;
}

}  // namespace

void LayerBuilder::choose_per_op(const Linear& linear, const Weight& shard, double rows) {
  const bool keeps_all = context_.profile.runtime.per_op_keeps_every_gemm;
  if (keeps_gathered_inputs(context_) && shard.row_shards > 1)
    per_op_.kept += rows * shard.columns * kActivationBytes;
  for (const LinearModule& module : modules_of(context_, linear, shard)) {
    const bool is_kept = keeps_all || per_op_.gemms++ % 2 == 0;
    if (is_kept) {
      const bool is_scattered = shard.column_shards > 1;
      per_op_.kept +=
          (is_scattered ? context_.residual_tokens() : rows) * module.outputs * kActivationBytes;
    } else {
      per_op_.again.push_back(
          product_operator(linear.name, rows, module.outputs, shard.columns, 1, shard.format));
    }
  }
}

void LayerBuilder::recompute_per_op_since(const Mark& start) {
  const bool keeps_all = context_.profile.runtime.per_op_keeps_every_gemm;
  Operators again = std::move(per_op_.again);
  // What is kept and is also an input of the backward pass, so that the replay need not make it.
  double reused = 0;
  std::string_view last_gemm;
  ActivationBytes kept{.fixed = per_op_.kept};
  for (size_t index = start.operators; index < work_.forward.size(); ++index) {
    Operator op = work_.forward[index];
    op.covers = 0;
    const bool is_collective = op.kind == OperatorKind::collective;
    const bool is_grouped = op.kind == OperatorKind::product && op.batch > 1;
    const bool is_gather = is_collective && op.collective == Collective::all_gather;
    const std::string_view name = op.name;
    if (op.kind == OperatorKind::product) last_gemm = name;
    if (op.kind == OperatorKind::attention) {
      const double output = op.batch * op.m * op.k / 2 * kActivationBytes;
      kept.fixed += output;
      reused += output;
    } else if (keeps_all && name == "mlp up") {
      reused += op.m * op.n * kActivationBytes;
    } else if (keeps_gathered_inputs(context_) && is_gather && name == "tp") {
      reused += static_cast<double>(op.payload);
    } else if (is_collective && op.collective == Collective::all_to_all) {
      kept.fixed += static_cast<double>(op.payload) /
                    (op.group == GroupKind::cp ? 1 : context_.imbalance_for_time());
    } else if (op.kind == OperatorKind::memory || is_grouped ||
               (op.kind == OperatorKind::timed && op.flops > 0) || is_gather) {
      op.syncs_host = false;
      again.push_back(op);
    }
  }
  for (Operator& op : again) op.is_recomputed = true;
  // The replay stops short of the layer's last sum, so nothing reads the MLP's output.
  if (keeps_all && last_gemm == "mlp down") kept.fixed -= context_.residual_bytes();
  prepend_backward(again);
  work_.activations.recomputed.add(work_.activations.saved - start.saved - ActivationBytes{reused});
  work_.activations.saved = start.saved + kept;
}

}  // namespace meshwright
