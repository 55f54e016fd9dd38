#pragma once

#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/attention.h"
#include "meshwright/model/blocks/indexer.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// Grouped-query attention over the runs of keys that an indexer picks (Qwen Sparse Attention).
struct IndexedAttention {
  static constexpr const char* kName = "indexed_attention";

  Attention dense;
  Indexer indexer;  ///< Its `top_k` counts runs.
  int run = 4;      ///< The indexer scores the mean key of this many tokens.

  IndexedAttention(const Model& model, const LayerKind& layer) : dense(model, layer) {}

  Linear index_linear(const Model& model) const {
    return mixer_linear("index query and key", model.hidden,
                        indexer.query_width() + indexer.head_dim, Linear::Cut::none);
  }

  Weights weights(const Model& model) const {
    Weights all = dense.weights(model);
    all.add({{index_linear(model)}, {{.size = 1.0 * indexer.head_dim, .count = 2}}});
    return all;
  }
  std::vector<Split> splits() const { return dense.splits(); }
  static const char* caveat() {
    return "The time of indexed attention rests on no measurement: it is scaled from DeepSeek's "
           "sparse kernels.";
  }

  void require_valid(const SizeCheck& check) const {
    dense.require_valid(check);
    indexer.require_valid(check);
    check.range(run, 1, limits::kHeads, "the indexer's compression ratio");
  }
};

void for_each_member(MaybeConst<IndexedAttention> auto& block, auto visit) {
  for_each_member(block.indexer, visit);
  visit("run", block.run);
}

}  // namespace meshwright::blocks
