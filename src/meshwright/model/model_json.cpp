#include "meshwright/model/model_json.h"

#include <limits>
#include <type_traits>

#include "meshwright/base/limits.h"
#include "meshwright/model/check.h"

namespace meshwright {
namespace {

// Each struct lists its fields once, for reading and for writing. The keys are a file format.

/// Marks a field that the files of earlier releases lack.
constexpr bool kOptional = true;

void each_field(LatentAttention& mla, auto&& visit) {
  visit("q_lora_rank", mla.q_lora_rank);
  visit("kv_lora_rank", mla.kv_lora_rank);
  visit("qk_nope_head_dim", mla.qk_nope_head_dim);
  visit("qk_rope_head_dim", mla.qk_rope_head_dim);
  visit("v_head_dim", mla.v_head_dim);
  visit("norm_epsilon", mla.norm_epsilon, kOptional);
}

void each_field(Experts& experts, auto&& visit) {
  visit("count", experts.count);
  visit("top_k", experts.top_k);
  visit("ffn", experts.ffn);
  visit("shared_ffn", experts.shared_ffn);
  visit("shared_gate", experts.shared_gate);
  visit("router_bias", experts.router_bias);
  visit("balancing_bias", experts.balancing_bias);
  visit("groups", experts.groups);
  visit("group_top_k", experts.group_top_k);
  visit("score", experts.score);
  visit("normalize_top_k", experts.normalize_top_k);
  visit("scaling_factor", experts.scaling_factor);
  visit("aux_loss_coeff", experts.aux_loss_coeff, kOptional);
  visit("aux_loss_by_sequence", experts.aux_loss_by_sequence, kOptional);
  visit("input_jitter", experts.input_jitter, kOptional);
  visit("scores_per_group", experts.scores_per_group, kOptional);
}

void each_field(Rotary& rotary, auto&& visit) {
  visit("base", rotary.base);
  visit("fraction", rotary.fraction);
  visit("scaling", rotary.scaling);
  visit("scaling_factor", rotary.scaling_factor);
  visit("original_positions", rotary.original_positions);
  visit("mscale", rotary.mscale);
  visit("mscale_all_dim", rotary.mscale_all_dim);
  visit("beta_fast", rotary.beta_fast, kOptional);
  visit("beta_slow", rotary.beta_slow, kOptional);
  visit("rounds_blend_range", rotary.rounds_blend_range, kOptional);
  visit("low_frequency_factor", rotary.low_frequency_factor, kOptional);
  visit("high_frequency_factor", rotary.high_frequency_factor, kOptional);
  visit("interleaved", rotary.interleaved, kOptional);
}

void each_field(Model& model, auto&& visit) {
  visit("name", model.name);
  visit("family", model.family);
  visit("multimodal", model.multimodal);
  visit("mtp_layers", model.mtp_layers);
  visit("hidden", model.hidden);
  visit("heads", model.heads);
  visit("kv_heads", model.kv_heads);
  visit("head_dim", model.head_dim);
  visit("ffn", model.ffn);
  visit("vocab", model.vocab);
  visit("learned_positions", model.learned_positions);
  visit("max_positions", model.max_positions);
  visit("activation", model.activation);
  visit("gated_mlp", model.gated_mlp);
  visit("tied_embeddings", model.tied_embeddings);
  visit("qkv_bias", model.qkv_bias);
  visit("attention_output_bias", model.attention_output_bias);
  visit("mlp_bias", model.mlp_bias);
  visit("attention_sinks", model.attention_sinks);
  visit("dropout", model.dropout);
  visit("norm", model.norm);
  visit("norm_epsilon", model.norm_epsilon);
  visit("zero_centered_norm", model.zero_centered_norm);
  visit("norms_per_layer", model.norms_per_layer);
  visit("qk_norm", model.qk_norm);
  visit("attention_dropout", model.attention_dropout, kOptional);
  visit("hidden_dropout", model.hidden_dropout, kOptional);
  visit("embedding_dropout", model.embedding_dropout, kOptional);
  visit("exact_gelu", model.exact_gelu, kOptional);
  visit("activation_clamp", model.activation_clamp, kOptional);
  visit("extras", model.extras, kOptional);
}

template <class Struct>
Json write_fields(Struct source) {
  Json saved;
  each_field(source, [&]<class Value>(std::string_view key, const Value& value, bool = false) {
    if constexpr (NamedEnum<Value>) {
      saved.set(key, name_of(value));
    } else {
      saved.set(key, value);
    }
  });
  return saved;
}

template <class Struct>
Struct read_fields(const JsonField& saved) {
  Struct result;
  each_field(result,
             [&]<class Value>(std::string_view key, Value& value, bool is_optional = false) {
               if (is_optional && !saved.has(key)) return;
               const JsonField field = saved[key];
               if constexpr (NamedEnum<Value>) {
                 value = parse_name<Value>(field.text(), field.where());
               } else if constexpr (std::is_same_v<Value, bool>) {
                 value = field.boolean();
               } else if constexpr (std::is_same_v<Value, int>) {
                 value = field.count(0, std::numeric_limits<int>::max());
               } else if constexpr (std::is_same_v<Value, double>) {
                 // YaRN's gain is below 1 where its mscale is negative.
                 value = field.real(key == "mscale" ? -limits::kScale : 0, limits::kScale);
               } else if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
                 for (const JsonField& item : field.items()) value.push_back(item.text());
               } else {
                 value = field.text();
               }
             });
  return result;
}

/// Neighbouring layers of one kind are written once, with their count.
Json write_layer_runs(const std::vector<LayerKind>& layers) {
  Json::Array runs;
  for (size_t first = 0, end = 0; first < layers.size(); first = end) {
    while (end < layers.size() && layers[end] == layers[first]) ++end;
    runs.emplace_back(Json::Object{
        {"count", end - first}, {"moe", layers[first].moe}, {"window", layers[first].window}});
  }
  return runs;
}

std::vector<LayerKind> read_layer_runs(const JsonField& runs) {
  std::vector<LayerKind> layers;
  for (const JsonField& run : runs.items()) {
    const LayerKind kind = {.moe = run["moe"].boolean(),
                            .window = run["window"].count(0, limits::kSequenceLength)};
    const int room = limits::kLayers - static_cast<int>(layers.size());
    layers.insert(layers.end(), run["count"].count(0, room), kind);
  }
  return layers;
}

}  // namespace

Json model_to_json(const Model& model) {
  Json saved = write_fields(model);
  saved.set("layers", write_layer_runs(model.layers));
  saved.set("rotary", write_fields(model.rotary));
  if (model.mla) saved.set("mla", write_fields(*model.mla));
  if (model.experts) saved.set("experts", write_fields(*model.experts));
  return saved;
}

Model read_model(const JsonField& saved) {
  auto model = read_fields<Model>(saved);
  model.layers = read_layer_runs(saved["layers"]);
  model.rotary = read_fields<Rotary>(saved["rotary"]);
  if (const auto mla = saved.find("mla")) model.mla = read_fields<LatentAttention>(*mla);
  if (const auto experts = saved.find("experts")) model.experts = read_fields<Experts>(*experts);
  require_valid(model, saved.where());
  return model;
}

}  // namespace meshwright
