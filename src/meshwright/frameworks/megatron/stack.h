#pragma once

#include <string>
#include <string_view>

#include "meshwright/model/architecture.h"
#include "meshwright/parallel/profile.h"

namespace meshwright {

/// How a release builds a model's layers. One that lacks a block builds attention in its place.
enum class Stack {
  plain,
  // GPTModel, with --experimental-attention-variant:
  delta_net,
  sparse,
  // HybridModel, from a pattern with a letter for each block:
  hybrid,
  compressed,  ///< Only that class hands its layers the token ids, which hashed routing needs.
};

inline bool takes_pattern(Stack stack) {
  return stack == Stack::hybrid || stack == Stack::compressed;
}

Stack stack_of(const Architecture& architecture, const Profile& profile);

/// Whether DSA and compressed attention have kernels there. If not, PyTorch computes every score.
bool has_sparse_kernels(const Device& device, const Profile& profile);

/// The file of Megatron's checkout that trains such a model.
const char* training_script(Stack stack, const Profile& profile);

/// The name of the flag that takes the pattern.
const char* hybrid_pattern_flag(const Profile& profile);
/// A letter for each block, `|` between the stages of `layout` if there is one, and `/` before each
/// MTP layer.
std::string hybrid_pattern(const Model& model, const Stages& layout = {});
/// How many of Megatron's layers each of a hybrid model's is, since it counts blocks.
int blocks_per_layer(const Model& model);

}  // namespace meshwright
