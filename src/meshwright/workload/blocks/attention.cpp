#include <algorithm>
#include <cmath>

#include "meshwright/workload/blocks/blocks.h"

namespace meshwright {
namespace {

/// The window under which a query sees as many keys, on average, as within its chunk.
int window_like_chunks(double length, double chunk) {
  if (chunk >= length) return 0;
  const double rest = std::fmod(length, chunk);
  const double pairs = ((length - rest) * (chunk + 1) + rest * (rest + 1)) / 2;
  // A window of w leaves length x w - w (w - 1) / 2 pairs.
  const double half = length + 0.5;
  return static_cast<int>(std::lround(half - std::sqrt(half * half - 2 * pairs)));
}

int window_of(const blocks::Attention& block, double length) {
  return block.chunk > 0 ? window_like_chunks(length, block.chunk) : block.window;
}

}  // namespace

HeadShape local_heads(const WorkContext& context, const blocks::Attention& block) {
  const double tp = context.strategy.tp;
  return {block.heads / tp, std::max(1.0, block.kv_heads / tp), 1.0 * block.head_dim,
          block.value_dim()};
}

void add_attention_inputs(LayerBuilder& builder, const blocks::Attention& block) {
  const WorkContext& context = builder.context();
  const HeadShape shape = local_heads(context, block);
  const double own_kv_heads = block.reuses_kv ? 0 : shape.kv_heads;
  const Linear projection = block.qkv(context.model);
  builder.input_norm(projection.role, /*stands_alone=*/false);
  builder.linear(projection);
  if (block.kv_heads < context.strategy.tp && !block.reuses_kv) {
    // Each rank has projected only a part of its key-value head.
    builder.exchange("qkv", Collective::all_gather, GroupKind::tp,
                     context.tokens() * projection.outputs * kActivationBytes);
  }
  const double qkv =
      context.tokens() * (shape.query_width() + own_kv_heads * (shape.qk_dim + shape.v_dim));
  // PyTorch's kernels read queries, keys and values as views, and only their gradients are joined.
  builder.elementwise("split heads", context.profile.runtime.has_fused_kernels ? 4 * qkv : 0,
                      4 * qkv, 2);
  builder.save(qkv * kActivationBytes);

  const auto norm = [&](double heads, double size) {
    builder.norm(context.tokens() * heads, size);
    builder.save(context.tokens() * heads * size * kActivationBytes);
  };
  if (block.qk_norm != QkNorm::none || block.plain_qk_norm) {
    for (const double heads : {shape.heads, own_kv_heads}) norm(heads, shape.qk_dim);
  }
  if (block.value_norm) norm(own_kv_heads, shape.v_dim);
  if (block.rotary)
    add_rotary(builder, context.tokens() * (shape.heads + own_kv_heads) * shape.qk_dim);
}

void add_gated_output(LayerBuilder& builder, const blocks::Attention& block) {
  const WorkContext& context = builder.context();
  const HeadShape shape = local_heads(context, block);
  const Linear output = block.output(context.model);
  if (!block.gated) return add_attention_output(builder, shape, output);
  const double elements = context.tokens() * shape.output_width();
  builder.save(2 * elements * kActivationBytes);  // Attention's output, and the gate.
  builder.elementwise("output gate", 6 * elements, 10 * elements);
  builder.save_gemm_input(elements, output.role);
  builder.linear(output);
}

void add_operators(LayerBuilder& builder, const blocks::Attention& block) {
  const WorkContext& context = builder.context();
  add_attention_inputs(builder, block);
  add_core_attention(builder, local_heads(context, block),
                     window_of(block, context.document_length()));
  add_gated_output(builder, block);
}

BlockCache describe_cache(const InferencePass& pass, const blocks::Attention& block) {
  const HeadShape shape = local_heads(pass.context, block);
  const auto within = [&](int window) {
    return describe_cached_attention(pass, {shape, window, shape.key_value_width()});
  };
  BlockCache cache =
      within(window_of(block, 1.0 * pass.inference.cached_tokens + pass.inference.new_tokens));
  // A query sees half of its chunk on average, but the cache needs room for all of it.
  if (block.chunk > 0) cache.cache_bytes = within(block.chunk).cache_bytes;
  if (block.reuses_kv) cache.cache_bytes = 0;
  return cache;
}

}  // namespace meshwright
