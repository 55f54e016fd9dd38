#pragma once

#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// Multi-head or grouped-query attention.
struct Attention {
  static constexpr const char* kName = "attention";

  int heads;
  int kv_heads;
  int head_dim;
  int window;  ///< 0 attends to the whole sequence.
  QkNorm qk_norm;
  bool qkv_bias;
  bool output_bias;
  bool sinks;
  bool rotary;

  Attention(const Model& model, const LayerKind& layer)
      : heads(model.heads),
        kv_heads(model.kv_heads),
        head_dim(model.head_dim),
        window(layer.window),
        qk_norm(model.qk_norm),
        qkv_bias(model.qkv_bias),
        output_bias(model.attention_output_bias),
        sinks(model.attention_sinks),
        rotary(model.learned_positions == 0) {}

  Linear qkv(const Model& model) const {
    return {"qkv",    1.0 * model.hidden, (heads + 2.0 * kv_heads) * head_dim, Linear::Cut::columns,
            qkv_bias, GemmRole::attention};
  }
  Linear output(const Model& model) const {
    return {"attention output", 1.0 * heads * head_dim, 1.0 * model.hidden, Linear::Cut::rows,
            output_bias,        GemmRole::attention};
  }

  Weights weights(const Model& model) const {
    Weights all{.linears = {qkv(model), output(model)}};
    if (sinks) all.others.push_back({.size = 1.0 * heads, .is_cut = true});
    if (qk_norm == QkNorm::none) return all;
    const bool whole = qk_norm == QkNorm::whole;
    for (const double normed : {1.0 * heads, 1.0 * kv_heads}) {
      all.others.push_back(norm_weight(model, head_dim * (whole ? normed : 1)));
      all.others.back().is_cut = whole;
    }
    return all;
  }

  std::vector<Split> splits() const {
    return {
        {Split::Axis::tp, heads, "TP must divide the attention heads"},
        {Split::Axis::tp, kv_heads, "TP must divide the key-value heads", /*may_replicate=*/true}};
  }

  void require_valid(const SizeCheck& check) const {
    check.range(heads, 1, limits::kHeads, "the number of attention heads");
    check.range(kv_heads, 1, heads, "the number of key-value heads");
    check.multiple(heads, "attention heads", kv_heads, "key-value heads");
    check.range(head_dim, 1, limits::kHeads, "the size of a head");
    check.range(int64_t{heads} * head_dim, 1, limits::kDimension,
                "the width of all heads together");
  }
};

void for_each_member(MaybeConst<Attention> auto& block, auto visit) {
  visit("heads", block.heads);
  visit("kv_heads", block.kv_heads);
  visit("head_dim", block.head_dim);
  visit("window", block.window);
  visit("rotary", block.rotary);
}

}  // namespace meshwright::blocks
