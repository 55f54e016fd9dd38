#include "meshwright/frameworks/torchtitan/flavors.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include <fmt/format.h>

#include "meshwright/frameworks/quirks.h"

namespace meshwright::torchtitan {
namespace {

/// Parameters and heads tell the flavors of a package apart from any other model of its family.
struct Flavor {
  std::string_view package;
  std::string_view name;
  int64_t parameters;
  int layers;
  int heads;
  int top_k;
  double rope_base;
  double rope_factor;  ///< 1 without scaling.
  int most_positions;
  RouterScore score = RouterScore::softmax;
};

// As in torchtitan 0.4 and, but for qwen3_5, in 0.3.
constexpr auto kFlavors = std::to_array<Flavor>({
    {"llama3", "1B", 1'235'814'400, 16, 32, 0, 5e5, 32, 131072},
    {"llama3", "3B", 3'212'749'824, 28, 24, 0, 5e5, 32, 131072},
    {"llama3", "8B", 8'030'261'248, 32, 32, 0, 5e5, 8, 131072},
    {"llama3", "70B", 70'553'706'496, 80, 64, 0, 5e5, 8, 131072},
    {"llama3", "405B", 405'853'388'800, 126, 128, 0, 5e5, 8, 131072},
    {"qwen3", "0.6B", 596'049'920, 28, 16, 0, 1e6, 1, 40960},
    {"qwen3", "1.7B", 1'720'574'976, 28, 16, 0, 1e6, 1, 40960},
    {"qwen3", "4B", 4'022'468'096, 36, 32, 0, 1e6, 1, 40960},
    {"qwen3", "8B", 8'190'735'360, 36, 32, 0, 1e6, 1, 40960},
    {"qwen3", "14B", 14'768'307'200, 40, 40, 0, 1e6, 1, 40960},
    {"qwen3", "32B", 32'762'123'264, 64, 64, 0, 1e6, 1, 40960},
    {"qwen3", "30B-A3B", 30'532'122'624, 48, 32, 8, 1e6, 1, 40960},
    {"qwen3", "235B-A22B", 235'093'634'560, 94, 64, 8, 5e6, 1, 40960},
    {"qwen3_5", "27B", 26'895'998'464, 64, 24, 0, 1e7, 1, 262144},
    {"qwen3_5", "35B-A3B", 34'660'610'688, 40, 16, 8, 1e7, 1, 262144},
    {"qwen3_5", "397B-A17B", 396'346'350'336, 60, 32, 10, 1e7, 1, 262144},
    {"deepseek_v3", "16B", 15'706'484'224, 27, 16, 6, 1e4, 40, 16384, RouterScore::sigmoid},
    {"deepseek_v3", "236B", 235'741'434'880, 60, 128, 6, 1e4, 40, 16384},
    {"deepseek_v3", "671B", 671'026'404'352, 61, 128, 8, 1e4, 40, 16384, RouterScore::sigmoid},
    {"gpt_oss", "20b", 20'914'757'184, 24, 64, 4, 1.5e5, 32, 131072},
    {"gpt_oss", "120b", 116'829'156'672, 36, 64, 4, 1.5e5, 32, 131072},
});

const Flavor* find_flavor(const Model& model, const Job& job) {
  // The biases of auxiliary-loss-free balancing may or may not be counted.
  constexpr int64_t kBiasesALayer = 1024;
  const int64_t parameters = count_parameters(model);
  const auto found = std::ranges::find_if(kFlavors, [&](const Flavor& flavor) {
    const int64_t slack = model.experts ? kBiasesALayer * flavor.layers : 0;
    return flavor.package == package_of(model) && flavor.layers == model.num_layers() &&
           flavor.heads == model.heads && std::abs(flavor.parameters - parameters) <= slack &&
           flavor.top_k == (model.experts ? model.experts->top_k : 0) &&
           job.seq_length <= flavor.most_positions;
  });
  return found == kFlavors.end() ? nullptr : &*found;
}

double rope_factor(const Rotary& rotary) {
  return rotary.scaling == RopeScaling::none ? 1 : rotary.scaling_factor;
}

Words flavor_gaps(const Model& model, const Flavor& flavor) {
  Words gaps;
  if (flavor.rope_base != model.rotary.base || flavor.rope_factor != rope_factor(model.rotary)) {
    gaps.push_back(fmt::format(
        "torchtitan's {} has a rotary base of {:.0f} scaled by {:g}, not {:.0f} scaled by {:g}.",
        flavor.name, flavor.rope_base, flavor.rope_factor, model.rotary.base,
        rope_factor(model.rotary)));
  }
  if (model.experts && model.experts->score != flavor.score) {
    gaps.push_back(fmt::format("torchtitan's {} scores experts by {}, not by {}.", flavor.name,
                               name_of(flavor.score), name_of(model.experts->score)));
  }
  return gaps;
}

/// Whether the layer builders of llama3 or qwen3 can make its layers.
bool can_resize(const Model& model) {
  const std::string_view package = package_of(model);
  const auto is_plain = [&](const LayerKind& layer) {
    return layer.blocks.empty() && layer.moe == model.experts.has_value();
  };
  const bool has_biases = model.qkv_bias || model.attention_output_bias || model.mlp_bias;
  return (package == "qwen3" ||
          (package == "llama3" && model.heads * model.head_dim == model.hidden)) &&
         !has_biases && model.mtp_layers == 0 && std::ranges::all_of(model.layers, is_plain);
}

/// What those builders fix.
Words builder_gaps(const Model& model, const Job& job, bool is_resized) {
  const bool is_llama = package_of(model) == "llama3";
  Words gaps;
  if (const double epsilon = is_llama ? 1e-5 : 1e-6; model.norm_epsilon != epsilon) {
    gaps.push_back(fmt::format("torchtitan's norms have an epsilon of {:g}, not {:g}.", epsilon,
                               model.norm_epsilon));
  }
  const auto is_windowed = [&](const LayerKind& layer) {
    return layer.window > 0 && layer.window < job.seq_length;
  };
  if (std::ranges::any_of(model.layers, is_windowed))
    gaps.emplace_back(
        "torchtitan's layers have no sliding window, so they are slower than predicted.");
  if (model.activation != Activation::silu)
    gaps.push_back(fmt::format("torchtitan's MLPs use silu, not {}.", name_of(model.activation)));
  if (model.dropout) gaps.emplace_back("torchtitan's layers have no dropout.");
  for (const std::string& extra : model.extras)
    gaps.push_back(fmt::format("The recipe leaves out {}.", extra));
  const RopeScaling scaling = model.rotary.scaling;
  if (is_resized && scaling != RopeScaling::none && !(is_llama && scaling == RopeScaling::llama3))
    gaps.push_back(fmt::format("The recipe leaves out the {} rotary scaling.", name_of(scaling)));
  if (model.experts && !model.experts->normalize_top_k)
    gaps.emplace_back("torchtitan scales the weights of a token's experts to sum to 1.");
  return gaps;
}

std::string rope_config(const Model& model, const Job& job, PythonImports& imports) {
  const Rotary& rotary = model.rotary;
  const bool is_llama = package_of(model) == "llama3";
  Words items = {fmt::format("dim={}", model.head_dim),
                 fmt::format("max_context_length={}", job.seq_length),
                 fmt::format("theta={:.1f}", rotary.base)};
  if (is_llama && rotary.scaling == RopeScaling::llama3) {
    append(items, {"scaling=\"llama\"", fmt::format("scaling_factor={}", rotary.scaling_factor),
                   fmt::format("low_freq_factor={}", rotary.low_frequency_factor),
                   fmt::format("high_freq_factor={}", rotary.high_frequency_factor),
                   fmt::format("original_max_position_embeddings={}", rotary.original_positions)});
  }
  const std::string kind =
      imports.use("torchtitan.models.common", is_llama ? "ComplexRoPE" : "CosSinRoPE");
  return python_call(kind + ".Config", items);
}

}  // namespace

std::string_view package_of(const Model& model) {
  const std::string& family = model.family;
  if (family == "llama" || family == "mistral") return "llama3";
  if (family == "qwen3" || family == "qwen3_moe") return "qwen3";
  if (family == "qwen3_5_text" || family == "qwen3_5_moe_text") return "qwen3_5";
  if (family == "deepseek_v2" || family == "deepseek_v3") return "deepseek_v3";
  return family == "gpt_oss" ? "gpt_oss" : "";
}

std::optional<ModelSource> find_model_source(const Model& model, const Job& job,
                                             const Profile& profile) {
  if (package_of(model) == "qwen3_5" && has_quirk(profile, kModelSpecs)) return std::nullopt;
  const Flavor* flavor = find_flavor(model, job);
  ModelSource source = {.package = std::string(package_of(model))};
  if (flavor != nullptr) {
    source.flavor = flavor->name;
    source.gaps = flavor_gaps(model, *flavor);
  }
  if ((flavor == nullptr || !source.gaps.empty()) && can_resize(model) &&
      !has_quirk(profile, kModelSpecs)) {
    const char* small_and_tied = source.package == "llama3" ? "1B" : "0.6B";
    source = {source.package, model.tied_embeddings ? small_and_tied : "8B", /*is_resized=*/true};
  } else if (flavor == nullptr) {
    return std::nullopt;
  }
  if (source.package == "llama3" || source.package == "qwen3")
    append(source.gaps, builder_gaps(model, job, source.is_resized));
  return source;
}

std::string resize_statements(const Model& model, const Job& job, std::string_view attention,
                              PythonImports& imports) {
  const std::string package(package_of(model));
  imports.use("torchtitan.models." + package, "flavors");
  Words sizes = {fmt::format("n_layers={}", model.num_layers()), "dim=model.dim",
                 fmt::format("n_heads={}", model.heads),
                 fmt::format("n_kv_heads={}", model.kv_heads)};
  if (package == "qwen3") sizes.push_back(fmt::format("head_dim={}", model.head_dim));
  if (model.experts) {
    append(sizes, {fmt::format("moe_hidden_dim={}", model.experts->ffn),
                   fmt::format("num_experts={}", model.experts->count),
                   fmt::format("top_k={}", model.experts->top_k),
                   "enable_ep=parallelism.expert_parallel_degree > 1"});
  } else {
    sizes.push_back(fmt::format("hidden_dim={}", model.ffn));
  }
  append(sizes,
         {"rope=" + rope_config(model, job, imports), "attn_backend=" + python_string(attention),
          "enable_sp=parallelism.enable_sequence_parallel"});
  Words lines = {
      "# No flavor is this model, so that one is given its sizes.",
      fmt::format("model.max_context_length = {}", job.seq_length),
      "model.dim = model.tok_embeddings.embedding_dim = model.lm_head.in_features = " +
          std::to_string(model.hidden),
      "model.norm.normalized_shape = model.dim",
      "model.vocab_size = model.tok_embeddings.num_embeddings = model.lm_head.out_features = " +
          std::to_string(model.vocab)};
  if (package == "llama3")
    lines.emplace_back("model.lm_head.param_init = flavors._output_linear_init(model.dim)");
  lines.push_back(python_call(fmt::format("model.layers = flavors._build_{}{}_layers", package,
                                          model.experts ? "_moe" : ""),
                              sizes));
  return join(lines, "\n");
}

}  // namespace meshwright::torchtitan
