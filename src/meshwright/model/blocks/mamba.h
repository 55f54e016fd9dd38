#pragma once

#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// The Mamba-2 mixer.
struct Mamba {
  static constexpr const char* kName = "mamba2";

  int heads = 128;
  int head_dim = 64;
  int groups = 8;  ///< The heads of a group share B and C.
  int state = 128;
  int conv_width = 4;
  int chunk = 128;  ///< The tokens that the scan takes at a time.
  bool conv_bias = true;
  bool bias = false;

  Mamba(const Model& /*model*/, const LayerKind& /*layer*/) {}

  double width() const { return 1.0 * heads * head_dim; }
  double conv_channels() const { return width() + 2.0 * groups * state; }

  /// Also gives the output's gate, and each head's step. Megatron keeps it from Muon.
  Linear input(const Model& model) const {
    return {.name = "mamba input",
            .inputs = 1.0 * model.hidden,
            .outputs = conv_channels() + width() + heads,
            .cut = Linear::Cut::columns,
            .bias = bias,
            .role = GemmRole::attention,
            .hidden = false};
  }
  Linear output(const Model& model) const {
    return {"mamba output",    width(), 1.0 * model.hidden,
            Linear::Cut::rows, bias,    GemmRole::attention};
  }

  Weights weights(const Model& model) const {
    return {{input(model), output(model)},
            {{.size = conv_channels() * (conv_width + (conv_bias ? 1 : 0)), .is_cut = true},
             {.size = 1.0 * heads, .count = 3, .is_cut = true},  // A, D and the step's bias.
             {.size = width(), .is_cut = true}}};
  }

  std::vector<Split> splits() const {
    return {{Split::Axis::tp, groups, "TP must divide the groups of Mamba"},
            {Split::Axis::tp_cp, heads, "TP x CP must divide the heads of Mamba"},
            {Split::Axis::tp_cp, groups,
             "TP x CP must divide the groups of Mamba, or be a multiple of them",
             /*may_replicate=*/true}};
  }

  static const char* caveat() {
    return "The time of Mamba-2's scan in training rests on no measurement: it is scaled from the "
           "delta rule's.";
  }

  void require_valid(const SizeCheck& check) const {
    check.range(heads, 1, limits::kHeads, "the number of Mamba heads");
    check.range(groups, 1, heads, "the number of Mamba groups");
    check.multiple(heads, "Mamba heads", groups, "Mamba groups");
    check.range(head_dim, 1, limits::kHeads, "the size of a Mamba head");
    check.range(state, 1, limits::kHeads, "the size of Mamba's state");
    check.range(int64_t{heads} * head_dim + int64_t{2} * groups * state, 1, limits::kDimension,
                "the width of Mamba");
    check.range(conv_width, 1, limits::kHeads, "the width of the convolution");
    check.range(chunk, 1, limits::kHeads, "the length of Mamba's chunks");
  }
};

void for_each_member(MaybeConst<Mamba> auto& block, auto visit) {
  visit("heads", block.heads);
  visit("head_dim", block.head_dim);
  visit("groups", block.groups);
  visit("state", block.state);
  visit("conv_width", block.conv_width);
  visit("chunk", block.chunk);
  visit("conv_bias", block.conv_bias);
  visit("bias", block.bias);
}

}  // namespace meshwright::blocks
