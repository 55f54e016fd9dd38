#pragma once

#include "meshwright/workload/blocks/attention_speed.h"
#include "meshwright/workload/layer_builder.h"

// What the blocks of softmax attention share.

namespace meshwright {

void add_rotary(LayerBuilder& builder, double elements);
/// Attention itself, with its context-parallel communication.
void add_core_attention(LayerBuilder& builder, const HeadShape& shape, int window);
void add_attention_output(LayerBuilder& builder, const HeadShape& shape, const Linear& output);

}  // namespace meshwright
