#include "meshwright/frameworks/megatron/block_arguments.h"

#include <algorithm>
#include <array>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {
namespace {

/// No config gives one, and without one Megatron leaves the indexer untrained.
constexpr double kIndexerLossCoeff = 0.001;

/// `figure` of each decoder layer.
template <class Figure>
std::vector<int> by_layer(const Architecture& architecture, Figure figure) {
  std::vector<int> figures;
  for (const int kind : architecture.kind_of_layer())
    figures.push_back(figure(architecture.kinds()[kind]));
  return figures;
}

/// Indexed attention is built without its indexer.
const blocks::Attention* attention_of(const Layer& layer) {
  const auto* indexed = layer.find<blocks::IndexedAttention>();
  return indexed != nullptr ? &indexed->dense : layer.find<blocks::Attention>();
}

void add_attention_variations(ModelArgs& args, const Model& model) {
  const blocks::Attention usual(model, {});
  bool some_norm = false;
  bool all_norm = true;
  for (const Layer& layer : args.architecture.kinds()) {
    const blocks::Attention* block = attention_of(layer);
    if (block == nullptr) continue;
    args.miss_if(block->heads != usual.heads || block->kv_heads != usual.kv_heads ||
                     block->head_dim != usual.head_dim || block->gated != usual.gated,
                 "heads that differ from layer to layer");
    args.miss_if(block->value_dim() != block->head_dim, "value heads of size {:g}",
                 block->value_dim());
    args.miss_if(block->sinks != usual.sinks, "layers without attention sinks");
    args.miss_if(block->value_norm, "norm of the values");
    args.miss_if(block->key_is_value, "one projection for keys and values");
    args.miss_if(block->reuses_kv, "keys and values that layers share");
    some_norm = some_norm || block->plain_qk_norm;
    all_norm = all_norm && block->plain_qk_norm;
  }
  args.add_if(model.attention_gate && !model.mla, "--attention-output-gate");
  args.add_if(some_norm, "--qk-l2-norm");
  args.miss_if(some_norm && !all_norm, "layers without a QK norm");

  const std::vector<int> unrotated = by_layer(args.architecture, [](const Layer& layer) {
    return attention_of(layer) != nullptr && !attention_of(layer)->rotary ? 1 : 0;
  });
  if (model.learned_positions > 0 || !needs_rotary(args.architecture) ||
      std::ranges::count(unrotated, 1) == 0)
    return;
  args.add_if(args.stack != Stack::hybrid, "--no-rope-freq", pattern_expression(unrotated));
  args.miss_if(args.stack == Stack::hybrid, "layers without rotary positions");
}

void add_linear_head_args(ModelArgs& args, int key_heads, int value_heads, int key_dim,
                          int value_dim, int conv_width) {
  args.add("--linear-num-key-heads", key_heads);
  args.add("--linear-num-value-heads", value_heads);
  args.add("--linear-key-head-dim", key_dim);
  args.add("--linear-value-head-dim", value_dim);
  args.add("--linear-conv-kernel-dim", conv_width);
}

void add_delta_net_args(ModelArgs& args, const Model& model, const blocks::DeltaNet& block) {
  add_linear_head_args(args, block.key_heads, block.value_heads, block.key_dim, block.value_dim,
                       block.conv_width);
  if (args.stack == Stack::hybrid) return;
  const std::vector<int> linear = by_layer(args.architecture, [](const Layer& layer) {
    return layer.find<blocks::DeltaNet>() != nullptr ? 1 : 0;
  });
  args.add("--experimental-attention-variant",
           has_quirk(args.profile, "no gdn alias") ? "gated_delta_net" : "gdn");
  args.add("--linear-attention-freq", pattern_expression(linear));
  args.miss_if(model.mtp_layers > 0 && model.mtp_layer,
               "softmax attention in MTP (Megatron builds it like the last layer)");
}

void add_mamba_args(ModelArgs& args, const blocks::Mamba& block) {
  constexpr int kFixedConvWidth = 4;
  args.add("--mamba-num-heads", block.heads);
  args.add("--mamba-head-dim", block.head_dim);
  args.add("--mamba-num-groups", block.groups);
  args.add("--mamba-state-dim", block.state);
  args.miss_if(block.conv_width != kFixedConvWidth, "convolution of width {} (Megatron's has 4)",
               block.conv_width);
  args.miss_if(block.bias || !block.conv_bias, "biases in Mamba");
}

void add_hybrid_args(ModelArgs& args, const Model& model) {
  const bool is_early = has_quirk(args.profile, "no --hybrid-layer-pattern");
  args.add(hybrid_pattern_flag(args.profile),
           hybrid_pattern(model, is_early ? Stages() : args.layout));
  args.add_if(is_early, "--is-hybrid-model");
  // Later releases keep this name for their hybrid stack.
  args.add("--spec", "megatron.core.models.mamba.mamba_layer_specs", "mamba_stack_spec");
  if (const auto* mamba = args.architecture.find<blocks::Mamba>()) add_mamba_args(args, *mamba);
  if (const auto* kda = args.architecture.find<blocks::KimiDelta>()) {
    add_linear_head_args(args, kda->heads, kda->heads, kda->head_dim, kda->head_dim,
                         kda->conv_width);
    args.miss_if(kda->low_rank_gates,
                 "low-rank gates in KDA (set kda_two_stage_gates in the layers' config)");
  }
}

void add_indexer_args(ModelArgs& args, const blocks::Indexer& indexer) {
  args.add("--dsa-indexer-n-heads", indexer.heads);
  args.add("--dsa-indexer-head-dim", indexer.head_dim);
  args.add("--dsa-indexer-topk", indexer.top_k);
  args.add("--dsa-indexer-loss-coeff", kIndexerLossCoeff);
  args.add("--dsa-indexer-use-sparse-loss");
}

/// Megatron gives an indexer to the first `offset` layers, and then to one in every `period`.
void add_indexer_sharing(ModelArgs& args, const std::vector<int>& reuses) {
  const auto first = std::ranges::find(reuses, 1);
  if (first == reuses.end()) return;
  const auto offset = first - reuses.begin();
  const auto period = std::find(first, reuses.end(), 0) - first + 1;
  bool can_say = !has_quirk(args.profile, "no DSA kernels");
  for (auto layer = offset; layer < std::ssize(reuses); ++layer)
    can_say = can_say && (reuses[layer] == 1) == ((layer + 1 - offset) % period != 0);
  args.add_if(can_say, "--dsa-indexer-topk-freq", period);
  args.add_if(can_say, "--dsa-indexer-skip-topk-offset", offset);
  args.miss_if(!can_say, "indexers that layers share");
}

void add_sparse_args(ModelArgs& args, const Model& model) {
  args.add("--experimental-attention-variant", "dsa");
  add_indexer_args(args, args.architecture.find<blocks::SparseLatentAttention>()->indexer);
  add_indexer_sharing(args, by_layer(args.architecture, [](const Layer& layer) {
                        const auto* block = layer.find<blocks::SparseLatentAttention>();
                        return block != nullptr && block->reuses_selection ? 1 : 0;
                      }));
  const bool can_interleave = !has_quirk(args.profile, "no DSA kernels");
  args.add_if(model.rotary.interleaved && can_interleave, "--dsa-indexer-rope-interleaved");
  args.miss_if(model.rotary.interleaved && !can_interleave, "interleaved rotation in the indexer");
}

void add_compressed_args(ModelArgs& args) {
  const blocks::CompressedAttention& first = *args.architecture.find<blocks::CompressedAttention>();
  blocks::Indexer indexer;
  int rotary_base = 0;
  for (const Layer& layer : args.architecture.kinds()) {
    const auto* block = layer.find<blocks::CompressedAttention>();
    if (block == nullptr || block->ratio == 0) continue;
    // The pattern's letters stand for two ratios, of which the first has an indexer.
    const int known = block->has_indexer() ? 4 : 128;
    args.miss_if(block->ratio != known, "compression ratio of {} (Megatron's is {})", block->ratio,
                 known);
    if (block->has_indexer()) indexer = block->indexer;
    rotary_base = block->rotary_base;
  }
  args.add("--experimental-attention-variant", "dsv4_hybrid");
  args.add("--csa-window-size", first.window);
  args.add_if(rotary_base > 0, "--csa-compress-rotary-base", rotary_base);
  args.add("--output-projection-groups", first.output_groups);
  args.add("--output-projection-lora-rank", first.output_rank);
  if (indexer.heads > 0) add_indexer_args(args, indexer);
}

/// What came to Megatron with DeepSeek-V4, beside its attention.
void add_stream_and_hash_args(ModelArgs& args, const Model& model) {
  const bool is_known = !has_quirk(args.profile, "no DeepSeek-V4");
  const bool can_hash = is_known && takes_pattern(args.stack);
  const std::vector<int> hashed = by_layer(args.architecture, [](const Layer& layer) {
    const auto* experts = layer.find<blocks::Experts>();
    return experts != nullptr && experts->hashed ? 1 : 0;
  });
  const auto leading = std::ranges::find(hashed, 0) - hashed.begin();
  args.add_if(can_hash && leading > 0, "--moe-num-hash-layers", leading);
  args.miss_if(std::ranges::count(hashed, 1) > (can_hash ? leading : 0),
               "routing by a hash of the token");
  args.add_if(is_known && model.swiglu_clamp > 0, "--activation-func-clamp-value",
              model.swiglu_clamp);
  args.miss_if(!is_known && model.swiglu_clamp > 0, "clamping of SwiGLU at {:g}",
               model.swiglu_clamp);
  if (!model.streams) return;
  const bool is_hyper = model.streams->mixing == StreamMixing::hyper;
  args.miss_if(!is_hyper || !is_known, "{} over {} streams",
               is_hyper ? "hyper-connections" : "gated residual", model.streams->count);
  if (!is_hyper || !is_known) return;
  args.add("--enable-mhc-connections");
  args.add("--mhc-num-residual-streams", model.streams->count);
  args.add("--mhc-sinkhorn-iterations", model.streams->sinkhorn_iterations);
}

/// Any block that this file does not name.
void miss_unknown_blocks(ModelArgs& args, const Model& model) {
  using namespace blocks;
  constexpr auto kKnown = std::to_array<std::string_view>(
      {Attention::kName, blocks::LatentAttention::kName, Mlp::kName, blocks::Experts::kName,
       DeltaNet::kName, KimiDelta::kName, Mamba::kName, ShortConv::kName,
       SparseLatentAttention::kName, IndexedAttention::kName, CompressedAttention::kName,
       MlpBesideExperts::kName, LayerEmbedding::kName, NgramEmbedding::kName});
  for (const LayerKind& layer : model.layers) {
    for (const BlockSpec& block : layer.blocks)
      args.miss_if(std::ranges::count(kKnown, block.name) == 0, "{} blocks", block.name);
  }
}

void miss_other_blocks(ModelArgs& args, const Model& model) {
  const Architecture& all = args.architecture;
  args.miss_if(all.find<blocks::ShortConv>() != nullptr,
               "short convolutions (the flags have attention in their place)");
  args.miss_if(all.find<blocks::KimiDelta>() != nullptr && args.stack != Stack::hybrid,
               "KDA layers (the flags have attention in their place)");
  args.miss_if(
      all.find<blocks::CompressedAttention>() != nullptr && args.stack != Stack::compressed,
      "compressed attention (the flags have a sliding window alone)");
  args.miss_if(
      all.find<blocks::IndexedAttention>() != nullptr ||
          (all.find<blocks::SparseLatentAttention>() != nullptr && args.stack == Stack::plain),
      "indexer (the flags have dense attention)");
  args.miss_if(all.find<blocks::MlpBesideExperts>() != nullptr,
               "norms around the MLP and the experts, and the experts' scales");
  args.miss_if(all.find<blocks::LayerEmbedding>() != nullptr, "per-layer embeddings");
  args.miss_if(all.find<blocks::NgramEmbedding>() != nullptr, "n-gram embeddings");
  for (const Layer& layer : all.kinds()) {
    const auto* latent = layer.find<blocks::LatentAttention>();
    const auto* mlp = layer.find<blocks::Mlp>();
    const auto* experts = layer.find<blocks::Experts>();
    args.miss_if(latent != nullptr && !latent->rotary, "latent attention without rotary positions");
    args.miss_if(latent != nullptr && latent->heads != model.heads,
                 "heads that differ from layer to layer");
    args.miss_if((mlp != nullptr && (mlp->width != model.ffn || mlp->gated != model.gated_mlp)) ||
                     (experts != nullptr && (experts->expert.width != experts->routing.ffn ||
                                             experts->shared.width != experts->routing.shared_ffn)),
                 "MLPs that differ from layer to layer");
    const bool embeds = layer.find<blocks::LayerEmbedding>() != nullptr ||
                        layer.find<blocks::NgramEmbedding>() != nullptr;
    const size_t usual = embeds ? 3 : 2;
    const bool begins_with_mlp = std::holds_alternative<blocks::Mlp>(layer.blocks.front()) ||
                                 std::holds_alternative<blocks::Experts>(layer.blocks.front());
    args.miss_if(args.stack != Stack::hybrid && (layer.blocks.size() != usual || begins_with_mlp),
                 "own lists of blocks");
  }
}

}  // namespace

std::string pattern_expression(const std::vector<int>& pattern) {
  constexpr size_t kLongestPeriod = 8;
  for (size_t period = 2; period <= std::min(kLongestPeriod, pattern.size() / 2); ++period) {
    const auto repeat = pattern.begin() + static_cast<std::ptrdiff_t>(period);
    if (pattern.size() % period == 0 && std::equal(repeat, pattern.end(), pattern.begin())) {
      return fmt::format("([{}]*{})", fmt::join(pattern.begin(), repeat, ","),
                         pattern.size() / period);
    }
  }
  std::vector<std::string> runs;
  for (size_t first = 0, end = 1; first < pattern.size(); first = end++) {
    while (end < pattern.size() && pattern[end] == pattern[first]) ++end;
    runs.push_back(fmt::format("[{}]*{}", pattern[first], end - first));
  }
  return "(" + join(runs, "+") + ")";
}

Model plain_part(const Model& model, const ModelArgs& args) {
  Model plain = model;
  if (takes_pattern(args.stack)) {
    // Megatron counts blocks, and the pattern says which are experts.
    const std::string pattern = hybrid_pattern(model);
    plain.layers.assign(std::min(pattern.size(), pattern.find('/')), {.moe = true});
  }
  if (args.stack == Stack::compressed) {
    const blocks::CompressedAttention& block =
        *args.architecture.find<blocks::CompressedAttention>();
    const int unrotated = block.head_dim - block.rotary_dim;
    plain.mla = {block.query_rank, unrotated, unrotated, block.rotary_dim, block.head_dim};
  }
  return plain;
}

bool needs_rotary(const Architecture& architecture) {
  return std::ranges::any_of(architecture.kinds(), [](const Layer& layer) {
    if (const blocks::Attention* attention = attention_of(layer)) return attention->rotary;
    return layer.find<blocks::LatentAttention>() != nullptr ||
           layer.find<blocks::SparseLatentAttention>() != nullptr ||
           layer.find<blocks::CompressedAttention>() != nullptr;
  });
}

void add_listed_block_args(ModelArgs& args, const Model& model) {
  add_attention_variations(args, model);
  if (takes_pattern(args.stack)) add_hybrid_args(args, model);
  if (const auto* block = args.architecture.find<blocks::DeltaNet>())
    add_delta_net_args(args, model, *block);
  if (args.stack == Stack::sparse) add_sparse_args(args, model);
  if (args.stack == Stack::compressed) add_compressed_args(args);
  add_stream_and_hash_args(args, model);
  miss_other_blocks(args, model);
  miss_unknown_blocks(args, model);
}

void add_block_kernel_args(ArgList& args, const Setting& setting, const Profile& profile) {
  const auto& [model, cluster, job] = setting;
  const Stack stack = stack_of(Architecture(model), profile);
  const bool has_kernels = has_sparse_kernels(cluster.device, profile);
  if ((stack == Stack::sparse && has_kernels) || stack == Stack::compressed)
    args.add("--dsa-kernel-backend", has_kernels && job.flash_attention ? "cudnn" : "none");
  args.add_if(stack == Stack::compressed && model.streams && job.fused_kernels, "--use-fused-mhc");
}

std::vector<std::string> block_notes(const Setting& setting, const Profile& profile) {
  const Architecture architecture(setting.model);
  const Stack stack = stack_of(architecture, profile);
  std::vector<std::string> notes;
  if (takes_pattern(stack)) {
    notes.push_back(fmt::format("Give these flags to {}, not to pretrain_gpt.py.",
                                training_script(stack, profile)));
  }
  if (architecture.find<blocks::Mamba>() != nullptr) {
    notes.emplace_back("Mamba layers need the packages mamba-ssm and causal-conv1d.");
  } else if (stack == Stack::delta_net || architecture.find<blocks::KimiDelta>() != nullptr) {
    notes.emplace_back("Linear attention needs the package flash-linear-attention.");
  }
  if (stack == Stack::sparse || stack == Stack::compressed) {
    notes.push_back(
        fmt::format("The config has no weight for the indexer's loss, so --dsa-indexer-loss-coeff "
                    "{:g} is ours; 0 freezes the indexer.",
                    kIndexerLossCoeff));
    if (has_sparse_kernels(setting.cluster.device, profile) && setting.job.flash_attention)
      notes.emplace_back(
          "--dsa-kernel-backend cudnn needs FlashMLA, and a cuDNN frontend with DSA.");
  }
  return notes;
}

}  // namespace meshwright
