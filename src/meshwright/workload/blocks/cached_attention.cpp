#include "meshwright/workload/blocks/cached_attention.h"

#include <algorithm>
#include <cmath>

#include "meshwright/base/units.h"

namespace meshwright {
namespace {

constexpr int kMostKeySplits = 128;
constexpr double kLogSumExpBytes = 4;

/// The causal (query, key) pairs of a sequence's first `tokens` tokens.
double causal_pairs(double tokens, int window) {
  return tokens * mean_keys(tokens, window);
}

class AttentionRing {
 public:
  AttentionRing(const InferencePass& pass, const CacheShape& cache)
      : context_(pass.context),
        kernels_(pass.kernels),
        inference_(pass.inference),
        decodes_(inference_.phase == InferencePhase::decode),
        ranks_(context_.strategy.cp),
        share_(rank_share(context_.strategy, inference_)),
        shape_(cache.heads),
        expansion_(cache.expansion),
        cache_width_(cache.width),
        speed_(decodes_
                   ? 1
                   : attention_shape_speed(context_.cluster.device, shape_.qk_dim + shape_.v_dim,
                                           1.0 * inference_.cached_tokens + inference_.new_tokens,
                                           cache.window)) {
    const Inference& inference = inference_;
    const int window = cache.window;
    const double cached = inference.cached_tokens;
    const double total = cached + inference.new_tokens;
    // Chunks i and 2N - 1 - i go to rank i, so every step has the same share of the causal pairs.
    keys_ = (causal_pairs(total, window) - causal_pairs(cached, window)) / inference.new_tokens /
            ranks_;
    const double reach = window > 0 ? window : total;
    block_tokens_ = std::ceil((std::min(cached, reach) + inference.new_tokens) / ranks_);
    kept_tokens_ = std::ceil(std::min(total, reach) / ranks_);
  }

  BlockCache describe() const {
    const bool passes_kv = inference_.cp_algorithm == CpAlgorithm::pass_kv;
    const double output = share_.tokens() * shape_.output_width() * kActivationBytes;
    const double partial = output + share_.tokens() * shape_.heads * kLogSumExpBytes;
    const double message = passes_kv ? cache_bytes(block_tokens_) : query_bytes();
    BlockCache attention{
        .operators = {streaming_operator(context_, "append to cache",
                                         2 * share_.tokens() * cache_width_ * kActivationBytes)},
        .cache_bytes = cache_bytes(kept_tokens_),
        .buffer_bytes = ranks_ > 1 ? 2 * message + (passes_kv ? 1 : 2) * ranks_ * partial : 0};
    Operators& ops = attention.operators;
    for (int step = 0; step < ranks_; ++step) {
      Operators block = expand_latent(step == 0, passes_kv);
      block.push_back(attend());
      if (ranks_ > 1) ops.push_back(step_setup());
      if (step + 1 < ranks_) {
        ops.push_back(collective_operator("cp", Collective::ring_shift, GroupKind::cp, message,
                                          static_cast<int>(block.size())));
      }
      ops.insert(ops.end(), block.begin(), block.end());
    }
    if (ranks_ == 1) return attention;
    if (!passes_kv) {
      ops.push_back(
          collective_operator("cp", Collective::all_to_all, GroupKind::cp, ranks_ * partial));
    }
    ops.push_back(streaming_operator(context_, "merge outputs", ranks_ * partial + output));
    return attention;
  }

 private:
  double cache_bytes(double tokens) const {
    return share_.cached_sequences * tokens * cache_width_ * kActivationBytes;
  }
  double query_bytes() const { return share_.tokens() * shape_.query_width() * kActivationBytes; }

  Operator step_setup() const {
    return {.name = "ring step set-up",
            .kind = OperatorKind::timed,
            .seconds = kMicro * (decodes_ ? context_.profile.runtime.decode_ring_setup_us
                                          : context_.profile.runtime.prefill_ring_setup_us),
            .syncs_host = true};
  }

  /// The keys and values of whatever in a block the rank has not just projected itself.
  Operators expand_latent(bool is_own_block, bool passes_kv) const {
    if (!expansion_ || !(is_own_block || passes_kv)) return {};
    const double rows =
        share_.cached_sequences * block_tokens_ - (is_own_block ? share_.tokens() : 0);
    if (rows <= 0) return {};
    return {product_operator("kv up", rows, expansion_->rows, expansion_->columns)};
  }

  /// One block of queries against one of keys. Where the queries are too few to fill the device,
  /// the kernel splits the keys too.
  Operator attend() const {
    const double key_width = decodes_ ? cache_width_ : shape_.key_value_width();
    const double bytes =
        2 * query_bytes() + share_.query_sequences * block_tokens_ * key_width * kActivationBytes;
    const auto split = [&](int splits) {
      return attention_operator("attention", share_.query_sequences * shape_.heads * splits,
                                share_.queries, keys_ / splits, shape_.qk_dim + shape_.v_dim,
                                bytes);
    };
    Operator best = split(1);
    for (int splits = 2; splits <= kMostKeySplits; splits *= 2) {
      if (kernels_.seconds(split(splits)) < kernels_.seconds(best)) best = split(splits);
    }
    // In arXiv 2411.01783 attention kept its benchmark rate for a whole prefill, as training's does
    // not.
    best.efficiency =
        speed_ * kernels_.seconds(best) / KernelTimer(context_.cluster.device).seconds(best);
    return best;
  }

  const WorkContext& context_;
  const KernelTimer& kernels_;
  const Inference& inference_;
  bool decodes_;
  int ranks_;
  RankShare share_;
  HeadShape shape_;
  std::optional<Weight> expansion_;
  double cache_width_;       ///< Elements for each token.
  double speed_;             ///< Of the kernel, at this shape.
  double keys_ = 0;          ///< That a query attends to in one step, on average.
  double block_tokens_ = 0;  ///< Of each sequence, in the keys of one step.
  double kept_tokens_ = 0;
};

}  // namespace

RankShare rank_share(const Strategy& strategy, const Inference& inference) {
  const int sequences = ceil_div(inference.batch, strategy.dp);
  const bool decodes = inference.phase == InferencePhase::decode;
  return {1.0 * sequences, 1.0 * ceil_div(sequences, decodes ? strategy.cp : 1),
          1.0 * ceil_div(inference.new_tokens, decodes ? 1 : strategy.cp)};
}

BlockCache describe_cached_attention(const InferencePass& pass, const CacheShape& cache) {
  return AttentionRing(pass, cache).describe();
}

}  // namespace meshwright
