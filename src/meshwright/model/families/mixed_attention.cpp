#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/model/architecture.h"
#include "meshwright/model/config_layers.h"
#include "meshwright/model/families/groups.h"

// Families whose attention differs from layer to layer by more than a window.

namespace meshwright {
namespace {

constexpr std::string_view kChunkedAttention = "chunked_attention";

std::vector<bool> llama4_expert_layers(const TextConfig& config, int depth) {
  if (const auto list = config.find({"moe_layers"})) return read_layer_numbers(*list, depth);
  const int period = config.count({"interleave_moe_layer_step"}, 1, limits::kLayers, 1);
  std::vector<bool> moe(depth);
  for (int layer = period - 1; layer < depth; layer += period) moe[layer] = true;
  return moe;
}

std::vector<LayerKind> read_llama4_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  const std::vector<bool> rotates = read_rotary_layers(config, depth);
  const std::vector<bool> moe = llama4_expert_layers(config, depth);
  const std::optional<JsonField> list = config.find({"layer_types"});
  const std::vector<bool> is_chunked =
      list ? read_layers_of_type(*list, depth, {kChunkedAttention, kFullAttention}) : rotates;
  const int chunk = config.count({"attention_chunk_size"}, 1, limits::kSequenceLength, 0);
  const bool norms = config.flag({"use_qk_norm"}, true);
  std::vector<LayerKind> layers;
  layers.reserve(depth);
  for (int layer = 0; layer < depth; ++layer) {
    layers.push_back(layer_around({blocks::Attention::kName,
                                   {{"rotary", rotates[layer] ? 1 : 0},
                                    {"chunk", is_chunked[layer] ? chunk : 0},
                                    {"plain_qk_norm", norms && rotates[layer] ? 1 : 0}}},
                                  moe[layer]));
  }
  return layers;
}

void finish_llama4(const TextConfig& config, Model& model) {
  model.ffn = config.required_count({"intermediate_size_mlp"}, limits::kDimension);
  if (model.experts) model.experts->weighs_input = true;
  if (config.flag({"attn_temperature_tuning"}, true))
    model.extras.emplace_back("query scale that grows with the position");
}

/// transformers makes the last layer a full one, whatever the list says.
std::vector<bool> gemma4_sliding_layers(const TextConfig& config, int depth) {
  constexpr int kPeriod = 6;
  const std::optional<JsonField> list = config.find({"layer_types"});
  std::vector<bool> slides =
      list ? read_layers_of_type(*list, depth, {kSlidingAttention, kFullAttention})
           : all_but_last_of_every(kPeriod, depth);
  slides.back() = false;
  return slides;
}

/// The head sizes in which each layer differs. transformers saves them by layer, and Google
/// published them for all full layers together.
std::vector<BlockSpec> gemma4_heads(const TextConfig& config, const std::vector<bool>& slides) {
  std::vector<BlockSpec> specs(slides.size(), {blocks::Attention::kName});
  if (const auto overrides = config.find({"per_layer_config"})) {
    for (const std::string& key : overrides->keys()) {
      const JsonField sizes = (*overrides)[key];
      sizes.allow_only({"head_dim", "num_key_value_heads"});
      const int64_t layer = parse_count(key, overrides->where());
      if (layer < 0 || layer >= std::ssize(specs)) continue;
      if (const auto size = sizes.find("head_dim"))
        specs[layer].sizes["head_dim"] = size->count(1, limits::kHeads);
      if (const auto count = sizes.find("num_key_value_heads"))
        specs[layer].sizes["kv_heads"] = count->count(1, limits::kHeads);
    }
    return specs;
  }
  const int kv_heads = config.count({"num_global_key_value_heads"}, 1, limits::kHeads, 0);
  for (size_t layer = 0; layer < specs.size(); ++layer) {
    if (slides[layer]) continue;
    specs[layer].sizes["head_dim"] = config.required_count({"global_head_dim"}, limits::kHeads);
    if (kv_heads > 0 && config.flag({"attention_k_eq_v"}))
      specs[layer].sizes["kv_heads"] = kv_heads;
  }
  return specs;
}

/// The last layers attend to the keys and values of the last earlier layer of their kind. All from
/// the first of those on stay together.
void share_gemma4_keys(const TextConfig& config, const std::vector<bool>& slides,
                       std::vector<LayerKind>& layers) {
  const int depth = static_cast<int>(layers.size());
  const int first = depth - config.count({"num_kv_shared_layers"}, 0, depth - 1, 0);
  for (int layer = first; layer < depth; ++layer) {
    int source = first - 1;
    while (source >= 0 && slides[source] != slides[layer]) --source;
    if (source < 0) {
      throw Error(
          fmt::format(
              "{}: layer {} shares the keys of an earlier layer of its kind, but there is none",
              config.where(), layer),
          "lower num_kv_shared_layers");
    }
    for (int between = source + 1; between <= layer; ++between)
      layers[between].reads_previous_layer = true;
    layers[layer].blocks[0].sizes["reuses_kv"] = 1;
    if (config.flag({"use_double_wide_mlp"})) {
      layers[layer].blocks[1].sizes[layers[layer].moe ? "shared_width" : "width"] =
          2 * config.required_count({"intermediate_size"}, limits::kDimension);
    }
  }
}

std::vector<LayerKind> read_gemma4_layers(const TextConfig& config) {
  const std::vector<bool> slides = gemma4_sliding_layers(config, read_depth(config));
  const int window = config.required_count({"sliding_window"}, limits::kSequenceLength);
  const bool moe = config.flag({"enable_moe_block"});
  const int embedded = config.count({"hidden_size_per_layer_input"}, 0, limits::kDimension, 0);
  std::vector<LayerKind> layers;
  for (BlockSpec& attention : gemma4_heads(config, slides)) {
    const size_t layer = layers.size();
    attention.sizes["value_norm"] = 1;
    if (!slides[layer] && config.flag({"attention_k_eq_v"})) attention.sizes["key_is_value"] = 1;
    layers.push_back(layer_around(std::move(attention), moe, slides[layer] ? window : 0));
    if (moe) layers.back().blocks.back().name = blocks::MlpBesideExperts::kName;
    if (embedded == 0) continue;
    layers.back().blocks.push_back(
        {blocks::LayerEmbedding::kName,
         {{"width", embedded},
          {"vocab", config.required_count({"vocab_size_per_layer_input"}, limits::kDimension)},
          {"holds_shared_norm", layer == 0 ? 1 : 0}}});
  }
  share_gemma4_keys(config, slides, layers);
  return layers;
}

void finish_gemma4(const TextConfig& /*config*/, Model& model) {
  if (model.experts) model.experts->shared_ffn = model.ffn;
  model.extras.emplace_back("unscaled attention scores");
}

/// Xiaomi's configs have lists of 0 and 1 in place of transformers' lists of names.
std::vector<LayerKind> read_mimo_layers(const TextConfig& config) {
  constexpr int kPeriod = 6;
  const int depth = read_depth(config);
  std::vector<bool> slides(depth);
  if (const auto list = config.find({"layer_types"})) {
    slides = read_layers_of_type(*list, depth, {kSlidingAttention, kFullAttention});
  } else if (const auto pattern = config.find({"hybrid_layer_pattern"})) {
    slides = read_layer_switches(*pattern, depth);
  } else {
    slides = all_but_last_of_every(kPeriod, depth);
    slides.front() = false;
  }
  const std::optional<JsonField> sparse = config.find({"mlp_layer_types", "moe_layer_freq"});
  const bool has_switches = sparse && !config.find({"mlp_layer_types"}) &&
                            sparse->json().get_if<Json::Array>() != nullptr;
  const std::vector<bool> moe =
      has_switches ? read_layer_switches(*sparse, depth) : expert_layers(config, depth);
  // sliding_window_size leaves the query itself out.
  const int before = config.count({"sliding_window_size"}, 0, limits::kSequenceLength - 1, -1);
  const int window =
      before >= 0 ? before + 1 : config.required_count({"sliding_window"}, limits::kSequenceLength);
  const int kv_heads =
      config.count({"swa_num_key_value_heads"}, 1, limits::kHeads,
                   2 * config.required_count({"num_key_value_heads"}, limits::kHeads));
  std::vector<LayerKind> layers;
  layers.reserve(depth);
  for (int layer = 0; layer < depth; ++layer) {
    layers.push_back(
        slides[layer]
            ? layer_around({blocks::Attention::kName, {{"kv_heads", kv_heads}}}, moe[layer], window)
            : layer_around({blocks::Attention::kName, {{"sinks", 0}}}, moe[layer]));
  }
  return layers;
}

void finish_mimo(const TextConfig& config, Model& model) {
  model.value_head_dim = config.required_count({"v_head_dim"}, limits::kHeads);
  model.attention_sinks = true;
}

Family gemma4_family() {
  return {.name = "gemma4_text",
          .other_names = {"gemma4"},
          .defaults = R"({"tie_word_embeddings": true, "num_key_value_heads": 4, "head_dim": 256,
           "global_head_dim": 512, "max_position_embeddings": 131072, "sliding_window": 512,
           "hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144,
           "norm_topk_prob": true, "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
               "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25,
                   "rope_theta": 1e6}}})",
          .nested_defaults = R"({"vocab_size": 262144, "hidden_size": 2304, "num_hidden_layers": 30,
           "intermediate_size": 9216, "num_attention_heads": 8})",
          .biases = Biases::attention,
          .qk_norm = QkNorm::per_head,
          .norms_per_layer = 4,
          .activation = Activation::gelu,
          .scaled_embeddings = true,
          .read_layers = read_gemma4_layers,
          .finish = finish_gemma4};
}

/// The sizes without encoders of their own, which have neither experts nor per-layer embeddings.
Family unified_gemma4_family() {
  Family family = gemma4_family();
  family.name = "gemma4_unified_text";
  family.other_names = {"gemma4_unified"};
  family.defaults = R"({"tie_word_embeddings": true, "num_key_value_heads": 4, "head_dim": 256,
           "global_head_dim": 512, "max_position_embeddings": 262144, "sliding_window": 1024,
           "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
               "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25,
                   "rope_theta": 1e6}}})";
  return family;
}

}  // namespace

std::vector<Family> mixed_attention_families() {
  return {
      {.name = "llama4_text",
       .other_names = {"llama4"},
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
           "rope_theta": 5e5, "max_position_embeddings": 131072, "no_rope_layer_interval": 4,
           "attention_chunk_size": 8192, "intermediate_size_mlp": 16384, "n_shared_experts": 1,
           "scoring_func": "sigmoid", "router_aux_loss_coef": 0.001})",
       .nested_defaults = R"({"vocab_size": 202048, "hidden_size": 5120, "num_hidden_layers": 48,
           "intermediate_size": 8192, "num_attention_heads": 40, "num_local_experts": 16,
           "num_experts_per_tok": 1})",
       .biases = Biases::attention,
       .experts = true,
       .interleaved_rotary = true,
       .read_layers = read_llama4_layers,
       .finish = finish_llama4},
      gemma4_family(),
      unified_gemma4_family(),
      {.name = "mimo_v2_flash",
       .defaults = R"({"num_key_value_heads": 4, "head_dim": 192, "v_head_dim": 128,
           "rms_norm_eps": 1e-5, "rope_theta": 5e6, "rope_local_base_freq": 1e4,
           "partial_rotary_factor": 0.334, "max_position_embeddings": 131072, "sliding_window": 129,
           "attention_value_scale": 0.707, "moe_intermediate_size": 2048,
           "first_k_dense_replace": 1, "topk_group": 1, "topk_method": "noaux_tc",
           "scoring_func": "sigmoid", "norm_topk_prob": true})",
       .own_keys = {{"rms_norm_eps", "layernorm_epsilon"}},
       .biases = Biases::attention_qkv,
       .experts = true,
       .read_layers = read_mimo_layers,
       .finish = finish_mimo},
  };
}

}  // namespace meshwright
