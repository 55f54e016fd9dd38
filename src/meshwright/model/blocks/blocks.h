#pragma once

#include <variant>

#include "meshwright/model/blocks/attention.h"
#include "meshwright/model/blocks/experts.h"
#include "meshwright/model/blocks/latent_attention.h"
#include "meshwright/model/blocks/mlp.h"

namespace meshwright {

/// Every kind of block. Each has:
///   kName                   its name in a BlockSpec
///   Block(model, layer)     its shape, as far as the model's own fields give it
///   for_each_member()       the sizes that a BlockSpec may set
///   weights(), splits(), require_valid()
/// Its operators and its cache are in workload/blocks/.
using Block =
    std::variant<blocks::Attention, blocks::LatentAttention, blocks::Mlp, blocks::Experts>;

}  // namespace meshwright
