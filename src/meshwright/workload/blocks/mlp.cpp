#include "meshwright/workload/blocks/blocks.h"

namespace meshwright {

void add_bare_mlp(LayerBuilder& builder, const blocks::Mlp& block) {
  const WorkContext& context = builder.context();
  const double outputs = context.tokens() * block.width / context.strategy.tp;
  builder.linear(block.up(context.model));
  builder.save_activation_input(outputs, block.gated);
  builder.activation(outputs, block.gated);
  builder.save_gemm_input(outputs, GemmRole::mlp);
  builder.linear(block.down(context.model));
}

void add_operators(LayerBuilder& builder, const blocks::Mlp& block) {
  const LayerBuilder::Mark start = builder.mark();
  builder.input_norm(GemmRole::mlp, /*stands_alone=*/false);
  add_bare_mlp(builder, block);
  builder.recompute_since(start, RecomputeModule::mlp);
}

}  // namespace meshwright
