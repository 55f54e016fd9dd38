#include <optional>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/model/architecture.h"
#include "meshwright/model/config_layers.h"
#include "meshwright/model/config_rotary.h"
#include "meshwright/model/families/groups.h"
#include "meshwright/model/families/ngram_keys.h"

// Families that mix linear attention by the delta rule with softmax attention.

namespace meshwright {
namespace {

int head_figure(const TextConfig& config, std::string_view key, int otherwise = 0) {
  return otherwise > 0 ? config.count({key}, 1, limits::kHeads, otherwise)
                       : config.required_count({key}, limits::kHeads);
}

BlockSpec read_delta_net(const TextConfig& config, int heads = 0, int key_dim = 0,
                         int value_dim = 0) {
  return {blocks::DeltaNet::kName,
          {{"key_heads", head_figure(config, "linear_num_key_heads", heads)},
           {"value_heads", head_figure(config, "linear_num_value_heads", heads)},
           {"key_dim", head_figure(config, "linear_key_head_dim", key_dim)},
           {"value_dim", head_figure(config, "linear_value_head_dim", value_dim)},
           {"conv_width", head_figure(config, "linear_conv_kernel_dim")}}};
}

/// By layer_types, whose `known` types begin with linear attention, or by full_attention_interval.
std::vector<bool> linear_layers(const TextConfig& config, int depth, const LayerTypes& known) {
  if (const auto list = config.find({"layer_types"}))
    return read_layers_of_type(*list, depth, known);
  return all_but_last_of_every(config.count({"full_attention_interval"}, 1, limits::kLayers, 4),
                               depth);
}

std::vector<LayerKind> interleave(const TextConfig& config, const std::vector<bool>& is_linear,
                                  const BlockSpec& linear, const BlockSpec& softmax) {
  const int depth = static_cast<int>(is_linear.size());
  const bool has_experts = config.count({"num_experts"}, 0, limits::kHeads, 1) > 0;
  const std::vector<bool> moe = expert_layers(config, depth);
  std::vector<LayerKind> layers;
  layers.reserve(depth);
  for (int layer = 0; layer < depth; ++layer)
    layers.push_back(layer_around(is_linear[layer] ? linear : softmax, has_experts && moe[layer]));
  return layers;
}

std::vector<LayerKind> read_qwen3_next_layers(const TextConfig& config) {
  return interleave(config,
                    linear_layers(config, read_depth(config), {kLinearAttention, kFullAttention}),
                    read_delta_net(config), {blocks::Attention::kName});
}

/// Qwen's MTP layers have a mixer of their own, whatever the last decoder layer has.
void set_mtp_mixer(Model& model, const BlockSpec& mixer) {
  const LayerKind layer = layer_around(mixer, model.layers.back().moe);
  if (layer != model.layers.back()) model.mtp_layer = layer;
}

void finish_qwen3_next(const TextConfig& /*config*/, Model& model) {
  set_mtp_mixer(model, {blocks::Attention::kName});
}

BlockSpec read_indexed_attention(const TextConfig& config) {
  const int run = head_figure(config, "indexer_compress_ratio");
  const int budget = config.required_count({"indexer_budget"}, limits::kSequenceLength);
  config.count({"indexer_kv_heads"}, 1, 1, 1);
  SizeCheck(config.where())
      .multiple(budget, "tokens of indexer_budget", run, "of indexer_compress_ratio");
  return {blocks::IndexedAttention::kName,
          {{"index_heads", head_figure(config, "indexer_n_heads")},
           {"index_head_dim", head_figure(config, "indexer_head_dim")},
           {"index_top_k", budget / run},
           {"run", run}}};
}

std::vector<LayerKind> read_qwen4_layers(const TextConfig& config) {
  std::vector<LayerKind> layers =
      interleave(config,
                 linear_layers(config, read_depth(config),
                               {kLinearAttention, kIndexedAttention, kFullAttention}),
                 read_delta_net(config), read_indexed_attention(config));
  if (config.family().experts) add_ngram_embeddings(config, layers);
  return layers;
}

BlockSpec read_qwen4_mtp_mixer(const TextConfig& config) {
  std::optional<JsonField> list = config.find({"mtp_layer_types"});
  if (const auto section = config.find({"mtp"}); section && !list)
    list = section->find("layer_types");
  const bool is_linear =
      list && !list->items().empty() &&
      read_layer_types(*list, 1, {kLinearAttention, kIndexedAttention, kFullAttention}).front() ==
          kLinearAttention;
  return is_linear ? read_delta_net(config) : read_indexed_attention(config);
}

void finish_qwen4(const TextConfig& config, Model& model) {
  model.streams = {.count = config.required_count({"hc_count"}, limits::kHeads),
                   .mixing = StreamMixing::gated,
                   .gate_rank = config.required_count({"hc_lowrank"}, limits::kDimension)};
  set_mtp_mixer(model, read_qwen4_mtp_mixer(config));
  if (config.word({"output_gate_type"}) == "sigmoid")
    model.extras.emplace_back("sigmoid gate on linear attention");
}

std::vector<LayerKind> read_olmo_hybrid_layers(const TextConfig& config) {
  std::vector<bool> is_linear =
      linear_layers(config, read_depth(config), {kLinearAttention, kFullAttention});
  if (!config.find({"layer_types"}) && is_linear.size() < 4) is_linear.back() = false;
  const int heads = head_figure(config, "num_attention_heads");
  const int hidden = config.required_count({"hidden_size"}, limits::kDimension);
  const int key_dim =
      head_figure(config, "linear_key_head_dim",
                  3 * hidden / (4 * head_figure(config, "linear_num_key_heads", heads)));
  BlockSpec softmax{blocks::Attention::kName};
  const std::optional<JsonField> rope = rotary_section(config);
  if (rope && rope->has("rope_theta") && !rope->find("rope_theta")) softmax.sizes["rotary"] = 0;
  return interleave(config, is_linear, read_delta_net(config, heads, key_dim, 2 * key_dim),
                    softmax);
}

void finish_olmo_hybrid(const TextConfig& config, Model& model) {
  model.extras.emplace_back("norms after the blocks of its softmax layers, and none before");
  if (config.flag({"linear_allow_neg_eigval"}, true))
    model.extras.emplace_back("negative eigenvalues in the delta rule");
}

/// Moonshot's configs keep the linear layers' figures in a section, and count layers from 1.
std::vector<LayerKind> read_kimi_linear_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  const std::optional<JsonField> section = config.find({"linear_attn_config"});
  const auto nested = [&](std::string_view key) {
    return section ? section->find(key) : std::nullopt;
  };
  // Kimi K3 keeps this model_type, with blocks that transformers does not build.
  for (const std::optional<JsonField>& mark :
       {config.find({"attn_res_block_size"}), config.find({"routed_expert_hidden_size"}),
        nested("use_full_rank_gate")}) {
    if (mark && mark->json().dump() != "false")
      throw Error(
          fmt::format("{} belongs to a later architecture than Kimi Linear, which is not modelled",
                      mark->where()),
          "remove that key to plan the model without it");
  }
  const auto figure = [&](std::string_view inner, std::string_view outer) {
    const std::optional<JsonField> value = nested(inner);
    return value ? value->count(1, limits::kHeads) : head_figure(config, outer);
  };
  std::vector<bool> is_linear(depth);
  if (config.find({"layer_types"})) {
    is_linear = linear_layers(config, depth, {kLinearAttention, kFullAttention});
  } else if (const auto list = nested("kda_layers")) {
    is_linear = read_layer_numbers(*list, depth, 1);
  } else {
    for (int layer = 0; layer < depth; ++layer) is_linear[layer] = layer == 0 || layer % 4 != 0;
  }
  return interleave(config, is_linear,
                    {blocks::KimiDelta::kName,
                     {{"heads", figure("num_heads", "linear_num_heads")},
                      {"head_dim", figure("head_dim", "linear_head_dim")},
                      {"conv_width", figure("short_conv_kernel_size", "linear_conv_kernel_dim")}}},
                    {blocks::LatentAttention::kName, {{"rotary", 0}}});
}

/// What Qwen3-Next and its successors share.
Family qwen_hybrid(Family family) {
  family.own_keys = {{"num_mtp_layers", "mtp_num_hidden_layers"}};
  family.biases = Biases::attention;
  family.mixers = "linear attention";
  family.qk_norm = QkNorm::per_head;
  family.zero_centered_norm = family.attention_gate = family.gated_shared_expert = true;
  if (family.read_layers != nullptr) return family;
  family.read_layers = read_qwen3_next_layers;
  family.finish = finish_qwen3_next;
  return family;
}

Family qwen4_with_experts(std::string_view name, std::string_view multimodal) {
  return qwen_hybrid(
      {.name = name,
       .other_names = {multimodal},
       .defaults =
           R"({"num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
           "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
           "linear_num_key_heads": 16, "linear_num_value_heads": 32, "hc_count": 4,
           "hc_lowrank": 320, "indexer_n_heads": 4, "indexer_head_dim": 256,
           "indexer_budget": 2048, "indexer_compress_ratio": 4, "moe_intermediate_size": 512,
           "shared_expert_intermediate_size": 512, "norm_topk_prob": true,
           "router_aux_loss_coef": 0.001})",
       .nested_defaults =
           R"({"vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40,
           "num_attention_heads": 16, "num_experts": 512, "num_experts_per_tok": 10})",
       .experts = true,
       .read_layers = read_qwen4_layers,
       .finish = finish_qwen4});
}

}  // namespace

std::vector<Family> delta_rule_families() {
  constexpr std::string_view kQwenMoe = R"({"num_key_value_heads": 2, "head_dim": 256,
      "max_position_embeddings": 32768, "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4,
      "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
      "linear_num_value_heads": 32, "moe_intermediate_size": 512, "norm_topk_prob": true,
      "shared_expert_intermediate_size": 512, "router_aux_loss_coef": 0.001})";
  return {
      qwen_hybrid({.name = "qwen3_next", .defaults = kQwenMoe, .experts = true}),
      qwen_hybrid(
          {.name = "qwen3_5_text",
           .other_names = {"qwen3_5"},
           .defaults = R"({"num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25,
           "max_position_embeddings": 32768, "linear_conv_kernel_dim": 4,
           "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
           "linear_num_value_heads": 32})",
           .nested_defaults =
               R"({"vocab_size": 248320, "hidden_size": 4096, "num_hidden_layers": 32,
           "intermediate_size": 12288, "num_attention_heads": 16})"}),
      qwen_hybrid({.name = "qwen3_5_moe_text",
                   .other_names = {"qwen3_5_moe"},
                   .defaults = kQwenMoe,
                   .nested_defaults =
                       R"({"vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40,
           "num_attention_heads": 16, "num_experts": 256, "num_experts_per_tok": 8})",
                   .experts = true}),
      qwen_hybrid(
          {.name = "qwen4_text",
           .other_names = {"qwen4"},
           .defaults =
               R"({"num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
           "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
           "linear_num_key_heads": 16, "linear_num_value_heads": 32, "hc_count": 4,
           "hc_lowrank": 320, "indexer_n_heads": 16, "indexer_head_dim": 256,
           "indexer_budget": 2048, "indexer_compress_ratio": 4})",
           .nested_defaults =
               R"({"vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40,
           "intermediate_size": 12288, "num_attention_heads": 16})",
           .read_layers = read_qwen4_layers,
           .finish = finish_qwen4}),
      qwen4_with_experts("qwen4_moe_text", "qwen4_moe"),
      qwen4_with_experts("qwen4_exp_text", "qwen4_exp"),
      {.name = "olmo_hybrid",
       .defaults = R"({"max_position_embeddings": 65536, "linear_conv_kernel_dim": 4})",
       .biases = Biases::attention,
       .qk_norm = QkNorm::whole,
       .mixers = "linear attention",
       .read_layers = read_olmo_hybrid_layers,
       .finish = finish_olmo_hybrid},
      {.name = "kimi_linear",
       .defaults = R"({"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
           "v_head_dim": 128, "rms_norm_eps": 1e-5, "max_position_embeddings": 1048576,
           "linear_head_dim": 128, "linear_num_heads": 32, "linear_conv_kernel_dim": 4,
           "moe_intermediate_size": 1024, "n_shared_experts": 1, "first_k_dense_replace": 1,
           "topk_group": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid",
           "norm_topk_prob": true, "routed_scaling_factor": 2.446})",
       .own_keys = {{"max_position_embeddings", "model_max_length"},
                    {"norm_topk_prob", "moe_renormalize"},
                    {"n_group", "num_expert_group"},
                    {"num_experts_per_tok", "num_experts_per_token"},
                    {"n_shared_experts", "num_shared_experts"}},
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true,
       .can_tie = false,
       .mixers = "linear attention",
       .read_layers = read_kimi_linear_layers},
  };
}

}  // namespace meshwright
