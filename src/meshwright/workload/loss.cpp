#include "meshwright/workload/loss.h"

#include <algorithm>
#include <cmath>

// Byte counts are for each logit: 2 for a 16-bit tensor, and 4 for fp32.

namespace meshwright {
namespace {

/// Outside Transformer Engine, a fused loss is Liger's, which takes in the head's GEMM.
bool fuses_head_and_loss(const WorkContext& context) {
  return context.job.fused_cross_entropy && !context.profile.runtime.has_fused_kernels;
}

double loss_parts(const WorkContext& context) {
  if (!fuses_head_and_loss(context)) return loss_chunks_of(context.job, context.profile);
  // Liger makes a part's logits about as large as the hidden state, in a power of two of tokens.
  const double aim = std::ceil(1.0 * context.model.vocab / context.model.hidden);
  const double tokens = std::exp2(std::ceil(std::log2(std::ceil(context.tokens() / aim))));
  return std::ceil(context.tokens() / tokens);
}

bool caps_logits(const Model& model) {
  return std::ranges::any_of(model.extras, [](const std::string& extra) {
    return extra.starts_with("soft-capping of the logits");
  });
}

/// What a loss moves and holds for each logit.
struct LossBytes {
  double forward;
  double backward;
  double launches;
  double saved;
  double in_backward = 0;  ///< On top of what is saved.
  double in_forward = 0;
};

LossBytes loss_bytes(const WorkContext& context) {
  // The logits are overwritten by their own gradient.
  if (context.fused_cross_entropy()) return {6, 4, 6, 2};
  if (fuses_head_and_loss(context)) return {6, 0, 6, 2};
  // The compiler keeps the 16-bit logits, and makes their gradient in one kernel.
  if (context.compiles()) return {4, 4, 4, 2, 2};
  // Cast to fp32, maximum, shift, exponent, sum and divide; then scale and cast back. Every
  // Megatron with flash attention can compile these into three kernels and one.
  const Job& job = context.job;
  if (context.profile.runtime.has_fused_kernels && !job.gather_logits) {
    // The compiler does not work in place, and holds a second fp32 copy for a moment.
    if (job.flash_attention && job.compiled_cross_entropy) return {22, 8, 20, 4, 2 + 4};
    return {38, 14, 20, 4, 2};
  }
  // PyTorch's own loss keeps the log-softmax, and makes its gradient and its input's, all in fp32.
  const Runtime& runtime = context.profile.runtime;
  const double capped = !runtime.has_fused_kernels && caps_logits(context.model) ? 2 : 0;
  const double outputs = runtime.keeps_logits ? 2 : 0;
  // The backward pass of loss_parallel is built from plain operators, and holds one more copy.
  const bool is_parallel = context.strategy.tp > 1 && !job.gather_logits;
  return {38, 14, 20, 4 + capped + outputs, is_parallel ? 12.0 : 8.0, 6 - outputs};
}

}  // namespace

bool sums_head_gradient_in_parts(const WorkContext& context) {
  return loss_parts(context) > 1;
}

void add_cross_entropy(LayerBuilder& builder, const Weight& head) {
  const WorkContext& context = builder.context();
  double logits = context.tokens() * head.rows;
  if (context.job.gather_logits && context.strategy.tp > 1) {
    logits *= context.strategy.tp;
    builder.step({collective_operator("tp", Collective::all_gather, GroupKind::tp, 2 * logits)},
                 {});
  } else if (context.strategy.tp > 1) {
    const Operator sums =
        collective_operator("tp", Collective::all_reduce, GroupKind::tp, 4 * context.tokens());
    builder.step({sums, sums}, {});
  }
  const LossBytes bytes = loss_bytes(context);
  const double parts = loss_parts(context);
  builder.elementwise("cross entropy", bytes.forward * logits, bytes.backward * logits,
                      bytes.launches * parts);
  if (const int metrics = context.profile.runtime.logit_metrics; metrics > 0) {
    // Each takes a log-softmax in 16 bits, which autocast then widens for the likelihood.
    builder.elementwise("metrics", metrics * (4 + 6) * logits, 0, 6.0 * metrics);
  }
  if (parts == 1) {
    builder.save(bytes.saved * logits);
    // A head that MTP shares keeps its 16-bit gradient from one use to the next.
    const bool keeps_gradient =
        context.model.mtp_layers > 0 && context.fused_kernels() && !context.is_lora();
    builder.borrow(bytes.in_backward * logits +
                   (keeps_gradient ? head.elements() * kActivationBytes : 0));
    builder.borrow_in_forward(bytes.in_forward * logits);
    return;
  }
  // Only the gradient of the hidden state outlives a part. Every further part writes a 16-bit
  // gradient of the whole head, and adds it to the sum.
  builder.save(context.tokens() * head.columns * kActivationBytes);
  builder.borrow((bytes.saved + bytes.in_backward) * logits / parts);
  if (!context.is_lora())
    builder.step({}, {memory_operator("accumulate", 12 * (parts - 1) * head.elements(), parts)});
}

}  // namespace meshwright
