#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/model/architecture.h"
#include "meshwright/model/config_layers.h"
#include "meshwright/model/families/groups.h"

// Families whose queries attend to a selection of the keys.

namespace meshwright {
namespace {

constexpr std::string_view kCompressedSparse = "compressed_sparse_attention";
constexpr std::string_view kHeavilyCompressed = "heavily_compressed_attention";

std::map<std::string, int> read_indexer(const TextConfig& config) {
  return {{"index_heads", config.required_count({"index_n_heads"}, limits::kHeads)},
          {"index_head_dim", config.required_count({"index_head_dim"}, limits::kHeads)},
          {"index_top_k", config.required_count({"index_topk"}, limits::kSequenceLength)}};
}

/// GLM-5.2 says which layers share an indexer by a list, by letters, or by a period.
std::vector<bool> reusing_layers(const TextConfig& config, int depth) {
  std::vector<bool> reuses;
  const std::optional<JsonField> listed = config.find({"indexer_types", "index_topk_pattern"});
  if (!listed) {
    const int period = std::max(1, config.count({"index_topk_freq"}, 0, limits::kLayers, 1));
    const int offset = config.count({"index_skip_topk_offset"}, 0, limits::kLayers, 2);
    for (int layer = 0; layer < depth; ++layer)
      reuses.push_back(std::max(layer - offset + 1, 0) % period != 0);
  } else if (const auto* letters = listed->json().get_if<std::string>()) {
    if (std::ssize(*letters) < depth || letters->find_first_not_of("FS") != std::string::npos) {
      throw Error(fmt::format("{} is {}, for {} layers", listed->where(), excerpt(*letters), depth),
                  "give F for each layer with an indexer, and S for each that shares one");
    }
    for (int layer = 0; layer < depth; ++layer) reuses.push_back((*letters)[layer] == 'S');
  } else {
    for (const std::string_view type : read_layer_types(*listed, depth, {"full", "shared"}))
      reuses.push_back(type == "shared");
  }
  return reuses;
}

std::vector<LayerKind> read_dsa_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  if (const auto list = config.find({"layer_types"}))
    read_layer_types(*list, depth, {kIndexedAttention, kFullAttention});
  const std::vector<bool> moe = expert_layers(config, depth);
  const std::vector<bool> reuses = reusing_layers(config, depth);
  if (reuses.front()) {
    throw Error(fmt::format("{}: the first layer shares an indexer, but none comes before it",
                            config.where()),
                "give the first layer its own");
  }
  std::vector<LayerKind> layers;
  for (int layer = 0; layer < depth; ++layer) {
    BlockSpec attention{blocks::SparseLatentAttention::kName, read_indexer(config)};
    if (reuses[layer]) attention.sizes["reuses_selection"] = 1;
    layers.push_back(layer_around(std::move(attention), moe[layer]));
    layers.back().reads_previous_layer = reuses[layer];
  }
  return layers;
}

void finish_dsa(const TextConfig& config, Model& model) {
  if (!model.layers.back().reads_previous_layer) return;
  model.mtp_layer = layer_around({blocks::SparseLatentAttention::kName, read_indexer(config)},
                                 model.layers.back().moe);
}

LayerTypes read_v4_types(const TextConfig& config, int depth) {
  if (const auto list = config.find({"layer_types"}))
    return read_layer_types(*list, depth,
                            {kSlidingAttention, kCompressedSparse, kHeavilyCompressed});
  LayerTypes types;
  const std::optional<JsonField> ratios = config.find({"compress_ratios"});
  if (!ratios) {
    for (int layer = 0; layer < depth; ++layer)
      types.push_back(layer > 2 && layer % 2 == 1 ? kCompressedSparse : kHeavilyCompressed);
    return types;
  }
  for (const JsonField& item : items_by_layer(*ratios, depth)) {
    const int ratio = item.count(0, limits::kHeads);
    if (ratio != 0 && ratio != 4 && ratio != 128)
      throw Error(fmt::format("{} is {}, which names no kind of layer", item.where(), ratio),
                  "use 0, 4 or 128");
    types.push_back(ratio == 0   ? kSlidingAttention
                    : ratio == 4 ? kCompressedSparse
                                 : kHeavilyCompressed);
  }
  return types;
}

int read_compression(const TextConfig& config, std::string_view type) {
  const bool is_sparse = type == kCompressedSparse;
  const std::optional<JsonField> rates = config.find({"compress_rates"});
  const int listed = rates ? (*rates)[type].count(1, limits::kHeads) : is_sparse ? 4 : 128;
  return config.count({is_sparse ? "compress_rate_csa" : "compress_rate_hca"}, 1, limits::kHeads,
                      listed);
}

LayerKind read_v4_layer(const TextConfig& config, std::string_view type) {
  const int head_dim = config.required_count({"head_dim"}, limits::kHeads);
  const auto rotated =
      static_cast<int>(head_dim * config.real({"partial_rotary_factor"}, 0, 1, 0.125));
  BlockSpec attention{
      blocks::CompressedAttention::kName,
      {{"query_rank", config.required_count({"q_lora_rank"}, limits::kDimension)},
       {"rotary_dim", config.count({"qk_rope_head_dim"}, 0, limits::kHeads, rotated)},
       {"output_groups", config.required_count({"o_groups"}, limits::kHeads)},
       {"output_rank", config.required_count({"o_lora_rank"}, limits::kDimension)}}};
  if (type != kSlidingAttention) {
    attention.sizes["ratio"] = read_compression(config, type);
    attention.sizes["rotary_base"] = static_cast<int>(
        config.real({"compress_rope_theta"}, 1, std::numeric_limits<int>::max(), 1));
  }
  if (type == kCompressedSparse) attention.sizes.merge(read_indexer(config));
  return layer_around(std::move(attention), true,
                      config.required_count({"sliding_window"}, limits::kSequenceLength));
}

std::vector<LayerKind> read_v4_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  const LayerTypes types = read_v4_types(config, depth);
  const std::optional<JsonField> list = config.find({"mlp_layer_types"});
  const LayerTypes routers =
      list ? read_layer_types(*list, depth, {"hash_moe", "moe"}) : LayerTypes();
  const int hashed = config.count({"num_hash_layers"}, 0, limits::kLayers, 3);
  std::vector<LayerKind> layers;
  for (int layer = 0; layer < depth; ++layer) {
    layers.push_back(read_v4_layer(config, types[layer]));
    if (list ? routers[layer] == "hash_moe" : layer < hashed) route_by_hash(layers, layer);
  }
  return layers;
}

void finish_v4(const TextConfig& config, Model& model) {
  model.kv_heads = 1;
  model.rotary.base = config.real({"rope_theta"}, 1, limits::kScale, Rotary().base);
  model.rotary.fraction = 1;
  // Its YaRN changes the frequencies alone.
  model.rotary.mscale = model.rotary.mscale_all_dim = 1;
  model.swiglu_clamp = config.real({"swiglu_limit"}, 0, limits::kScale, 0);
  model.streams = {
      .count = config.required_count({"hc_mult"}, limits::kHeads),
      .sinkhorn_iterations = config.required_count({"hc_sinkhorn_iters"}, limits::kHeads)};
  model.mtp_layer = read_v4_layer(config, kSlidingAttention);
  model.mlp_bias = config.flag({"mlp_bias"});
  if (!model.experts) return;
  // transformers builds one shared expert, whatever n_shared_experts says.
  model.experts->shared_ffn = model.experts->ffn;
  model.experts->routed_without_bias = model.mlp_bias;
}

}  // namespace

std::vector<Family> sparse_attention_families() {
  return {
      {.name = "deepseek_v32",
       .defaults = R"({"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
           "qk_rope_head_dim": 64, "v_head_dim": 128, "n_shared_experts": 1,
           "moe_intermediate_size": 2048, "first_k_dense_replace": 3, "n_group": 8, "topk_group": 4,
           "topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": true,
           "routed_scaling_factor": 2.5, "max_position_embeddings": 163840, "index_topk": 2048,
           "index_head_dim": 128, "index_n_heads": 64})",
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true,
       .mixers = "sparse attention",
       .read_layers = read_dsa_layers,
       .finish = finish_dsa},
      {.name = "glm_moe_dsa",
       .defaults = R"({"q_lora_rank": 2048, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
           "qk_rope_head_dim": 64, "v_head_dim": 256, "rms_norm_eps": 1e-5, "n_shared_experts": 1,
           "moe_intermediate_size": 2048, "first_k_dense_replace": 3, "topk_group": 1,
           "topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": true,
           "routed_scaling_factor": 2.5, "max_position_embeddings": 202752, "index_topk": 2048,
           "index_head_dim": 128, "index_n_heads": 32})",
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true,
       .interleaved_rotary = true,
       .mixers = "sparse attention",
       .read_layers = read_dsa_layers,
       .finish = finish_dsa},
      {.name = "deepseek_v4",
       .defaults = R"({"num_key_value_heads": 1, "head_dim": 512, "q_lora_rank": 1024,
           "moe_intermediate_size": 2048, "topk_method": "noaux_tc", "scoring_func": "sqrtsoftplus",
           "norm_topk_prob": true, "routed_scaling_factor": 1.5, "max_position_embeddings": 1048576,
           "compress_rope_theta": 160000, "hc_mult": 4, "hc_sinkhorn_iters": 20, "swiglu_limit": 10,
           "sliding_window": 128, "o_groups": 8, "o_lora_rank": 1024, "index_n_heads": 64,
           "index_head_dim": 128, "index_topk": 512, "num_nextn_predict_layers": 1})",
       .own_keys = {{"moe_intermediate_size", "intermediate_size"}},
       .experts = true,
       .mixers = "sparse attention",
       .read_layers = read_v4_layers,
       .finish = finish_v4},
  };
}

}  // namespace meshwright
