#include <optional>
#include <string>

#include "meshwright/base/limits.h"
#include "meshwright/model/architecture.h"
#include "meshwright/model/config_layers.h"
#include "meshwright/model/families/groups.h"

// Families of attention and dense MLPs alone.

namespace meshwright {
namespace {

std::vector<LayerKind> read_smollm3_layers(const TextConfig& config) {
  const int depth = read_depth(config);
  const std::vector<bool> rotates = read_rotary_layers(config, depth);
  const std::optional<JsonField> list = config.find({"layer_types"});
  const LayerTypes types =
      list ? read_layer_types(*list, depth, {kSlidingAttention, kFullAttention}) : LayerTypes();
  const int window = config.flag({"use_sliding_window"})
                         ? config.count({"sliding_window"}, 0, limits::kSequenceLength, 0)
                         : 0;
  std::vector<LayerKind> layers;
  for (int layer = 0; layer < depth; ++layer) {
    const bool slides = list ? types[layer] == kSlidingAttention : !rotates[layer];
    const LayerKind plain{.window = slides ? window : 0};
    layers.push_back(rotates[layer] ? plain
                                    : layer_around({blocks::Attention::kName, {{"rotary", 0}}},
                                                   false, plain.window));
  }
  return layers;
}

void finish_seed_oss(const TextConfig& config, Model& model) {
  model.attention_output_bias = config.flag({"attention_out_bias"});
  // Its residual dropout does not reach the embeddings.
  if (model.dropout) model.embedding_dropout = 0;
}

std::vector<Family> llama_like_families() {
  return {
      {.name = "gpt2",
       .defaults = R"({"tie_word_embeddings": true, "n_positions": 1024, "attn_pdrop": 0.1,
           "resid_pdrop": 0.1, "embd_pdrop": 0.1, "layer_norm_epsilon": 1e-5})",
       .biases = Biases::everywhere,
       .activation = Activation::gelu,
       .gpt2_blocks = true},
      {.name = "llama",
       .defaults = R"({"max_position_embeddings": 2048})",
       .nested_defaults = R"({"vocab_size": 32000, "hidden_size": 4096, "num_hidden_layers": 32,
           "intermediate_size": 11008, "num_attention_heads": 32})",
       .biases = Biases::attention_mlp},
      {.name = "mistral",
       .other_names = {"ministral"},
       .defaults = R"({"num_key_value_heads": 8, "sliding_window": 4096,
           "max_position_embeddings": 131072})",
       .nested_defaults = R"({"vocab_size": 32000, "hidden_size": 4096, "num_hidden_layers": 32,
           "intermediate_size": 14336, "num_attention_heads": 32})",
       .windows = Windows::all},
      {.name = "ministral3",
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
           "rope_theta": 1e6, "max_position_embeddings": 262144,
           "rope_parameters": {"type": "yarn", "factor": 16, "mscale": 1, "mscale_all_dim": 1,
               "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}})",
       .windows = Windows::all},
      {.name = "qwen2",
       .other_names = {"qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text"},
       .defaults = R"({"qkv_bias": true, "use_sliding_window": false, "sliding_window": 4096,
           "max_window_layers": 28, "max_position_embeddings": 32768, "num_key_value_heads": 32})",
       .nested_defaults = R"({"vocab_size": 151936, "hidden_size": 4096, "num_hidden_layers": 32,
           "intermediate_size": 22016, "num_attention_heads": 32})",
       .biases = Biases::qkv,
       .windows = Windows::upper_layers},
      {.name = "qwen3",
       .other_names = {"qwen3_vl", "qwen3_vl_text"},
       .defaults = R"({"head_dim": 128, "use_sliding_window": false, "sliding_window": 4096,
           "max_window_layers": 28, "max_position_embeddings": 32768, "num_key_value_heads": 32})",
       .nested_defaults = R"({"vocab_size": 151936, "hidden_size": 4096, "num_hidden_layers": 32,
           "intermediate_size": 22016, "num_attention_heads": 32})",
       .biases = Biases::attention,
       .windows = Windows::upper_layers,
       .qk_norm = QkNorm::per_head},
      {.name = "phi3",
       .defaults = R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 4096})",
       .windows = Windows::all},
      {.name = "olmo2",
       .defaults = R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 2048})",
       .biases = Biases::attention,
       .qk_norm = QkNorm::whole,
       .post_norm = true},
      {.name = "olmo3",
       .defaults = R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 2048, "rope_theta": 5e5,
           "sliding_window": 4096, "sliding_window_pattern": 4})",
       .biases = Biases::attention,
       .windows = Windows::periodic,
       .qk_norm = QkNorm::whole,
       .post_norm = true},
  };
}

std::vector<Family> gemma_families() {
  return {
      {.name = "gemma",
       .defaults = R"({"tie_word_embeddings": true, "head_dim": 256, "num_key_value_heads": 16,
           "max_position_embeddings": 8192})",
       .nested_defaults = R"({"vocab_size": 256000, "hidden_size": 3072, "num_hidden_layers": 28,
           "intermediate_size": 24576, "num_attention_heads": 16})",
       .biases = Biases::attention,
       .zero_centered_norm = true,
       .activation = Activation::gelu,
       .scaled_embeddings = true},
      {.name = "gemma2",
       .defaults = R"({"tie_word_embeddings": true, "head_dim": 256, "num_key_value_heads": 4,
           "max_position_embeddings": 8192, "sliding_window": 4096,
           "sliding_window_pattern": 2, "query_pre_attn_scalar": 256,
           "attn_logit_softcapping": 50, "final_logit_softcapping": 30})",
       .nested_defaults = R"({"vocab_size": 256000, "hidden_size": 2304, "num_hidden_layers": 26,
           "intermediate_size": 9216, "num_attention_heads": 8})",
       .biases = Biases::attention,
       .windows = Windows::periodic,
       .norms_per_layer = 4,
       .zero_centered_norm = true,
       .activation = Activation::gelu,
       .scaled_embeddings = true},
      {.name = "gemma3_text",
       .other_names = {"gemma3"},
       .defaults = R"({"tie_word_embeddings": true, "head_dim": 256, "num_key_value_heads": 4,
           "max_position_embeddings": 131072, "sliding_window": 4096,
           "sliding_window_pattern": 6, "rope_theta": 1e6, "vocab_size": 262208,
           "query_pre_attn_scalar": 256, "rope_local_base_freq": 1e4})",
       .nested_defaults = R"({"hidden_size": 2304, "num_hidden_layers": 26,
           "intermediate_size": 9216, "num_attention_heads": 8})",
       .biases = Biases::attention,
       .windows = Windows::periodic,
       .qk_norm = QkNorm::per_head,
       .norms_per_layer = 4,
       .zero_centered_norm = true,
       .activation = Activation::gelu,
       .scaled_embeddings = true},
  };
}

std::vector<Family> dense_glm_families() {
  constexpr std::string_view kDense = R"({"num_key_value_heads": 2, "head_dim": 128,
      "attention_bias": true, "partial_rotary_factor": 0.5, "rms_norm_eps": 1.5625e-7,
      "max_position_embeddings": 131072})";
  return {
      {.name = "glm",
       .defaults = kDense,
       .biases = Biases::attention_qkv,
       .interleaved_rotary = true},
      {.name = "glm4",
       .defaults = kDense,
       .biases = Biases::attention_qkv,
       .norms_per_layer = 4,
       .interleaved_rotary = true},
  };
}

std::vector<Family> other_dense_families() {
  return {
      {.name = "smollm3",
       .defaults = R"({"num_key_value_heads": 4, "tie_word_embeddings": true, "rope_theta": 2e6,
           "max_position_embeddings": 32768, "no_rope_layer_interval": 4})",
       .biases = Biases::attention_mlp,
       .read_layers = read_smollm3_layers},
      {.name = "granite",
       .defaults = R"({"max_position_embeddings": 2048, "attention_multiplier": 1})",
       .biases = Biases::attention_mlp},
      {.name = "seed_oss",
       .defaults = R"({"num_key_value_heads": 8, "head_dim": 128, "attention_bias": true,
           "attention_dropout": 0.1, "resid_pdrop": 0.1, "max_position_embeddings": 524288})",
       .own_keys = {{"resid_pdrop", "residual_dropout"}},
       .biases = Biases::attention_mlp,
       .finish = finish_seed_oss},
      {.name = "ernie4_5",
       .defaults = R"({"num_key_value_heads": 2, "head_dim": 128, "tie_word_embeddings": true,
           "rms_norm_eps": 1e-5, "rope_theta": 5e5, "max_position_embeddings": 131072})",
       .own_keys = {{"attention_bias", "use_bias"}, {"mlp_bias", "use_bias"}},
       .biases = Biases::attention_mlp,
       .interleaved_rotary = true},
      {.name = "apertus",
       .defaults = R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 65536, "rope_theta": 12e6,
           "rope_parameters": {"rope_type": "llama3", "factor": 8,
               "original_max_position_embeddings": 8192}})",
       .biases = Biases::attention,
       .qk_norm = QkNorm::per_head,
       .activation = Activation::xielu,
       .gated_mlp = false},
  };
}

}  // namespace

std::vector<Family> dense_families() {
  return joined(
      {llama_like_families(), gemma_families(), dense_glm_families(), other_dense_families()});
}

}  // namespace meshwright
