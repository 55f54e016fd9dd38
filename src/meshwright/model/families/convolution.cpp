#include <algorithm>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/model/architecture.h"
#include "meshwright/model/config_layers.h"
#include "meshwright/model/families/groups.h"

// Families that mix Mamba-2 or short convolutions with attention.

namespace meshwright {
namespace {

constexpr std::string_view kMoeLayer = "moe";
constexpr std::string_view kMlpLayer = "mlp";

BlockSpec read_mamba(const TextConfig& config, int heads, int head_dim, bool bias) {
  const auto figure = [&](TextConfig::Keys keys) {
    return config.required_count(keys, limits::kHeads);
  };
  return {blocks::Mamba::kName,
          {{"heads", heads},
           {"head_dim", head_dim},
           {"groups", figure({"mamba_n_groups", "n_groups"})},
           {"state", figure({"ssm_state_size", "mamba_d_state"})},
           {"conv_width", figure({"mamba_d_conv", "conv_kernel"})},
           {"chunk", figure({"mamba_chunk_size", "chunk_size"})},
           {"conv_bias", config.flag({"mamba_conv_bias", "use_conv_bias"}, true) ? 1 : 0},
           {"bias", bias ? 1 : 0}}};
}

/// By a list, or else by a pattern with a letter for each layer. Empty if there is neither.
LayerTypes read_nemotron_types(const TextConfig& config, TextConfig::Keys lists,
                               std::string_view key) {
  const LayerTypes known = {kLinearAttention, kFullAttention, kMlpLayer, kMoeLayer};
  constexpr std::string_view kLetters = "M*-E";
  if (const auto list = config.find(lists)) {
    require_count_in(std::ssize(list->items()), 1, limits::kLayers,
                     "the length of " + list->where());
    return read_layer_types(*list, static_cast<int>(list->items().size()), known);
  }
  const std::optional<JsonField> pattern = config.find({key});
  if (!pattern) return {};
  const std::string letters(trim(pattern->text()));
  require_count_in(std::ssize(letters), 1, limits::kLayers, "the length of " + pattern->where());
  if (letters.find_first_not_of(kLetters) != std::string::npos) {
    throw Error(fmt::format("{} is {}, with a kind of layer that is not modelled", pattern->where(),
                            excerpt(letters)),
                "use M for Mamba, * for attention, - for an MLP and E for experts");
  }
  LayerTypes types;
  for (const char letter : letters) types.push_back(known[kLetters.find(letter)]);
  return types;
}

BlockSpec read_nemotron_block(const TextConfig& config, std::string_view type) {
  if (type == kFullAttention) return {blocks::Attention::kName, {{"rotary", 0}}};
  if (type != kLinearAttention) return feed_forward_of({.moe = type == kMoeLayer});
  return read_mamba(config, config.required_count({"mamba_num_heads"}, limits::kHeads),
                    config.required_count({"mamba_head_dim"}, limits::kHeads),
                    config.flag({"use_bias"}));
}

/// Each layer is one block. As in transformers, the list gives the depth.
std::vector<LayerKind> read_nemotron_layers(const TextConfig& config) {
  std::vector<LayerKind> layers;
  for (const std::string_view type :
       read_nemotron_types(config, {"layers_block_type", "layer_types"}, "hybrid_override_pattern"))
    layers.push_back({.moe = type == kMoeLayer, .blocks = {read_nemotron_block(config, type)}});
  if (!layers.empty()) return layers;
  throw Error(
      fmt::format("{} has neither hybrid_override_pattern nor layers_block_type", config.where()),
      "give the kind of each layer, as in \"hybrid_override_pattern\": \"M-M*-\"");
}

void finish_nemotron(const TextConfig& config, Model& model) {
  model.mlp_bias = config.flag({"mlp_bias"});
  if (model.experts) {
    model.experts->shared_ffn =
        config.required_count({"moe_shared_expert_intermediate_size"}, limits::kDimension);
    model.experts->latent = config.count({"moe_latent_size"}, 0, limits::kDimension, 0);
    model.experts->routed_without_bias = model.mlp_bias;
  }
  LayerTypes types =
      read_nemotron_types(config, {"mtp_layers_block_type"}, "mtp_hybrid_override_pattern");
  if (types.empty()) types = {kFullAttention, kMoeLayer};
  require_count_in(std::ssize(types), 1, limits::kNesting,
                   config.where() + ": the blocks of an MTP layer");
  // The default names experts even for a model that has none.
  if (!model.experts) std::ranges::replace(types, kMoeLayer, kMlpLayer);
  LayerKind& mtp = model.mtp_layer.emplace();
  mtp.moe = std::ranges::count(types, kMoeLayer) > 0;
  for (const std::string_view type : types) mtp.blocks.push_back(read_nemotron_block(config, type));
}

BlockSpec read_granite_mamba(const TextConfig& config) {
  const int width = config.required_count({"mamba_expand"}, limits::kNesting) *
                    config.required_count({"hidden_size"}, limits::kDimension);
  const int heads = config.required_count({"mamba_n_heads"}, limits::kHeads);
  SizeCheck(config.where())
      .multiple(width, "channels of mamba_expand x hidden_size", heads, "of mamba_n_heads");
  // mamba_d_head, where it is not "auto", must restate this.
  return read_mamba(config, heads, width / heads, config.flag({"mamba_proj_bias"}));
}

std::vector<LayerKind> read_granite_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  const std::optional<JsonField> list = config.find({"layer_types", "layers_block_type"});
  const bool moe = config.count({"num_local_experts"}, 0, limits::kHeads, 1) > 0;
  const BlockSpec attention{
      blocks::Attention::kName,
      {{"rotary", config.word({"position_embedding_type"}) == "rope" ? 1 : 0}}};
  std::vector<LayerKind> layers;
  for (const std::string_view type :
       list ? read_layer_types(*list, depth, {kLinearAttention, kFullAttention})
            : LayerTypes(depth, kLinearAttention))
    layers.push_back(
        layer_around(type == kFullAttention ? attention : read_granite_mamba(config), moe));
  return layers;
}

/// Without experts, the shared one is the layer's MLP.
void finish_granite(const TextConfig& config, Model& model) {
  (model.experts ? model.experts->shared_ffn : model.ffn) =
      config.count({"shared_intermediate_size"}, 0, limits::kDimension, 0);
}

std::vector<LayerKind> read_lfm2_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  std::vector<bool> attends(depth, true);
  if (const auto list = config.find({"layer_types"})) {
    attends = read_layers_of_type(*list, depth, {"conv", kFullAttention});
    attends.flip();
  } else if (const auto numbers = config.find({"full_attn_idxs"})) {
    attends = read_layer_numbers(*numbers, depth);
  }
  const BlockSpec conv{blocks::ShortConv::kName,
                       {{"conv_width", config.count({"conv_L_cache"}, 1, limits::kHeads, 3)},
                        {"bias", config.flag({"conv_bias"}) ? 1 : 0}}};
  const std::vector<bool> moe = expert_layers(config, depth);
  std::vector<LayerKind> layers;
  layers.reserve(depth);
  for (int layer = 0; layer < depth; ++layer)
    layers.push_back(attends[layer] ? LayerKind{.moe = moe[layer]}
                                    : layer_around(conv, moe[layer]));
  return layers;
}

/// As in Llama's first release, the config may give the width that an MLP without a gate would
/// have.
void finish_lfm2(const TextConfig& config, Model& model) {
  if (!config.flag({"block_auto_adjust_ff_dim"})) return;
  model.ffn = 2 * model.ffn / 3;
  if (const auto factor = config.find({"block_ffn_dim_multiplier"})) {
    model.ffn = round_up(static_cast<int>(factor->real(0, limits::kNesting) * model.ffn),
                         config.required_count({"block_multiple_of"}, limits::kDimension));
  }
}

void finish_lfm2_moe(const TextConfig& config, Model& model) {
  if (model.experts) model.experts->balancing_bias = config.flag({"use_expert_bias"}, true);
}

}  // namespace

std::vector<Family> convolution_families() {
  return {
      {.name = "nemotron_h",
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 4096,
           "layer_norm_epsilon": 1e-5, "intermediate_size": 21504, "ssm_state_size": 128,
           "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4,
           "chunk_size": 128, "moe_intermediate_size": 7688, "topk_group": 1,
           "moe_shared_expert_intermediate_size": 7688, "topk_method": "noaux_tc",
           "scoring_func": "sigmoid", "norm_topk_prob": true})",
       .own_keys = {{"hidden_activation", "mlp_hidden_act"}},
       .activation = Activation::squared_relu,
       .experts = true,
       .gated_mlp = false,
       .can_tie = false,
       .mixers = "Mamba layers",
       .read_layers = read_nemotron_layers,
       .finish = finish_nemotron},
      {.name = "granitemoehybrid",
       .defaults = R"({"max_position_embeddings": 2048, "attention_multiplier": 1,
           "shared_intermediate_size": 1024, "norm_topk_prob": true, "router_aux_loss_coef": 0.001,
           "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4,
           "mamba_expand": 2, "mamba_chunk_size": 256})",
       .biases = Biases::attention,
       .experts = true,
       .mixers = "Mamba layers",
       .read_layers = read_granite_layers,
       .finish = finish_granite},
      {.name = "lfm2",
       .defaults = R"({"num_key_value_heads": 8, "tie_word_embeddings": true, "rope_theta": 1e6,
           "rms_norm_eps": 1e-5, "max_position_embeddings": 128000, "block_multiple_of": 256,
           "block_ffn_dim_multiplier": 1, "block_auto_adjust_ff_dim": true})",
       .own_keys = {{"rms_norm_eps", "norm_eps"},
                    {"tie_word_embeddings", "tie_embedding"},
                    {"intermediate_size", "block_ff_dim"}},
       .qk_norm = QkNorm::per_head,
       .read_layers = read_lfm2_layers,
       .finish = finish_lfm2},
      {.name = "lfm2_moe",
       .defaults = R"({"num_key_value_heads": 8, "tie_word_embeddings": true, "rope_theta": 1e6,
           "rms_norm_eps": 1e-5, "max_position_embeddings": 128000, "moe_intermediate_size": 1792,
           "first_k_dense_replace": 2, "scoring_func": "sigmoid", "norm_topk_prob": true})",
       .own_keys = {{"rms_norm_eps", "norm_eps"},
                    {"tie_word_embeddings", "tie_embedding"},
                    {"first_k_dense_replace", "num_dense_layers"}},
       .qk_norm = QkNorm::per_head,
       .experts = true,
       .read_layers = read_lfm2_layers,
       .finish = finish_lfm2_moe},
  };
}

}  // namespace meshwright
