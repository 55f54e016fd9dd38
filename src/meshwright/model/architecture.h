#pragma once

#include <vector>

#include "meshwright/model/blocks/blocks.h"

namespace meshwright {

/// A decoder layer: each block has a norm before it, and is added to the residual.
struct Layer {
  std::vector<Block> blocks;

  /// With those of the norms.
  Weights weights(const Model& model) const;
};

/// A model as lists of blocks. This is the one place that turns Model's fields into them.
class Architecture {
 public:
  /// An unknown block or size is an Error.
  explicit Architecture(const Model& model);

  /// Each kind of decoder layer, once.
  const std::vector<Layer>& kinds() const { return kinds_; }
  /// For each decoder layer, its place in kinds().
  const std::vector<int>& kind_of_layer() const { return kind_of_layer_; }
  /// What an MTP layer is built around.
  const Layer& last_layer() const { return kinds_[kind_of_layer_.back()]; }

  /// Those of every block.
  std::vector<Split> splits() const;

 private:
  std::vector<Layer> kinds_;
  std::vector<int> kind_of_layer_;
};

/// The embedding, and the output layer of the same shape.
Linear vocabulary_table(const Model& model, double vocab);
/// What joins the next token's embedding to the hidden state, ahead of an MTP layer's blocks.
Linear mtp_projection(const Model& model);

}  // namespace meshwright
