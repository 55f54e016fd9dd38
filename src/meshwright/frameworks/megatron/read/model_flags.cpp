#include "meshwright/frameworks/megatron/read/model_flags.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/block_flags.h"
#include "meshwright/frameworks/megatron/read/expert_flags.h"
#include "meshwright/frameworks/megatron/read/hybrid_pattern.h"
#include "meshwright/frameworks/megatron/read/layer_pattern.h"
#include "meshwright/frameworks/megatron/read/vocabulary.h"

namespace meshwright {
namespace {

/// What Megatron builds where no flag says otherwise.
Model megatron_default_model() {
  return {.name = "the script's model",
          .learned_positions = 1,
          .activation = Activation::gelu,
          .gated_mlp = false,
          .tied_embeddings = true,
          .attention_output_bias = true,
          .mlp_bias = true,
          .dropout = true,
          .norm = Norm::layer};
}
constexpr LatentAttention kDefaultLatentAttention = {
    .kv_lora_rank = 32, .qk_nope_head_dim = 128, .qk_rope_head_dim = 64, .v_head_dim = 128};

/// Each flag that is given overwrites its part of the model.
class ModelReader {
 public:
  ModelReader(Flags& flags, Launch& launch)
      : flags_(flags), launch_(launch), model_(launch.model) {}

  void read() {
    sizes();
    if (model_.layers.empty() || model_.hidden == 0 || model_.heads == 0) return;
    activation();
    attention();
    latent_attention();
    biases_and_norms();
    dropout();
    positions();
    windows();
    read_expert_flags(flags_, launch_);
    drop_placeholder_layers();
  }

 private:
  void sizes() {
    if (!flags_.is_active("num-layers")) {
      if (const auto layers = flags_.word("encoder-num-layers"))
        flags_.restate("num-layers", *layers);
    }
    const int stated = flags_.count("num-layers", 1, limits::kLayers).value_or(model_.num_layers());
    const int layers = hybrid_depth(flags_).value_or(stated);
    model_.layers.resize(layers,
                         model_.layers.empty() ? LayerKind() : LayerKind(model_.layers.back()));
    if (flags_.is_active("num-layers") && flags_.is_on("use-checkpoint-args")) {
      launch_.assumptions.emplace_back(
          "Under --use-checkpoint-args, the checkpoint is taken to hold the model of the flags.");
    }
    flags_.overwrite("hidden-size", model_.hidden);
    flags_.overwrite("num-attention-heads", model_.heads);
    flags_.overwrite("ffn-hidden-size", model_.ffn);
    vocabulary();
    if (layers == 0) flags_.note_missing("num-layers");
    if (model_.hidden == 0) flags_.note_missing("hidden-size");
    if (model_.heads == 0) flags_.note_missing("num-attention-heads");
    if (model_.vocab == 0) flags_.note_missing("vocab-size");
    if (const std::optional<bool> untied = flags_.setting("untie-embeddings-and-output-weights")) {
      model_.tied_embeddings = !*untied;
    }
  }

  void vocabulary() {
    const auto stated = [&](const char* name) {
      // Forks write -1 for a size that is not set.
      return std::max(flags_.count(name, -1, limits::kDimension).value_or(0), 0);
    };
    const int padded = std::max(stated("padded-vocab-size"), stated("pad-vocab-size-to"));
    const int plain = stated("vocab-size");
    const auto factor = [&](const char* name, int usual) {
      return std::clamp<int64_t>(to_count(flags_.peek(name)).value_or(usual), 1, limits::kDevices);
    };
    const int64_t padding =
        factor("make-vocab-size-divisible-by", Job().make_vocab_size_divisible_by) *
        factor("tensor-model-parallel-size", 1);
    if (plain > 0 || padded > 0)
      model_.vocab = plain > 0 && padded <= plain + padding ? plain : padded;
    if (model_.vocab == 0 && !model_.layers.empty() && model_.hidden > 0 && model_.heads > 0)
      model_.vocab = guess_vocabulary(flags_, launch_);
  }

  void activation() {
    const bool swiglu = flags_.is_on("swiglu");
    // MindSpeed-LLM's --gelu-tanh is gated too.
    const bool geglu =
        flags_.is_on("quick-geglu") || flags_.is_on("geglu") || flags_.is_on("gelu-tanh");
    if (swiglu || geglu) {
      model_.gated_mlp = true;
      model_.activation = swiglu ? Activation::silu : Activation::gelu;
    } else if (flags_.is_on("squared-relu")) {
      model_.gated_mlp = false;
      model_.activation = Activation::squared_relu;
    } else if (flags_.is_on("xielu")) {
      model_.gated_mlp = false;
      model_.activation = Activation::xielu;
    }
    if (const auto clamp = geglu ? flags_.real("activation-func-clamp-value") : std::nullopt) {
      model_.activation = Activation::clamped_quick_gelu;
      model_.activation_clamp = *clamp;
    }
    if (model_.ffn == 0 && !model_.experts) {
      // SwiGLU's two inputs get two thirds of the usual width, rounded down to a multiple of 64.
      model_.ffn = swiglu ? 8 * model_.hidden / 3 / 64 * 64 : 4 * model_.hidden;
    }
  }

  void attention() {
    const std::optional<bool> grouped = flags_.setting("group-query-attention");
    if (grouped.value_or(model_.kv_heads > 0 && model_.kv_heads < model_.heads)) {
      flags_.overwrite("num-query-groups", model_.kv_heads);
      model_.kv_heads = std::max(model_.kv_heads, 1);
    } else {
      model_.kv_heads = model_.heads;
    }
    if (model_.heads % model_.kv_heads != 0) {
      launch_.problems.push_back(
          {fmt::format("--num-query-groups {} does not divide --num-attention-heads {}",
                       model_.kv_heads, model_.heads),
           "correct one of the two"});
      model_.kv_heads = model_.heads;
    }
    flags_.overwrite("kv-channels", model_.head_dim);
    if (model_.head_dim == 0 && !model_.mla) {
      model_.head_dim = std::max(model_.hidden / model_.heads, 1);
      if (model_.hidden % model_.heads != 0) {
        launch_.problems.push_back(
            {fmt::format("--num-attention-heads {} does not divide --hidden-size {}", model_.heads,
                         model_.hidden),
             "give the size of a head with --kv-channels"});
      }
    }
    if (const auto softmax = flags_.word("softmax-type"))
      model_.attention_sinks = *softmax == "learnable";
  }

  void latent_attention() {
    const bool qk_norm = flags_.setting("qk-layernorm").value_or(model_.qk_norm != QkNorm::none);
    if (!flags_.setting("multi-latent-attention").value_or(model_.mla.has_value())) {
      model_.mla.reset();
      model_.qk_norm = qk_norm ? std::max(model_.qk_norm, QkNorm::per_head) : QkNorm::none;
      return;
    }
    LatentAttention mla = model_.mla.value_or(kDefaultLatentAttention);
    flags_.overwrite("q-lora-rank", mla.q_lora_rank, 0);
    flags_.overwrite("kv-lora-rank", mla.kv_lora_rank);
    flags_.overwrite("qk-head-dim", mla.qk_nope_head_dim, 0);
    flags_.overwrite("qk-pos-emb-head-dim", mla.qk_rope_head_dim);
    flags_.overwrite("v-head-dim", mla.v_head_dim);

    model_.mla = mla;
  }

  void biases_and_norms() {
    if (const std::optional<bool> disabled = flags_.setting("disable-bias-linear")) {
      model_.mlp_bias = model_.attention_output_bias = !*disabled;
    }
    flags_.overwrite("add-qkv-bias", model_.qkv_bias);
    model_.qkv_bias = model_.qkv_bias || model_.attention_output_bias;
    if (const auto norm = flags_.word("normalization")) {
      model_.norm = find_name(*norm, {"RMSNorm", "LayerNorm"}, "--normalization") == 0
                        ? Norm::rms
                        : Norm::layer;
    }
    flags_.overwrite("norm-epsilon", model_.norm_epsilon);
    flags_.overwrite("apply-layernorm-1p", model_.zero_centered_norm);
  }

  void dropout() {
    const double attention =
        flags_.real("attention-dropout").value_or(model_.dropout ? model_.attention_dropout : 0);
    const double hidden =
        flags_.real("hidden-dropout").value_or(model_.dropout ? model_.hidden_dropout : 0);
    model_.dropout = std::max(attention, hidden) > 0;
    if (!model_.dropout) return;
    model_.attention_dropout = attention;
    model_.hidden_dropout = model_.embedding_dropout = hidden;
  }

  void positions() {
    const std::optional<int> most =
        flags_.count("max-position-embeddings", 1, limits::kSequenceLength);
    model_.max_positions = most.value_or(model_.max_positions);
    const std::optional<std::string> type = flags_.word("position-embedding-type");
    const bool is_rotary = flags_.is_on("use-rotary-position-embeddings") || model_.mla ||
                           flags_.peek("position-embedding-type") == "none";
    if (is_rotary || (type ? *type != "learned_absolute" : model_.learned_positions == 0)) {
      model_.learned_positions = 0;
      return rotary(model_.rotary);
    }
    const int sequence = flags_.count("seq-length", 1, limits::kSequenceLength).value_or(1);
    model_.learned_positions = most.value_or(std::max(model_.learned_positions, sequence));
  }

  void rotary(Rotary& rotary) {
    flags_.overwrite("rotary-base", rotary.base);
    flags_.overwrite("rotary-percent", rotary.fraction);
    flags_.overwrite("rotary-interleaved", rotary.interleaved);
    require_real_in(rotary.base, 1, limits::kScale, "--rotary-base");
    require_real_in(rotary.fraction, 0, 1, "--rotary-percent");
    if (model_.mla || flags_.peek("position-embedding-type") == "yarn") {
      yarn(rotary);
    } else if (flags_.is_on("use-rope-scaling")) {
      constexpr double kDefaultLlama3Factor = 8;
      rotary.scaling = RopeScaling::llama3;
      rotary.scaling_factor = flags_.real("rope-scaling-factor").value_or(kDefaultLlama3Factor);
    } else if (const auto factor =
                   flags_.count("rotary-seq-len-interpolation-factor", 1, limits::kDimension)) {
      rotary.scaling = RopeScaling::linear;
      rotary.scaling_factor = *factor;
    }
  }

  void yarn(Rotary& rotary) {
    flags_.overwrite("rotary-scaling-factor", rotary.scaling_factor);
    flags_.overwrite("mscale", rotary.mscale);
    flags_.overwrite("mscale-all-dim", rotary.mscale_all_dim);
    if (rotary.scaling_factor != 1 || !model_.mla) rotary.scaling = RopeScaling::yarn;
    const char* positions =
        model_.mla ? "original-max-position-embeddings" : "yarn-original-max-position-embeddings";
    rotary.original_positions =
        flags_.count(positions, 1, limits::kSequenceLength).value_or(rotary.original_positions);
    if (model_.mla) return;
    flags_.overwrite("yarn-beta-fast", rotary.beta_fast);
    flags_.overwrite("yarn-beta-slow", rotary.beta_slow);
    if (const auto unrounded = flags_.setting("no-yarn-correction-range-round-to-int"))
      rotary.rounds_blend_range = !*unrounded;
  }

  void windows() {
    const Words window = flags_.list("window-size");
    if (window.empty()) return;
    const int64_t before = parse_count(window[0], "--window-size");
    require_count_in(before, -1, limits::kSequenceLength, "--window-size");
    std::vector<int> slides =
        read_layer_marks(flags_, "window-attn-skip-freq", launch_,
                         [](int layer, int n) { return (layer + 1) % n != 0; });
    slides.resize(model_.layers.size(), 1);
    for (size_t layer = 0; layer < slides.size(); ++layer) {
      model_.layers[layer].window = slides[layer] != 0 ? static_cast<int>(before) + 1 : 0;
    }
  }

  /// MindSpeed pads a model with layers that do nothing, so that its depth divides.
  void drop_placeholder_layers() {
    std::vector<int>& ids = launch_.placeholder_layers;
    for (const std::string& word : flags_.list("noop-layers")) {
      const int64_t id = parse_count(word, "--noop-layers");
      require_count_in(id, 0, model_.num_layers() - 1, "--noop-layers");
      if (std::ranges::count(ids, id) == 0) ids.push_back(static_cast<int>(id));
    }
    std::ranges::sort(ids);
    for (auto id = ids.rbegin(); id != ids.rend(); ++id)
      model_.layers.erase(model_.layers.begin() + *id);
  }

  Flags& flags_;
  Launch& launch_;
  Model& model_;
};

}  // namespace

void read_model_flags(Flags& flags, const std::optional<Model>& base, Launch& launch) {
  launch.model = base.value_or(megatron_default_model());
  ModelReader(flags, launch).read();
  // MTP is a choice of the training run, so the model's own count holds only where the flags say
  // nothing of the architecture and the layout does not rule it out.
  const std::string layout = flags.peek("pipeline-model-parallel-layout");
  const bool is_open =
      base && !flags.is_active("num-layers") &&
      (layout.empty() || layout == "none" || layout.find('m') != std::string::npos);
  const std::optional<int> stated = flags.count("mtp-num-layers", 0, limits::kMtpLayers);
  launch.model.mtp_layers = stated.value_or(is_open ? base->mtp_layers : 0);
  const Model& model = launch.model;
  if (!model.layers.empty() && model.hidden > 0 && model.heads > 0) read_block_flags(flags, launch);
  if (!stated && model.mtp_layers > 0 && !hybrid_depth(flags)) {
    launch.assumptions.emplace_back(
        "The model's MTP layers are trained (--set mtp-num-layers=0 if they are not).");
  }
}

}  // namespace meshwright
