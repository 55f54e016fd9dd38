#include "meshwright/workload/blocks/recurrence.h"

#include <algorithm>
#include <cmath>

namespace meshwright {
namespace {

// Not measured. The convolution is computed again, for two gradients. The scan rebuilds its states,
// and then has two GEMMs for each of the forward pass.
constexpr double kBackwardConvolution = 2;
constexpr double kBackwardScan = 3;
constexpr double kStateBytes = 4;

Scan share_of(Scan scan, double ranks, double sequences, double length) {
  scan.heads = std::ceil(scan.heads / ranks);
  scan.key_heads = std::ceil(scan.key_heads / ranks);
  scan.sequences = sequences;
  scan.length = length;
  return scan;
}

/// For each token, in 16 bits. Mamba's one fused call keeps only its input and its output.
double saved_by_scan(const Scan& scan) {
  if (scan.kind == Scan::Kind::mamba) return 0;
  // Normed queries and keys, again for each value head where those are more, and the values. Then
  // each chunk's inverted system, and for KDA its scores too.
  const double repeated = scan.heads > scan.key_heads ? 2 * scan.heads * scan.key_dim : 0;
  return scan.input_width() + repeated +
         (scan.kind == Scan::Kind::delta ? 1 : 2) * scan.heads * scan.chunk;
}

void trade_heads(LayerBuilder& builder, double bytes) {
  if (builder.context().strategy.cp == 1) return;
  builder.elementwise("reorder chunks", 4 * bytes, 4 * bytes, 3);
  builder.exchange("cp", Collective::all_to_all, GroupKind::cp, bytes);
}

}  // namespace

MixerKernels mixer_kernels(const WorkContext& context) {
  return {context.cluster.device, KernelTimer(context.cluster, context.profile.costs)};
}

void add_recurrence(LayerBuilder& builder, const Recurrence& recurrence) {
  const WorkContext& context = builder.context();
  const Strategy& strategy = context.strategy;
  // The state starts anew with each document.
  const double length = context.document_length();
  const Scan scan = share_of(recurrence.scan, strategy.tp * strategy.cp,
                             strategy.micro_batch * (context.job.seq_length / length), length);
  const double token_bytes = scan.tokens() * kActivationBytes;
  const double projected =
      context.tokens() * recurrence.projected_width / strategy.tp * kActivationBytes;
  trade_heads(builder, projected);
  builder.save(projected);

  const MixerKernels kernels = mixer_kernels(context);
  const Operator convolution =
      kernels.convolution(scan.tokens(), scan.input_width(), recurrence.conv_width);
  builder.step({convolution}, {scaled(convolution, kBackwardConvolution)});
  if (scan.kind != Scan::Kind::mamba) {
    // Queries, keys and values are split, normed and made contiguous; decays are computed in fp32.
    const double moved =
        token_bytes * (scan.input_width() + scan.heads * (2 * scan.key_dim + scan.value_dim));
    builder.elementwise("split heads", moved, moved + token_bytes * scan.input_width(), 6);
  }
  Operator forward = kernels.scan(scan);
  if (scan.kind == Scan::Kind::mamba)
    forward.seconds /= context.profile.costs.mamba_scan_efficiency;
  builder.step({forward}, {scaled(forward, kBackwardScan)});
  builder.save(token_bytes * saved_by_scan(scan));
  // The state at the start of each chunk and its gradient, and the gradients of the inputs.
  const double state_bytes = scan.kind == Scan::Kind::mamba ? kStateBytes : kActivationBytes;
  builder.borrow(2 * state_bytes * scan.state_elements() * scan.tokens() / scan.chunk +
                 2 * projected);
}

void add_recurrence_output(LayerBuilder& builder, const Recurrence& recurrence,
                           const Linear& output) {
  const WorkContext& context = builder.context();
  const double elements = context.tokens() * output.inputs / context.strategy.tp;
  builder.save(elements * kActivationBytes);
  const LayerBuilder::Mark start = builder.mark();
  builder.elementwise("gated norm", 6 * elements, 10 * elements, 2);
  trade_heads(builder, elements * kActivationBytes);
  builder.save_gemm_input(elements, output.role);
  if (recurrence.scan.kind != Scan::Kind::mamba)
    builder.recompute_since(start, RecomputeModule::gdn_norm_out);
  builder.linear(output);
}

BlockCache describe_recurrent_state(const InferencePass& pass, const Recurrence& recurrence) {
  const Strategy& strategy = pass.context.strategy;
  const RankShare share = rank_share(strategy, pass.inference);
  // Decode deals out whole sequences, and prefill the heads.
  const bool decodes = pass.inference.phase == InferencePhase::decode;
  const Scan scan = share_of(recurrence.scan, strategy.tp * (decodes ? 1 : strategy.cp),
                             share.query_sequences, pass.inference.new_tokens);
  const double kept =
      scan.sequences * (kStateBytes * scan.state_elements() +
                        kActivationBytes * (recurrence.conv_width - 1) * scan.input_width());
  const MixerKernels kernels(pass.context.cluster.device, pass.kernels);
  BlockCache cache{
      .operators = {kernels.convolution(scan.tokens(), scan.input_width(), recurrence.conv_width)},
      .cache_bytes = kept,
      .replaces = {"convolution", "scan"}};
  if (decodes) {
    cache.operators.push_back(streaming_operator(pass.context, "scan", 2 * kept));
    return cache;
  }
  cache.operators.push_back(kernels.prefill_scan(scan));
  if (strategy.cp == 1) return cache;
  const auto trade = [&](double width) {
    return Operators{collective_operator("cp", Collective::all_to_all, GroupKind::cp,
                                         share.tokens() * width / strategy.tp * kActivationBytes)};
  };
  cache.operators =
      trade(recurrence.projected_width) + cache.operators + trade(recurrence.scan.output_width());
  cache.buffer_bytes = static_cast<double>(cache.operators.front().payload);
  return cache;
}

}  // namespace meshwright
