#pragma once

#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// Linear attention by the gated delta rule, with one decay for each head (gated DeltaNet).
struct DeltaNet {
  static constexpr const char* kName = "gated_delta_net";

  int key_heads = 16;
  int value_heads = 32;
  int key_dim = 128;
  int value_dim = 128;
  int conv_width = 4;

  DeltaNet(const Model& /*model*/, const LayerKind& /*layer*/) {}

  double value_width() const { return 1.0 * value_heads * value_dim; }
  /// Queries, keys and values, which all pass through the convolution.
  double conv_channels() const { return 2.0 * key_heads * key_dim + value_width(); }

  /// Also gives the output's gate, and each head's decay and step.
  Linear input(const Model& model) const {
    return mixer_linear("delta input", model.hidden,
                        conv_channels() + value_width() + 2.0 * value_heads, Linear::Cut::columns);
  }
  Linear output(const Model& model) const {
    return mixer_linear("delta output", value_width(), model.hidden, Linear::Cut::rows);
  }

  Weights weights(const Model& model) const {
    return {
        {input(model), output(model)},
        {{.size = conv_channels() * conv_width, .is_cut = true},
         {.size = 1.0 * value_heads, .count = 2, .is_cut = true},  // The decay's scale and bias.
         {.size = 1.0 * value_dim}}};
  }

  std::vector<Split> splits() const {
    return {
        {Split::Axis::tp_cp, key_heads, "TP x CP must divide the key heads of linear attention"}};
  }

  static const char* caveat() {
    return "Gated DeltaNet's forward kernels are fitted to measurements, but its backward ones "
           "rest on none.";
  }

  void require_valid(const SizeCheck& check) const {
    check.range(key_heads, 1, limits::kHeads, "the number of linear key heads");
    check.range(value_heads, 1, limits::kHeads, "the number of linear value heads");
    check.multiple(value_heads, "linear value heads", key_heads, "linear key heads");
    for (const int size : {key_dim, value_dim}) {
      check.range(size, 1, limits::kHeads, "the size of a linear head");
      check.range(int64_t{value_heads} * size, 1, limits::kDimension,
                  "the width of all linear heads together");
    }
    check.range(conv_width, 1, limits::kHeads, "the width of the convolution");
  }
};

void for_each_member(MaybeConst<DeltaNet> auto& block, auto visit) {
  visit("key_heads", block.key_heads);
  visit("value_heads", block.value_heads);
  visit("key_dim", block.key_dim);
  visit("value_dim", block.value_dim);
  visit("conv_width", block.conv_width);
}

}  // namespace meshwright::blocks
