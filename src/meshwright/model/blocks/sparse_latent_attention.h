#pragma once

#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/indexer.h"
#include "meshwright/model/blocks/latent_attention.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// Latent attention over the keys that an indexer picks (DeepSeek Sparse Attention, DSA).
struct SparseLatentAttention {
  static constexpr const char* kName = "sparse_latent_attention";

  LatentAttention dense;
  Indexer indexer;
  bool reuses_selection = false;  ///< It has no indexer, and takes an earlier layer's choice.

  SparseLatentAttention(const Model& model, const LayerKind& layer) : dense(model, layer) {}

  /// Queries come from the attention's own latent; the key and the heads' weights from its input.
  std::vector<Linear> index_linears(const Model& model) const {
    return {mixer_linear("index query", dense.sizes.q_lora_rank, indexer.query_width(),
                         Linear::Cut::none),
            mixer_linear("index key", model.hidden, indexer.head_dim, Linear::Cut::none),
            {"index weights", 1.0 * model.hidden, 1.0 * indexer.heads, Linear::Cut::none}};
  }

  Weights weights(const Model& model) const {
    Weights all = dense.weights(model);
    // The key has a layer norm.
    if (!reuses_selection)
      all.add({index_linears(model), {{.size = 1.0 * indexer.head_dim, .count = 2}}});
    return all;
  }
  std::vector<Split> splits() const { return dense.splits(); }
  static const char* caveat() {
    return "Sparse attention's forward kernels are fitted to measurements. Its backward ones rest "
           "on none, nor does the indexer's loss, which is taken to cover the selected keys only.";
  }

  void require_valid(const SizeCheck& check) const {
    dense.require_valid(check);
    indexer.require_valid(check);
    check.range(dense.sizes.q_lora_rank, 1, limits::kDimension,
                "the rank of the queries, which the indexer reads,");
  }
};

void for_each_member(MaybeConst<SparseLatentAttention> auto& block, auto visit) {
  for_each_member(block.indexer, visit);
  visit("reuses_selection", block.reuses_selection);
}

}  // namespace meshwright::blocks
