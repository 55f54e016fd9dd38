#include "meshwright/frameworks/megatron/read/block_flags.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/megatron/read/hybrid_pattern.h"
#include "meshwright/frameworks/megatron/read/layer_pattern.h"
#include "meshwright/frameworks/megatron/stack.h"
#include "meshwright/parallel/layout.h"

namespace meshwright {
namespace {

bool is_feed_forward(const BlockSpec& block) {
  return block.name == blocks::Mlp::kName || block.name == blocks::Experts::kName;
}

/// Each flag overwrites its size in the block that the model has, or else in Megatron's default.
class BlockReader {
 public:
  BlockReader(Flags& flags, Launch& launch)
      : flags_(flags), launch_(launch), model_(launch.model), given_(launch.model) {}

  void read() {
    flags_.overwrite("attention-output-gate", model_.attention_gate);
    const std::string variant = flags_.peek("experimental-attention-variant");
    if (const std::optional<HybridPattern> pattern = read_hybrid_pattern(flags_)) {
      hybrid(*pattern);
    } else if (variant == "gdn" || variant == "gated_delta_net" ||
               flags_.is_active("full-attention-interval")) {
      delta_net_layers();
    } else if (variant == "dsa") {
      for (int layer = 0; layer < model_.num_layers(); ++layer)
        set_mixer(model_.layers[layer], sparse(layer));
    } else if (variant == "dsv4_hybrid") {
      compressed_layers();
    }
    for (LayerKind& layer : model_.layers) {
      if (layer.blocks.size() == 2 && is_feed_forward(layer.blocks[1]) &&
          layer.blocks[1].name != feed_forward_of(layer).name)
        layer.blocks[1] = feed_forward_of(layer);
      for (const BlockSpec& block : layer.blocks)
        layer.reads_previous_layer |= block.sizes.contains("reuses_selection");
    }
    if (model_.mtp_layer && model_.mtp_layer->moe && !model_.experts) model_.mtp_layer.reset();
    attention_variations();
    streams_and_hashes();
    if (lists_block(model_, blocks::CompressedAttention::kName) && model_.mla) {
      model_.head_dim = model_.mla->v_head_dim;
      model_.kv_heads = 1;
      model_.mla.reset();
    }
  }

 private:
  BlockSpec start_from(const char* name) const {
    for (const LayerKind& layer : given_.layers) {
      const auto block = std::ranges::find(layer.blocks, name, &BlockSpec::name);
      if (block != layer.blocks.end()) return *block;
    }
    return {name};
  }

  void size(BlockSpec& block, const char* key, const char* flag, int otherwise = 0) {
    if (const auto value = flags_.count(flag, 1, limits::kDimension)) {
      block.sizes[key] = *value;
    } else if (!block.sizes.contains(key) && otherwise > 0) {
      block.sizes[key] = otherwise;
    }
  }

  static void set_mixer(LayerKind& layer, BlockSpec mixer) {
    if (layer.blocks.size() < 2) layer.blocks = {{}, feed_forward_of(layer)};
    layer.blocks[0] = std::move(mixer);
  }

  BlockSpec delta_net() {
    BlockSpec block = start_from(blocks::DeltaNet::kName);
    size(block, "key_heads", "linear-num-key-heads");
    size(block, "value_heads", "linear-num-value-heads");
    size(block, "key_dim", "linear-key-head-dim");
    size(block, "value_dim", "linear-value-head-dim");
    size(block, "conv_width", "linear-conv-kernel-dim");
    return block;
  }

  BlockSpec kimi_delta() {
    BlockSpec block = start_from(blocks::KimiDelta::kName);
    if (!lists_block(given_, block.name)) block.sizes["low_rank_gates"] = 0;
    size(block, "heads", "linear-num-value-heads");
    size(block, "heads", "linear-num-key-heads");
    size(block, "head_dim", "linear-value-head-dim");
    size(block, "head_dim", "linear-key-head-dim");
    size(block, "conv_width", "linear-conv-kernel-dim");
    return block;
  }

  BlockSpec mamba() {
    constexpr int kDefaultHeadDim = 64;
    BlockSpec block = start_from(blocks::Mamba::kName);
    size(block, "head_dim", "mamba-head-dim", kDefaultHeadDim);
    size(block, "heads", "mamba-num-heads", 2 * model_.hidden / block.sizes["head_dim"]);
    size(block, "groups", "mamba-num-groups");
    size(block, "state", "mamba-state-dim");
    return block;
  }

  void indexer(BlockSpec& block) {
    flags_.accept("experimental-attention-variant");
    for (const auto& [key, flag] : {std::pair("index_heads", "dsa-indexer-n-heads"),
                                    std::pair("index_head_dim", "dsa-indexer-head-dim"),
                                    std::pair("index_top_k", "dsa-indexer-topk")}) {
      size(block, key, flag);
      if (block.sizes.try_emplace(key, 1).second && !has_read_indexer_) flags_.note_missing(flag);
    }
    has_read_indexer_ = true;
  }

  BlockSpec sparse(int layer) {
    if (!model_.mla)
      throw Error("sparse attention is modelled only over latent attention",
                  "add --multi-latent-attention");
    BlockSpec block = start_from(blocks::SparseLatentAttention::kName);
    indexer(block);
    flags_.overwrite("dsa-indexer-rope-interleaved", model_.rotary.interleaved);
    const int period = flags_.count("dsa-indexer-topk-freq", 1, limits::kLayers).value_or(1);
    const int offset =
        std::max(1, flags_.count("dsa-indexer-skip-topk-offset", 0, limits::kLayers).value_or(0));
    if (std::max(layer + 1 - offset, 0) % period != 0) block.sizes["reuses_selection"] = 1;
    return block;
  }

  BlockSpec compressed(int ratio, LayerKind& layer) {
    constexpr int kDefaultWindow = 128;
    constexpr double kDefaultRotaryBase = 40000;
    flags_.accept("experimental-attention-variant");
    BlockSpec block = start_from(blocks::CompressedAttention::kName);
    for (const char* key : {"ratio", "rotary_base", "index_heads", "index_head_dim", "index_top_k"})
      block.sizes.erase(key);
    size(block, "query_rank", "q-lora-rank");
    size(block, "rotary_dim", "qk-pos-emb-head-dim");
    size(block, "output_groups", "output-projection-groups");
    size(block, "output_rank", "output-projection-lora-rank");
    layer.window =
        flags_.count("csa-window-size", 1, limits::kSequenceLength).value_or(kDefaultWindow);
    const double base = flags_.real("csa-compress-rotary-base").value_or(kDefaultRotaryBase);
    require_real_in(base, 1, std::numeric_limits<int>::max(), "--csa-compress-rotary-base");
    if (ratio > 0)
      block.sizes.merge(
          std::map<std::string, int>{{"ratio", ratio}, {"rotary_base", static_cast<int>(base)}});
    if (ratio == 4) indexer(block);
    return block;
  }

  void delta_net_layers() {
    flags_.accept("experimental-attention-variant");
    const auto is_linear = [](int layer, int n) { return (layer + 1) % n != 0; };
    std::vector<int> marks = read_layer_marks(flags_, "linear-attention-freq", launch_, is_linear);
    if (marks.empty() && flags_.is_active("full-attention-interval")) {
      marks = read_layer_marks(flags_, "full-attention-interval", launch_, is_linear);
      model_.attention_gate = true;
      launch_.approximate("MindSpeed-LLM's linear attention",
                          "Megatron's gated DeltaNet, between layers of gated attention",
                          Bearing::memory, MemoryReach{.activations = 0.5});
    }
    if (marks.empty()) return flags_.note_missing("linear-attention-freq");
    const BlockSpec linear = delta_net();
    for (size_t index = 0; index < marks.size(); ++index) {
      LayerKind& layer = model_.layers[index];
      if (marks[index] != 0) {
        set_mixer(layer, linear);
      } else if (!layer.blocks.empty() && layer.blocks[0].name == linear.name) {
        layer.blocks.clear();
      }
    }
  }

  void compressed_layers() {
    const std::optional<std::string> text = flags_.text("csa-compress-ratios");
    if (!text) return flags_.note_missing("csa-compress-ratios");
    std::vector<int> ratios = parse_layer_pattern(*text, "--csa-compress-ratios");
    const int needed = model_.num_layers() + model_.mtp_layers;
    if (std::ssize(ratios) < needed) {
      launch_.problems.push_back(
          {fmt::format("--csa-compress-ratios has {} ratios for {} layers, MTP's included",
                       ratios.size(), needed),
           "give one for each layer"});
      ratios.resize(needed);
    }
    for (int index = 0; index < model_.num_layers(); ++index) {
      LayerKind& layer = model_.layers[index];
      set_mixer(layer, compressed(ratios[index], layer));
    }
    if (model_.mtp_layers == 0) return;
    LayerKind& mtp = model_.mtp_layer.emplace(LayerKind{.moe = model_.layers.back().moe});
    set_mixer(mtp, compressed(ratios[model_.num_layers()], mtp));
  }

  /// `index` is its first block's place in the pattern.
  LayerKind layer_of(std::string_view letters, int index) {
    LayerKind layer;
    for (const char letter : letters) {
      if (letter == 'E' && !model_.experts)
        throw Error("the hybrid pattern has experts (E), but the flags give none",
                    "add --num-experts");
      if (letter == '+' && !model_.mla)
        throw Error("the hybrid pattern has latent attention (+), but the flags give none",
                    "add --multi-latent-attention");
      layer.moe = layer.moe || letter == 'E';
      switch (letter) {
        case 'M': layer.blocks.push_back(mamba()); break;
        case 'G': layer.blocks.push_back(delta_net()); break;
        case 'K': layer.blocks.push_back(kimi_delta()); break;
        case 'D': layer.blocks.push_back(sparse(index)); break;
        case 'W': layer.blocks.push_back(compressed(0, layer)); break;
        case 'C': layer.blocks.push_back(compressed(4, layer)); break;
        case 'H': layer.blocks.push_back(compressed(128, layer)); break;
        case '*': layer.blocks.push_back(start_from(blocks::Attention::kName)); break;
        case '+': layer.blocks.push_back(start_from(blocks::LatentAttention::kName)); break;
        default: layer.blocks.push_back(feed_forward_of({.moe = letter == 'E'}));
      }
    }
    return layer;
  }

  /// Where mixers and MLPs alternate, and nothing parts a pair, each pair is one of our layers.
  bool comes_in_pairs(const HybridPattern& pattern) {
    if (!given_.layers.empty() && given_.layers.front().blocks.size() == 1) return false;
    const std::string letters = pattern.letters();
    for (size_t index = 0; index < letters.size(); ++index) {
      if ((kFeedForwardLetters.find(letters[index]) != std::string_view::npos) != (index % 2 == 1))
        return false;
    }
    const int64_t pp =
        std::max<int64_t>(1, to_count(flags_.peek("pipeline-model-parallel-size")).value_or(1));
    const bool parts_recompute = flags_.peek("recompute-granularity") == "full" &&
                                 to_count(flags_.peek("recompute-num-layers")).value_or(1) % 2 != 0;
    const bool is_cut_evenly =
        pattern.stages.size() > 1 || (std::ssize(letters) % (2 * pp) == 0 &&
                                      !flags_.is_active("decoder-first-pipeline-num-layers") &&
                                      !flags_.is_active("decoder-last-pipeline-num-layers"));
    return !parts_recompute && is_cut_evenly &&
           std::ranges::all_of(pattern.stages,
                               [](const std::string& stage) { return stage.size() % 2 == 0; });
  }

  void hybrid(const HybridPattern& pattern) {
    flags_.accept("is-hybrid-model");
    flags_.accept("csa-compress-ratios");  // It must restate the letters.
    if (flags_.peek("spec").ends_with("mamba_stack_spec") ||
        flags_.peek("spec").ends_with("hybrid_stack_spec") ||
        flags_.peek("spec").ends_with("dsv4_stack_spec"))
      flags_.accept("spec");
    const int width = comes_in_pairs(pattern) ? 2 : 1;
    const std::string letters = pattern.letters();
    model_.layers.clear();
    for (int index = 0; index < std::ssize(letters); index += width)
      model_.layers.push_back(layer_of(letters.substr(index, width), index));

    std::vector<std::string> mtp = pattern.mtp_layers;
    if (const auto legacy = mtp.empty() ? flags_.text("mtp-hybrid-override-pattern") : std::nullopt)
      mtp.assign(model_.mtp_layers, *legacy);
    require_count_in(std::ssize(mtp), 0, limits::kMtpLayers,
                     "the MTP layers of the hybrid pattern");
    model_.mtp_layers = static_cast<int>(mtp.size());
    if (!mtp.empty()) {
      require_count_in(std::ssize(mtp[0]), 1, limits::kNesting, "the blocks of an MTP layer");
      model_.mtp_layer = layer_of(mtp[0], 0);
    }
    if (flags_.is_active("pipeline-model-parallel-layout")) {
      launch_.problems.push_back(
          {"--pipeline-model-parallel-layout cannot be used with a hybrid pattern",
           "leave it out, and mark the stages with | in the pattern"});
    }
    if (pattern.stages.size() == 1) return;
    Stages stages;
    for (const std::string& stage : pattern.stages)
      stages.push_back({.decoders = static_cast<int>(stage.size()) / width});
    stages.front().embedding = stages.back().loss = true;
    stages.back().mtp = model_.mtp_layers;
    launch_.layout = format_layout(stages);
  }

  void attention_variations() {
    std::vector<int> unrotated = read_layer_marks(
        flags_, "no-rope-freq", launch_, [](int layer, int n) { return (layer + 1) % n == 0; });
    if (flags_.peek("position-embedding-type") == "none") unrotated.assign(model_.layers.size(), 1);
    // A model that was given knows which of its layers have this norm.
    const bool norms = flags_.is_on("qk-l2-norm") && !lists_block(given_, blocks::Attention::kName);
    const auto vary = [&](LayerKind& layer, bool is_unrotated) {
      if (model_.mla || (!is_unrotated && !norms)) return;
      if (layer.blocks.empty()) set_mixer(layer, {blocks::Attention::kName});
      for (BlockSpec& block : layer.blocks) {
        if (block.name != blocks::Attention::kName) continue;
        if (is_unrotated) block.sizes["rotary"] = 0;
        if (norms) block.sizes["plain_qk_norm"] = 1;
      }
    };
    unrotated.resize(model_.layers.size());
    for (size_t layer = 0; layer < unrotated.size(); ++layer)
      vary(model_.layers[layer], unrotated[layer] != 0);
    if (model_.mtp_layer) vary(*model_.mtp_layer, std::ranges::count(unrotated, 0) == 0);
  }

  void streams_and_hashes() {
    if (flags_.is_on("enable-mhc-connections")) {
      ResidualStreams streams = model_.streams.value_or(ResidualStreams());
      flags_.overwrite("mhc-num-residual-streams", streams.count);
      flags_.overwrite("mhc-sinkhorn-iterations", streams.sinkhorn_iterations);
      model_.streams = streams;
    }
    if (flags_.is_active("swiglu"))
      flags_.overwrite("activation-func-clamp-value", model_.swiglu_clamp);
    int hashed = flags_.count("moe-num-hash-layers", 0, limits::kLayers).value_or(0);
    if (hashed > 0 && !hybrid_depth(flags_)) {
      launch_.problems.push_back(
          {"--moe-num-hash-layers needs a hybrid model",
           "give the layers with --hybrid-layer-pattern, to pretrain_hybrid.py"});
    }
    for (int index = 0; index < model_.num_layers() && hashed > 0; ++index) {
      LayerKind& layer = model_.layers[index];
      if (!layer.moe) continue;
      if (layer.blocks.empty())
        set_mixer(layer, {model_.mla ? blocks::LatentAttention::kName : blocks::Attention::kName});
      if (layer.blocks.back().name == blocks::Experts::kName) route_by_hash(model_.layers, index);
      --hashed;
    }
  }

  Flags& flags_;
  Launch& launch_;
  Model& model_;
  Model given_;  ///< Before any of these flags.
  bool has_read_indexer_ = false;
};

}  // namespace

void read_block_flags(Flags& flags, Launch& launch) {
  BlockReader(flags, launch).read();
}

void settle_block_flags(Flags& flags, Launch& launch) {
  const Model& model = launch.model;

  const bool is_sparse = lists_block(model, blocks::SparseLatentAttention::kName);
  if (!is_sparse && !lists_block(model, blocks::CompressedAttention::kName)) return;
  // Flags that describe the nearest model, for a release without these blocks, have no back end.
  if (!flags.is_active("experimental-attention-variant") && !hybrid_depth(flags)) return;
  flags.accept("dsa-kernel-backend");
  flags.accept("use-fused-mhc");
  const std::string backend = flags.peek("dsa-kernel-backend");
  const bool is_unfused = backend == "none" || (backend.empty() && is_sparse);
  if (is_unfused && launch.job.flash_attention && launch.job.framework == Framework::megatron) {
    launch.job.flash_attention = false;
    launch.warnings.emplace_back(
        "without --dsa-kernel-backend cudnn or tilelang, sparse attention computes every score, "
        "and the prediction allows for that");
  }
  const bool has_loss = flags.real("dsa-indexer-loss-coeff").value_or(0) > 0;
  const char* modelled = "one with a loss over the selected keys";
  if (!flags.is_on("dsa-indexer-use-sparse-loss") && has_loss) {
    launch.approximate("the indexer's loss over all keys", modelled, Bearing::more_memory,
                       std::nullopt);
  } else if (!has_loss) {
    launch.approximate("an indexer without a loss", modelled, Bearing::less_memory,
                       MemoryReach{.activations = 0.5});
  }
}

}  // namespace meshwright
