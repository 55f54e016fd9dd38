#pragma once

#include <limits>
#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// Qwen4's n-gram embeddings. Each head looks up a hash of the last few tokens in one large table.
/// Every residual stream gates the result, which a dilated convolution then spreads.
struct NgramEmbedding {
  static constexpr const char* kName = "ngram_embedding";
  static constexpr int kNorms = 0;
  static constexpr bool kAddsToStreams = true;

  int width;  ///< Of all heads together.
  int heads = 16;
  int rows = 1;  ///< Of the table, for all heads together.
  int conv_width = 4;
  int dilation = 3;

  NgramEmbedding(const Model& model, const LayerKind& /*layer*/) : width(model.hidden) {}

  static double channels(const Model& model) {
    return 1.0 * model.hidden * (model.streams ? model.streams->count : 1);
  }
  double table_size() const { return 1.0 * rows * width / heads; }

  Linear key(const Model& model) const {
    return {"n-gram key", 1.0 * width, channels(model), Linear::Cut::none};
  }
  Linear value(const Model& model) const {
    return {"n-gram value", 1.0 * width, 1.0 * model.hidden, Linear::Cut::none};
  }

  Weights weights(const Model& model) const {
    return {{key(model), value(model)},
            {{.size = table_size(), .is_cut = true, .is_active = false},
             {.size = channels(model), .count = 3},  // Norms.
             {.size = channels(model) * conv_width}}};
  }
  static std::vector<Split> splits() { return {}; }
  static const char* caveat() {
    return "The time of the n-gram embeddings rests on no measurement. Their table is taken to be "
           "trained like any embedding: cut by TP, with a dense gradient. A trainer that spreads "
           "or freezes it needs far less memory.";
  }

  void require_valid(const SizeCheck& check) const {
    check.range(width, 1, limits::kDimension, "the width of the n-gram embeddings");
    check.range(heads, 1, limits::kHeads, "the number of n-gram heads");
    check.multiple(width, "channels of the n-gram embeddings", heads, "n-gram heads");
    check.range(rows, 1, std::numeric_limits<int>::max(), "the number of n-gram embeddings");
    check.range(conv_width, 1, limits::kHeads, "the width of the convolution");
    check.range(dilation, 1, limits::kHeads, "the dilation of the convolution");
  }
};

void for_each_member(MaybeConst<NgramEmbedding> auto& block, auto visit) {
  visit("width", block.width);
  visit("heads", block.heads);
  visit("rows", block.rows);
  visit("conv_width", block.conv_width);
  visit("dilation", block.dilation);
}

}  // namespace meshwright::blocks
