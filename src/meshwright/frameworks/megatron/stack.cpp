#include "meshwright/frameworks/megatron/stack.h"

#include <algorithm>

#include "meshwright/frameworks/quirks.h"

namespace meshwright {
namespace {

char letter_of(const Block& block) {
  if (const auto* compressed = std::get_if<blocks::CompressedAttention>(&block)) {
    if (compressed->ratio == 0) return 'W';
    return compressed->has_indexer() ? 'C' : 'H';
  }
  if (std::holds_alternative<blocks::Mamba>(block)) return 'M';
  if (std::holds_alternative<blocks::DeltaNet>(block)) return 'G';
  if (std::holds_alternative<blocks::KimiDelta>(block)) return 'K';
  if (std::holds_alternative<blocks::LatentAttention>(block)) return '+';
  if (std::holds_alternative<blocks::Mlp>(block)) return '-';
  if (std::holds_alternative<blocks::Experts>(block)) return 'E';
  return '*';
}

std::string letters_of(const Layer& layer) {
  std::string letters;
  for (const Block& block : layer.blocks) letters += letter_of(block);
  return letters;
}

}  // namespace

Stack stack_of(const Architecture& architecture, const Profile& profile) {
  if (architecture.find<blocks::Mamba>() != nullptr) return Stack::hybrid;
  if (architecture.find<blocks::KimiDelta>() != nullptr)
    return has_quirk(profile, "no KDA") ? Stack::plain : Stack::hybrid;
  if (std::ranges::any_of(architecture.kinds(),
                          [](const Layer& layer) { return layer.blocks.size() == 1; }))
    return Stack::hybrid;
  if (architecture.find<blocks::DeltaNet>() != nullptr) return Stack::delta_net;
  if (architecture.find<blocks::SparseLatentAttention>() != nullptr)
    return has_quirk(profile, "no DSA") ? Stack::plain : Stack::sparse;
  if (architecture.find<blocks::CompressedAttention>() != nullptr &&
      !has_quirk(profile, "no DeepSeek-V4"))
    return Stack::compressed;
  return Stack::plain;
}

bool has_sparse_kernels(const Device& device, const Profile& profile) {
  constexpr double kFirstWithKernels = 9;
  return cuda_capability(device) >= kFirstWithKernels && !has_quirk(profile, "no DSA kernels");
}

const char* training_script(Stack stack, const Profile& profile) {
  if (!takes_pattern(stack)) return "pretrain_gpt.py";
  return has_quirk(profile, "pretrain_mamba.py") ? "pretrain_mamba.py" : "pretrain_hybrid.py";
}

const char* hybrid_pattern_flag(const Profile& profile) {
  return has_quirk(profile, "no --hybrid-layer-pattern") ? "--hybrid-override-pattern"
                                                         : "--hybrid-layer-pattern";
}

std::string hybrid_pattern(const Model& model, const Stages& layout) {
  const Architecture architecture(model);
  std::string pattern;
  auto kind = architecture.kind_of_layer().begin();
  const Stages whole = {{.decoders = model.num_layers()}};
  for (const Stage& stage : layout.empty() ? whole : layout) {
    for (int held = 0; held < stage.decoders; ++held)
      pattern += letters_of(architecture.kinds()[*kind++]);
    pattern += '|';
  }
  pattern.pop_back();
  for (int depth = 0; depth < model.mtp_layers; ++depth)
    pattern += '/' + letters_of(architecture.mtp_layer());
  return pattern;
}

int blocks_per_layer(const Model& model) {
  return model.layers.front().blocks.size() == 1 ? 1 : 2;
}

}  // namespace meshwright
