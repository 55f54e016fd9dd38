#include "meshwright/model/validity.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/model/architecture.h"

namespace meshwright {
namespace {

void require_valid_block(const Block& block, const LayerKind& kind, const SizeCheck& check,
                         std::string_view source) {
  std::visit([&](const auto& shape) { shape.require_valid(check); }, block);
  // The search and the rules find experts by this mark.
  const bool has_experts = std::holds_alternative<blocks::Experts>(block) ||
                           std::holds_alternative<blocks::MlpBesideExperts>(block);
  if (has_experts && !kind.moe) {
    throw Error(fmt::format("{} has experts in a layer that is not marked as MoE", source),
                "set that layer's moe");
  }
}

void require_valid_streams(const ResidualStreams& streams, const Model& model,
                           const SizeCheck& check) {
  check.range(streams.count, 1, limits::kDimension / model.hidden,
              "the number of residual streams");
  if (streams.mixing == StreamMixing::gated) {
    check.range(streams.gate_rank, 1, limits::kDimension, "the rank of the residual's gate");
  } else {
    check.range(streams.count, 1, limits::kNesting, "the number of hyper-connected streams");
    check.range(streams.sinkhorn_iterations, 1, limits::kHeads, "the Sinkhorn iterations");
  }
}

}  // namespace

void require_valid(const Model& model, std::string_view source) {
  const SizeCheck check{std::string(source)};
  check.range(model.num_layers(), 1, limits::kLayers, "the number of layers");
  check.range(model.mtp_layers, 0, limits::kMtpLayers, "the number of MTP layers");
  check.range(model.hidden, 1, limits::kDimension, "the hidden size");
  check.range(model.vocab, 1, limits::kDimension, "the vocabulary size");
  check.range(model.learned_positions, 0, limits::kSequenceLength, "the number of positions");
  constexpr int kMostNorms = 4;  // Before and after each of two blocks.
  check.range(model.norms_per_layer, 1, kMostNorms, "the number of norms in a layer");
  check.range(model.ffn, 0, limits::kDimension, "the width of the MLP");
  for (const double figure : {model.rotary.base, model.rotary.scaling_factor}) {
    require_real_in(figure, 0, limits::kScale,
                    fmt::format("{}: a rotary base or scaling factor", source));
  }
  if (model.experts) {
    blocks::Experts(model, {}).require_valid(check);
  } else if (const auto moe_layers = std::ranges::count_if(model.layers, &LayerKind::moe)) {
    throw Error(fmt::format("{} has {} MoE layers but no experts", source, moe_layers),
                "describe the experts, or make every layer dense");
  }
  if (model.streams) require_valid_streams(*model.streams, model, check);
  const Architecture architecture(model);
  if (model.mtp_layer && model.mtp_layers > 0) {
    for (const Block& block : architecture.mtp_layer().blocks)
      require_valid_block(block, *model.mtp_layer, check, source);
  }
  size_t checked = 0;
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    // Kinds are numbered as they first appear.
    if (architecture.kind_of_layer()[layer] != static_cast<int>(checked)) continue;
    for (const Block& block : architecture.kinds()[checked++].blocks)
      require_valid_block(block, model.layers[layer], check, source);
  }
  check.range(count_parameters(model), 1, limits::kParameters, "the number of parameters");
}

}  // namespace meshwright
