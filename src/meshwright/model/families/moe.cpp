#include <optional>
#include <string>

#include "meshwright/base/limits.h"
#include "meshwright/model/config_layers.h"
#include "meshwright/model/families/groups.h"

// Families of attention and experts, with no block of their own.

namespace meshwright {
namespace {

void finish_minimax(const TextConfig& config, Model& model) {
  if (const int rotated = config.count({"rotary_dim"}, 0, model.head_dim, 0); rotated > 0)
    model.rotary.fraction = 1.0 * rotated / model.head_dim;
}

/// transformers gives a layer with no shared expert one that is as wide as the dense MLP.
void finish_hy3(const TextConfig& config, Model& model) {
  if (model.experts && model.experts->shared_ffn == 0)
    model.experts->shared_ffn = config.required_count({"intermediate_size"}, limits::kDimension);
}

void finish_mistral4(const TextConfig& /*config*/, Model& model) {
  // The config's partial_rotary_factor only restates qk_rope_head_dim.
  model.rotary.fraction = 1;
  if (model.experts && model.experts->scores_per_group > 0) model.experts->scores_per_group = 2;
}

void read_granite_shared_expert(const TextConfig& config, Model& model) {
  if (model.experts)
    model.experts->shared_ffn =
        config.count({"shared_intermediate_size"}, 0, limits::kDimension, 0);
}

std::vector<LayerKind> read_ernie_layers(const TextConfig& config) {
  std::vector<LayerKind> layers(read_depth(config));
  const int first = config.count({"moe_layer_start_index"}, 0, limits::kLayers, 0);
  const int last = config.count({"moe_layer_end_index"}, -1, limits::kLayers, -1);
  const int period = config.required_count({"moe_layer_interval"}, limits::kLayers);
  for (int layer = first; layer < std::ssize(layers) && (last < 0 || layer <= last); ++layer)
    layers[layer].moe = (layer + 1) % period == 0;
  return layers;
}

void finish_ernie_moe(const TextConfig& config, Model& model) {
  model.output_bias = config.flag({"use_bias"});
}

/// Ling 1 and Ling 2 share a model_type. The second has QK norms and DeepSeek-V3's router.
void finish_ling(const TextConfig& config, Model& model) {
  const std::optional<JsonField> classes = config.find({"architectures"});
  const bool is_second = (classes && classes->json().dump().find("V2") != std::string::npos) ||
                         config.flag({"moe_router_enable_expert_bias"});
  model.qk_norm = config.flag({"use_qk_norm"}, is_second) ? QkNorm::per_head : QkNorm::none;
  model.attention_output_bias = config.flag({"use_bias"});
  if (config.flag({"norm_head"})) model.extras.emplace_back("normalised output layer");
  if (!is_second || !model.experts) return;
  model.experts->score = RouterScore::sigmoid;
  model.experts->balancing_bias = true;
  if (model.experts->scores_per_group > 0) model.experts->scores_per_group = 2;
}

std::vector<Family> softmax_moe_families() {
  return {
      {.name = "mixtral",
       .defaults = R"({"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
           "max_position_embeddings": 131072, "norm_topk_prob": true,
           "router_aux_loss_coef": 0.001})",
       .windows = Windows::all,
       .experts = true},
      {.name = "qwen2_moe",
       .defaults = R"({"qkv_bias": true, "num_key_value_heads": 16, "use_sliding_window": false,
           "sliding_window": 4096, "max_window_layers": 28, "max_position_embeddings": 32768,
           "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632,
           "router_aux_loss_coef": 0.001})",
       .biases = Biases::qkv,
       .windows = Windows::lower_even_layers,
       .experts = true,
       .gated_shared_expert = true},
      {.name = "qwen3_moe",
       .defaults = R"({"num_key_value_heads": 4, "use_sliding_window": false,
           "sliding_window": 4096, "max_position_embeddings": 32768, "moe_intermediate_size": 768,
           "router_aux_loss_coef": 0.001})",
       .biases = Biases::attention,
       .windows = Windows::all,
       .qk_norm = QkNorm::per_head,
       .experts = true},
      {.name = "qwen3_vl_moe_text",
       .other_names = {"qwen3_vl_moe"},
       .defaults = R"({"num_key_value_heads": 16, "max_position_embeddings": 128000,
           "rope_theta": 5e5, "moe_intermediate_size": 1408, "norm_topk_prob": true,
           "router_aux_loss_coef": 0.001})",
       .nested_defaults = R"({"vocab_size": 151936, "hidden_size": 2048, "num_hidden_layers": 24,
           "intermediate_size": 5632, "num_attention_heads": 16, "num_experts": 60,
           "num_experts_per_tok": 4})",
       .biases = Biases::attention,
       .qk_norm = QkNorm::per_head,
       .experts = true},
      {.name = "olmoe",
       .defaults = R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 4096,
           "router_aux_loss_coef": 0.01})",
       .biases = Biases::attention,
       .qk_norm = QkNorm::whole,
       .experts = true},
      {.name = "gpt_oss",
       .defaults = R"({"head_dim": 64, "num_key_value_heads": 8, "attention_bias": true,
           "sliding_window": 128, "sliding_window_pattern": 2, "rms_norm_eps": 1e-5,
           "rope_theta": 150000, "max_position_embeddings": 131072, "norm_topk_prob": true,
           "router_aux_loss_coef": 0.001,
           "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
               "original_max_position_embeddings": 4096}})",
       .biases = Biases::experts_router,
       .windows = Windows::periodic,
       .experts = true,
       .gpt_oss_blocks = true},
  };
}

// transformers trains DeepSeek-V2 with no balancing loss, so that one is from the model's own code.
std::vector<Family> deepseek_families() {
  return {
      {.name = "deepseek_v2",
       .defaults = R"({"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
           "qk_rope_head_dim": 64, "v_head_dim": 128, "n_shared_experts": 2,
           "moe_intermediate_size": 1407, "topk_method": "greedy", "aux_loss_alpha": 0.001,
           "max_position_embeddings": 2048})",
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true},
      {.name = "deepseek_v3",
       .other_names = {"kimi_k2", "kimi_k25", "kimi_vl"},
       .defaults = R"({"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
           "qk_rope_head_dim": 64, "v_head_dim": 128, "n_shared_experts": 1,
           "moe_intermediate_size": 2048, "first_k_dense_replace": 3, "n_group": 8, "topk_group": 4,
           "topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": true,
           "routed_scaling_factor": 2.5, "max_position_embeddings": 4096})",
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true},
  };
}

std::vector<Family> glm_moe_families() {
  return {
      {.name = "glm4_moe",
       .defaults = R"({"num_key_value_heads": 8, "partial_rotary_factor": 0.5, "use_qk_norm": false,
           "rms_norm_eps": 1e-5, "n_shared_experts": 1, "moe_intermediate_size": 1408,
           "first_k_dense_replace": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid",
           "norm_topk_prob": true, "max_position_embeddings": 131072})",
       .biases = Biases::attention_qkv,
       .qk_norm = QkNorm::per_head,
       .experts = true},
      {.name = "glm4v_moe_text",
       .other_names = {"glm4v_moe"},
       .defaults = R"({"num_key_value_heads": 8, "partial_rotary_factor": 0.5,
           "attention_bias": true, "rms_norm_eps": 1e-5, "n_shared_experts": 1,
           "moe_intermediate_size": 1408, "first_k_dense_replace": 1, "topk_method": "noaux_tc",
           "scoring_func": "sigmoid", "norm_topk_prob": true, "max_position_embeddings": 65536})",
       .biases = Biases::attention_qkv,
       .experts = true},
      {.name = "glm4_moe_lite",
       .defaults = R"({"q_lora_rank": 768, "kv_lora_rank": 512, "qk_nope_head_dim": 192,
           "qk_rope_head_dim": 64, "v_head_dim": 256, "rms_norm_eps": 1e-5, "n_shared_experts": 1,
           "moe_intermediate_size": 1536, "first_k_dense_replace": 1, "topk_method": "noaux_tc",
           "scoring_func": "sigmoid", "norm_topk_prob": true, "routed_scaling_factor": 1.8,
           "max_position_embeddings": 202752})",
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true},
  };
}

std::vector<Family> other_moe_families() {
  constexpr std::string_view kGranite = R"({"max_position_embeddings": 2048,
      "attention_multiplier": 1, "norm_topk_prob": true, "router_aux_loss_coef": 0.001})";
  return {
      {.name = "minimax_m2",
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e6,
           "max_position_embeddings": 196608, "topk_method": "noaux_tc", "scoring_func": "sigmoid",
           "norm_topk_prob": true, "router_aux_loss_coef": 0.001})",
       .qk_norm = QkNorm::whole,
       .experts = true,
       .finish = finish_minimax},
      {.name = "hy_v3",
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "rope_theta": 11158840,
           "rms_norm_eps": 1e-5, "max_position_embeddings": 131072, "initializer_range": 0.006,
           "moe_intermediate_size": 1536, "n_shared_experts": 1, "first_k_dense_replace": 1,
           "topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": true,
           "routed_scaling_factor": 2.826})",
       .own_keys = {{"n_shared_experts", "num_shared_experts"},
                    {"routed_scaling_factor", "router_scaling_factor"}},
       .biases = Biases::attention_mlp,
       .qk_norm = QkNorm::per_head,
       .experts = true,
       .finish = finish_hy3},
      {.name = "granitemoe", .defaults = kGranite, .biases = Biases::attention, .experts = true},
      {.name = "granitemoeshared",
       .defaults = kGranite,
       .biases = Biases::attention,
       .experts = true,
       .finish = read_granite_shared_expert},
      {.name = "mistral4",
       .defaults = R"({"q_lora_rank": 1024, "kv_lora_rank": 256, "qk_nope_head_dim": 64,
           "qk_rope_head_dim": 64, "v_head_dim": 128, "moe_intermediate_size": 2048,
           "n_shared_experts": 1, "topk_group": 1, "norm_topk_prob": true,
           "max_position_embeddings": 1048576,
           "rope_parameters": {"type": "yarn", "factor": 128, "mscale": 1, "mscale_all_dim": 1,
               "original_max_position_embeddings": 8192, "llama_4_scaling_beta": 0.1}})",
       .biases = Biases::attention,
       .latent_attention = true,
       .experts = true,
       .finish = finish_mistral4},
      {.name = "solar_open",
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "rope_theta": 1e6,
           "rms_norm_eps": 1e-5, "max_position_embeddings": 131072, "moe_intermediate_size": 1280,
           "n_shared_experts": 1, "topk_group": 1, "topk_method": "noaux_tc",
           "scoring_func": "sigmoid", "norm_topk_prob": true})",
       .biases = Biases::attention_qkv,
       .experts = true},
      {.name = "ernie4_5_moe",
       .defaults = R"({"num_key_value_heads": 4, "tie_word_embeddings": true, "rope_theta": 5e5,
           "rms_norm_eps": 1e-5, "max_position_embeddings": 131072, "moe_intermediate_size": 1536,
           "n_shared_experts": 2, "moe_layer_start_index": 1, "moe_layer_interval": 1,
           "topk_method": "noaux_tc", "norm_topk_prob": true, "router_aux_loss_coef": 0.001})",
       .own_keys = {{"attention_bias", "use_bias"},
                    {"mlp_bias", "use_bias"},
                    {"num_experts", "moe_num_experts"},
                    {"num_experts_per_tok", "moe_k"},
                    {"n_shared_experts", "moe_num_shared_experts"}},
       .biases = Biases::attention_mlp,
       .experts = true,
       .interleaved_rotary = true,
       .read_layers = read_ernie_layers,
       .finish = finish_ernie_moe},
      // transformers has no Ling; this follows the code that is published with its weights.
      {.name = "bailing_moe",
       .other_names = {"bailing_moe_v2"},
       .defaults = R"({"num_key_value_heads": 4, "rope_theta": 6e5, "norm_topk_prob": true,
           "max_position_embeddings": 32768})",
       .own_keys = {{"qkv_bias", "use_qkv_bias"},
                    {"n_shared_experts", "num_shared_experts"},
                    {"scoring_func", "score_function"}},
       .biases = Biases::qkv,
       .experts = true,
       .finish = finish_ling},
  };
}

}  // namespace

std::vector<Family> moe_families() {
  return joined(
      {softmax_moe_families(), deepseek_families(), glm_moe_families(), other_moe_families()});
}

}  // namespace meshwright
