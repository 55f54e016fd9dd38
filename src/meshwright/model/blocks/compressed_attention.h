#pragma once

#include <vector>

#include "meshwright/base/members.h"
#include "meshwright/model/blocks/indexer.h"
#include "meshwright/model/blocks/sizes.h"
#include "meshwright/model/blocks/weights.h"

namespace meshwright::blocks {

/// DeepSeek-V4's attention. One head is both key and value. A query sees a window of tokens, and
/// earlier ones compressed `ratio` to one: those that an indexer picks, or without one all.
struct CompressedAttention {
  static constexpr const char* kName = "compressed_attention";

  int heads;
  int head_dim;
  int window;
  int query_rank = 1024;
  int rotary_dim = 64;
  int output_groups = 8;
  int output_rank = 1024;
  int ratio = 0;        ///< 0 leaves the window alone.
  int rotary_base = 0;  ///< Of a layer that compresses.
  Indexer indexer;

  CompressedAttention(const Model& model, const LayerKind& layer)
      : heads(model.heads), head_dim(model.head_dim), window(layer.window) {}

  double width() const { return 1.0 * heads * head_dim; }
  bool has_indexer() const { return indexer.heads > 0; }
  /// Beside an indexer, an entry also draws on the run before its own.
  double compressor_width(double entry) const { return (has_indexer() ? 2 : 1) * entry; }

  Linear q_down(const Model& model) const {
    return mixer_linear("q down", model.hidden, query_rank, Linear::Cut::none);
  }
  Linear q_up() const { return mixer_linear("q up", query_rank, width(), Linear::Cut::columns); }
  Linear kv(const Model& model) const {
    return mixer_linear("kv", model.hidden, head_dim, Linear::Cut::none);
  }
  /// A compressor has two of these: for what it sums, and for the weights of the sum.
  Linear compressor(const Model& model, double entry) const {
    return mixer_linear("compressor", model.hidden, compressor_width(entry), Linear::Cut::none);
  }
  std::vector<Linear> index_linears(const Model& model) const {
    return {mixer_linear("index query", query_rank, indexer.query_width(), Linear::Cut::none),
            {"index weights", 1.0 * model.hidden, 1.0 * indexer.heads, Linear::Cut::none}};
  }
  /// Each group of heads has its own rows of this matrix.
  Linear output_down() const {
    return mixer_linear("output down", width() / output_groups, 1.0 * output_groups * output_rank,
                        Linear::Cut::none);
  }
  Linear output(const Model& model) const {
    return mixer_linear("attention output", 1.0 * output_groups * output_rank, model.hidden,
                        Linear::Cut::rows);
  }

  Weights weights(const Model& model) const {
    Weights all{{q_down(model), q_up(), kv(model), output_down(), output(model)},
                {{.size = 1.0 * query_rank}, {.size = 1.0 * head_dim}, {.size = 1.0 * heads}}};
    if (ratio > 0) all.add(compressor_weights(model, head_dim));
    if (!has_indexer()) return all;
    all.add(compressor_weights(model, indexer.head_dim));
    all.add({.linears = index_linears(model)});
    return all;
  }

  std::vector<Split> splits() const {
    return {{Split::Axis::tp, 1, "compressed attention has one key head, and is not split by TP"}};
  }

  static const char* caveat() {
    return "The time of compressed attention rests on no measurement: it is scaled from "
           "DeepSeek-V3.2's sparse kernels.";
  }

  void require_valid(const SizeCheck& check) const {
    check.range(heads, 1, limits::kHeads, "the number of attention heads");
    check.range(head_dim, 1, limits::kHeads, "the size of a head");
    check.range(int64_t{heads} * head_dim, 1, limits::kDimension,
                "the width of all heads together");
    check.range(window, 1, limits::kSequenceLength, "the sliding window");
    check.range(query_rank, 1, limits::kDimension, "the rank of the queries");
    check.range(rotary_dim, 0, head_dim, "the rotated size of a head");
    check.range(output_groups, 1, limits::kHeads, "the number of output groups");
    check.multiple(heads * head_dim, "channels of all heads", output_groups, "output groups");
    check.range(int64_t{output_groups} * output_rank, 1, limits::kDimension,
                "the rank of all output groups together");
    check.range(ratio, has_indexer() ? 1 : 0, limits::kHeads, "the compression ratio");
    if (has_indexer()) indexer.require_valid(check);
  }

 private:
  /// With a bias for each place in a run, and a norm.
  Weights compressor_weights(const Model& model, double entry) const {
    return {{compressor(model, entry), compressor(model, entry)},
            {{.size = ratio * compressor_width(entry)}, {.size = entry}}};
  }
};

void for_each_member(MaybeConst<CompressedAttention> auto& block, auto visit) {
  visit("query_rank", block.query_rank);
  visit("rotary_dim", block.rotary_dim);
  visit("output_groups", block.output_groups);
  visit("output_rank", block.output_rank);
  visit("ratio", block.ratio);
  visit("rotary_base", block.rotary_base);
  for_each_member(block.indexer, visit);
}

}  // namespace meshwright::blocks
