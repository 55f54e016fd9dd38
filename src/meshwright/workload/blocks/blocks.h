#pragma once

#include "meshwright/model/blocks/blocks.h"
#include "meshwright/workload/blocks/cached_attention.h"
#include "meshwright/workload/layer_builder.h"

namespace meshwright {

// A block's operators in training, from its input norm up to the sum with the residual.
void add_operators(LayerBuilder& builder, const blocks::Attention& block);
void add_operators(LayerBuilder& builder, const blocks::LatentAttention& block);
void add_operators(LayerBuilder& builder, const blocks::Mlp& block);
void add_operators(LayerBuilder& builder, const blocks::Experts& block);

// What a block keeps between the passes of inference, and how it reads that.
BlockCache describe_cache(const InferencePass& pass, const blocks::Attention& block);
BlockCache describe_cache(const InferencePass& pass, const blocks::LatentAttention& block);
template <class Stateless>
BlockCache describe_cache(const InferencePass& /*pass*/, const Stateless& /*block*/) {
  return {};
}

/// An MLP without its norm, as shared experts run it.
void add_bare_mlp(LayerBuilder& builder, const blocks::Mlp& block);

}  // namespace meshwright
