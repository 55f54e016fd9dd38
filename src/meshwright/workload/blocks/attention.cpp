#include <algorithm>

#include "meshwright/workload/blocks/blocks.h"

namespace meshwright {
namespace {

HeadShape local_heads(const WorkContext& context, const blocks::Attention& block) {
  const double tp = context.strategy.tp;
  return {block.heads / tp, std::max(1.0, block.kv_heads / tp), 1.0 * block.head_dim,
          1.0 * block.head_dim};
}

}  // namespace

void add_operators(LayerBuilder& builder, const blocks::Attention& block) {
  const WorkContext& context = builder.context();
  const HeadShape shape = local_heads(context, block);
  const Linear projection = block.qkv(context.model);
  builder.input_norm(projection.role, /*stands_alone=*/false);
  builder.linear(projection);
  if (block.kv_heads < context.strategy.tp) {
    // Each rank has projected only a part of its key-value head.
    builder.exchange("qkv", Collective::all_gather, GroupKind::tp,
                     context.tokens() * projection.outputs * kActivationBytes);
  }
  const double qkv = context.tokens() * (shape.query_width() + shape.key_value_width());
  builder.elementwise("split heads", 4 * qkv, 4 * qkv, 2);
  builder.save(qkv * kActivationBytes);

  if (block.qk_norm != QkNorm::none) {
    for (const double heads : {shape.heads, shape.kv_heads}) {
      builder.norm(context.tokens() * heads, shape.qk_dim);
      builder.save(context.tokens() * heads * shape.qk_dim * kActivationBytes);
    }
  }
  if (block.rotary)
    add_rotary(builder, context.tokens() * (shape.heads + shape.kv_heads) * shape.qk_dim);
  add_core_attention(builder, shape, block.window);
  add_attention_output(builder, shape, block.output(context.model));
}

BlockCache describe_cache(const InferencePass& pass, const blocks::Attention& block) {
  const HeadShape shape = local_heads(pass.context, block);
  return describe_cached_attention(pass, {shape, block.window, shape.key_value_width()});
}

}  // namespace meshwright
