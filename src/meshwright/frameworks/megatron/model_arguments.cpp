#include "meshwright/frameworks/megatron/model_arguments.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/block_arguments.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {
namespace {

constexpr int kUsualYarnPositions = 4096;

/// Adds `flag` with the layers that have a property, unless all do.
template <class Property>
void add_layer_pattern(ArgList& args, const char* flag, const Model& model, Property has) {
  if (std::ranges::all_of(model.layers, has)) return;
  std::vector<int> pattern;
  for (const LayerKind& layer : model.layers) pattern.push_back(has(layer) ? 1 : 0);
  args.add(flag, pattern_expression(pattern));
}

void add_attention_args(ModelArgs& args, const Model& model) {
  args.add("--num-attention-heads", model.heads);
  if (const auto& mla = model.mla) {
    args.add("--multi-latent-attention");
    args.add_if(mla->q_lora_rank > 0, "--q-lora-rank", mla->q_lora_rank);
    args.add("--kv-lora-rank", mla->kv_lora_rank);
    args.add("--qk-head-dim", mla->qk_nope_head_dim);
    args.add("--qk-pos-emb-head-dim", mla->qk_rope_head_dim);
    args.add("--v-head-dim", mla->v_head_dim);
    args.add("--kv-channels", mla->v_head_dim);
    // --attention-latent-norm-epsilon reaches only DeepSeek-V4's attention.
    args.miss_if(mla->norm_epsilon > 0 && mla->norm_epsilon != model.norm_epsilon,
                 "epsilon of {} in the latents' norms", mla->norm_epsilon);
  } else {
    args.add_if(model.kv_heads != model.heads, "--group-query-attention");
    args.add_if(model.kv_heads != model.heads, "--num-query-groups", model.kv_heads);
    args.add("--kv-channels", model.head_dim);
  }
  // Under MLA this flag gives the norms of the two latents.
  args.add_if(model.mla || model.qk_norm != QkNorm::none, "--qk-layernorm");
  args.miss_if(model.mla && model.mla->q_lora_rank == 0 &&
                   has_quirk(args.profile, "norm before a direct query"),
               "direct query projection (--qk-layernorm puts one more norm before it)");
  args.miss_if(model.qk_norm == QkNorm::whole, "QK norm across heads");
  args.add_if(model.attention_sinks, "--softmax-type", "learnable");
  const int window =
      model.layers.empty() ? 0 : std::ranges::max(model.layers, {}, &LayerKind::window).window;
  if (window > 0) {
    // Megatron counts the tokens before the query; Hugging Face counts the query too.
    args.add("--window-size", fmt::format("{},0", window - 1));
    add_layer_pattern(args, "--window-attn-skip-freq", model,
                      [](const LayerKind& layer) { return layer.window > 0; });
  }
}

/// MLA always uses YaRN, which a factor of 1 turns into plain rotation.
void add_latent_rotary_args(ModelArgs& args, const Rotary& rotary) {
  const Rotary usual;
  const bool is_yarn = rotary.scaling == RopeScaling::yarn;
  args.add("--rotary-scaling-factor", is_yarn ? rotary.scaling_factor : 1);
  args.miss_if(!is_yarn && rotary.scaling != RopeScaling::none, "rotary scaling");
  if (!is_yarn) return;
  args.add("--mscale", rotary.mscale);
  args.add("--mscale-all-dim", rotary.mscale_all_dim);
  const bool is_unusual =
      rotary.original_positions > 0 && rotary.original_positions != kUsualYarnPositions;
  args.add_if(is_unusual && !has_quirk(args.profile, "no --original-max-position-embeddings"),
              "--original-max-position-embeddings", rotary.original_positions);
  args.miss_if(is_unusual && has_quirk(args.profile, "no --original-max-position-embeddings"),
               "{} original positions for YaRN", rotary.original_positions);
  args.miss_if(rotary.beta_fast != usual.beta_fast || rotary.beta_slow != usual.beta_slow,
               "YaRN beta_fast of {:g} and beta_slow of {:g} (Megatron's MLA uses 32 and 1)",
               rotary.beta_fast, rotary.beta_slow);
  args.miss_if(!rotary.rounds_blend_range, "untruncated YaRN range");
}

void add_yarn_args(ModelArgs& args, const Rotary& rotary) {
  args.add("--rotary-scaling-factor", rotary.scaling_factor);
  args.add_if(rotary.original_positions > 0, "--yarn-original-max-position-embeddings",
              rotary.original_positions);
  args.add("--yarn-beta-fast", rotary.beta_fast);
  args.add("--yarn-beta-slow", rotary.beta_slow);
  args.add("--mscale", rotary.mscale);
  args.add("--mscale-all-dim", rotary.mscale_all_dim);
  args.add_if(!rotary.rounds_blend_range, "--no-yarn-correction-range-round-to-int");
}

void add_llama3_args(ModelArgs& args, const Rotary& rotary) {
  constexpr int kFixedPositions = 8192;
  const Rotary fixed;
  args.add("--use-rope-scaling");
  args.add("--rope-scaling-factor", rotary.scaling_factor);
  args.miss_if(
      rotary.scaling_factor != 8 && has_quirk(args.profile, "fixed Llama 3 scaling factor"),
      "rotary scaling factor of {:g} (this release uses 8, whatever the flag says)",
      rotary.scaling_factor);
  args.miss_if(
      rotary.original_positions > 0 && rotary.original_positions != kFixedPositions,
      "original_max_position_embeddings of {} (Megatron's Llama 3 rotary scaling uses 8192)",
      rotary.original_positions);
  args.miss_if(rotary.low_frequency_factor != fixed.low_frequency_factor ||
                   rotary.high_frequency_factor != fixed.high_frequency_factor,
               "low_freq_factor of {:g} and high_freq_factor of {:g} (Megatron uses 1 and 4)",
               rotary.low_frequency_factor, rotary.high_frequency_factor);
}

/// Outside MLA, Megatron's YaRN rotates the halves of a whole head, and is refused beside MTP.
bool has_yarn_flags(const Model& model, const Profile& profile) {
  const Rotary& rotary = model.rotary;
  return rotary.scaling == RopeScaling::yarn && !model.mla && rotary.fraction == 1 &&
         !rotary.interleaved && model.mtp_layers == 0 && !has_quirk(profile, "no --yarn-beta-fast");
}

void add_rotary_args(ModelArgs& args, const Model& model) {
  const Rotary& rotary = model.rotary;
  if (!needs_rotary(args.architecture)) return args.add("--position-embedding-type", "none");
  const bool says_yarn = has_yarn_flags(model, args.profile);
  args.add("--position-embedding-type", says_yarn ? "yarn" : "rope");
  args.add("--rotary-base", std::llround(rotary.base));
  args.miss_if(rotary.base != std::round(rotary.base), "fractional rotary base");
  args.add_if(rotary.fraction != 1, "--rotary-percent", rotary.fraction);
  args.add_if(rotary.interleaved && !model.mla, "--rotary-interleaved");
  if (model.mla) {
    add_latent_rotary_args(args, rotary);
  } else if (says_yarn) {
    add_yarn_args(args, rotary);
  } else if (rotary.scaling == RopeScaling::llama3) {
    add_llama3_args(args, rotary);
  } else if (rotary.scaling == RopeScaling::linear &&
             !has_quirk(args.profile, "ignores linear rotary scaling")) {
    args.add("--rotary-seq-len-interpolation-factor",
             std::max(1LL, std::llround(rotary.scaling_factor)));
    args.miss_if(rotary.scaling_factor != std::round(rotary.scaling_factor),
                 "fractional rotary scaling of {:g}", rotary.scaling_factor);
  } else {
    args.miss_if(rotary.scaling != RopeScaling::none, "{}rotary scaling",
                 rotary.scaling == RopeScaling::yarn ? "YaRN " : "");
  }
}

void add_dropout_args(ModelArgs& args, const Model& model) {
  args.add("--attention-dropout", model.dropout ? model.attention_dropout : 0);
  args.add("--hidden-dropout", model.dropout ? model.hidden_dropout : 0);
  args.miss_if(model.dropout && model.embedding_dropout != model.hidden_dropout,
               "embedding dropout of {:g} (Megatron uses --hidden-dropout there too)",
               model.embedding_dropout);
}

void add_block_args(ModelArgs& args, const Model& model) {
  args.add("--normalization", model.norm == Norm::rms ? "RMSNorm" : "LayerNorm");
  args.add("--norm-epsilon", model.norm_epsilon);
  args.add_if(model.zero_centered_norm, "--apply-layernorm-1p");
  if (model.gated_mlp) {
    args.add(model.activation == Activation::silu ? "--swiglu" : "--quick-geglu");
  }
  args.add_if(model.activation == Activation::squared_relu && !model.gated_mlp, "--squared-relu");
  if (model.activation == Activation::clamped_quick_gelu) {
    args.add("--glu-linear-offset", 1);
    args.add("--activation-func-clamp-value", model.activation_clamp);
  }
  const bool has_flag = model.gated_mlp ? model.activation == Activation::silu ||
                                              model.activation == Activation::clamped_quick_gelu
                                        : model.activation == Activation::gelu ||
                                              model.activation == Activation::squared_relu;
  args.miss_if(!has_flag, "{}{} activation", model.gated_mlp ? "gated " : "",
               name_of(model.activation));
  args.miss_if(model.norms_per_layer != 2, "{} norms a layer", model.norms_per_layer);
  args.add_if(!model.mlp_bias, "--disable-bias-linear");
  args.miss_if(model.output_bias, "bias in the output layer");
  args.add_if(!model.mlp_bias && model.qkv_bias, "--add-qkv-bias");
  args.miss_if(model.attention_output_bias != model.mlp_bias || (model.mlp_bias && !model.qkv_bias),
               "mix of biases");
}

void add_router_args(ModelArgs& args, const Experts& experts) {
  const bool is_softmax = experts.score == RouterScore::softmax;
  const bool is_unknown =
      experts.score == RouterScore::sqrtsoftplus && has_quirk(args.profile, "no sqrtsoftplus");
  args.add_if(!is_softmax, "--moe-router-score-function",
              name_of(is_unknown ? RouterScore::sigmoid : experts.score));
  args.miss_if(is_unknown, "sqrtsoftplus router scores");
  // A softmax over the one chosen expert would always give 1, so Megatron refuses it.
  args.add_if(is_softmax && (!experts.normalize_top_k || experts.top_k == 1),
              "--moe-router-pre-softmax");
  const bool normalizes = experts.top_k > 1 && (!is_softmax || experts.normalize_top_k);
  args.miss_if(normalizes != experts.normalize_top_k, "{}normalised weights for the chosen experts",
               normalizes ? "un" : "");
  args.add_if(experts.balancing_bias && !is_softmax, "--moe-router-enable-expert-bias");
  args.miss_if(experts.balancing_bias && is_softmax, "balancing bias beside a softmax router");
  args.add_if(experts.weighs_input && experts.top_k == 1, "--moe-apply-probs-on-input");
  args.miss_if(experts.weighs_input && experts.top_k > 1, "router scores on the experts' inputs");
  args.add_if(experts.groups > 1, "--moe-router-num-groups", experts.groups);
  args.add_if(experts.groups > 1, "--moe-router-group-topk", experts.group_top_k);
  const int summed = experts.top_k / experts.group_top_k;
  args.miss_if(experts.scores_per_group > 0 && experts.scores_per_group != summed,
               "ranking of expert groups by their best {} (Megatron sums the best {})",
               experts.scores_per_group, summed);
  args.add_if(experts.scaling_factor != 1, "--moe-router-topk-scaling-factor",
              experts.scaling_factor);
  args.add("--moe-router-dtype", "fp32");
  args.add_if(experts.input_jitter > 0, "--moe-input-jitter-eps", experts.input_jitter);
  if (experts.aux_loss_coeff == 0) return;
  args.add("--moe-router-load-balancing-type",
           experts.aux_loss_by_sequence ? "seq_aux_loss" : "aux_loss");
  args.add("--moe-aux-loss-coeff", experts.aux_loss_coeff);
}

void add_expert_args(ModelArgs& args, const Model& model, const Experts& experts) {
  args.add("--num-experts", experts.count);
  args.add("--moe-router-topk", experts.top_k);
  args.add("--moe-ffn-hidden-size", experts.ffn);
  args.add_if(experts.shared_ffn > 0, "--moe-shared-expert-intermediate-size", experts.shared_ffn);
  args.add_if(experts.shared_gate, "--moe-shared-expert-gate");
  args.add_if(experts.latent > 0, "--moe-latent-size", experts.latent);
  args.miss_if(experts.routed_without_bias, "routed experts without biases");
  add_layer_pattern(args, "--moe-layer-freq", model,
                    [](const LayerKind& layer) { return layer.moe; });
  add_router_args(args, experts);
}

ModelArgs describe_model(const Model& whole, const Architecture& architecture,
                         const Profile& profile, const Stages& layout = {}) {
  ModelArgs args{.profile = profile,
                 .architecture = architecture,
                 .stack = stack_of(architecture, profile),
                 .layout = layout};
  const Model model = plain_part(whole, args);
  args.add("--num-layers", model.num_layers());
  args.add("--hidden-size", model.hidden);
  args.add_if(model.ffn > 0, "--ffn-hidden-size", model.ffn);
  add_attention_args(args, model);
  args.add("--vocab-size", model.vocab);
  args.add_if(!model.tied_embeddings, "--untie-embeddings-and-output-weights");
  if (model.learned_positions == 0) add_rotary_args(args, model);
  add_block_args(args, model);
  add_dropout_args(args, model);
  args.add_if(model.init_std != Model().init_std, "--init-method-std", model.init_std);
  if (model.experts) add_expert_args(args, model, *model.experts);
  add_listed_block_args(args, whole);
  append(args.unsaid, model.extras);
  return args;
}

}  // namespace

std::vector<std::string> megatron_model_args(const Model& model, const Profile& profile,
                                             const Stages& layout) {
  return describe_model(model, Architecture(model), profile, layout).words;
}

int yarn_table_positions(const Model& model, const Profile& profile) {
  if (!model.mla && !has_yarn_flags(model, profile)) return 0;
  const bool is_stated =
      model.rotary.scaling == RopeScaling::yarn && model.rotary.original_positions > 0 &&
      !(model.mla && has_quirk(profile, "no --original-max-position-embeddings"));
  return is_stated ? model.rotary.original_positions : kUsualYarnPositions;
}

std::vector<std::string> megatron_model_gaps(const Model& model, const Job& job,
                                             const Profile& profile) {
  std::vector<std::string> gaps;
  const Architecture architecture(model);
  ModelArgs args = describe_model(model, architecture, profile);
  for (const Layer& layer : architecture.kinds()) {
    const auto* attention = layer.find<blocks::Attention>();
    const int chunk = attention != nullptr ? attention->chunk : 0;
    args.miss_if(chunk > 0 && chunk < job.seq_length, "attention within chunks of {} tokens",
                 chunk);
  }
  // Megatron's GELU is the tanh form where it is fused with a bias, and else the exact one.
  const bool fuses_gelu = job.fused_kernels && model.mlp_bias;
  args.miss_if(
      model.activation == Activation::gelu && !model.gated_mlp && !model.exact_gelu && !fuses_gelu,
      "tanh form of GELU, without fused kernels");
  for (const std::string& feature : args.unsaid)
    gaps.push_back(fmt::format("No flag gives this model's {}.", feature));
  return gaps;
}

}  // namespace meshwright
