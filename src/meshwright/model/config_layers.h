#pragma once

#include <string_view>
#include <vector>

#include "meshwright/model/model.h"
#include "meshwright/model/text_config.h"

namespace meshwright {

/// Which layers have experts, and which a sliding window.
std::vector<LayerKind> read_layer_kinds(const TextConfig& config);

// For a family that reads its own layers.

using LayerTypes = std::vector<std::string_view>;
inline constexpr std::string_view kFullAttention = "full_attention";
inline constexpr std::string_view kSlidingAttention = "sliding_attention";
inline constexpr std::string_view kLinearAttention = "linear_attention";
inline constexpr std::string_view kIndexedAttention = "indexed_attention";

int read_depth(const TextConfig& config);
/// Entries past the last layer are passed over, since people cut a model's depth without cutting
/// its lists.
std::vector<JsonField> items_by_layer(const JsonField& list, int layers);
/// A list that calls each layer one of `known`.
LayerTypes read_layer_types(const JsonField& list, int layers, const LayerTypes& known);
/// Which layers such a list gives the first of the `known` types.
std::vector<bool> read_layers_of_type(const JsonField& list, int layers, const LayerTypes& known);
std::vector<bool> all_but_last_of_every(int period, int layers);
/// A list with a 0 or a 1 for each layer.
std::vector<bool> read_layer_switches(const JsonField& list, int layers);
/// A list of the numbers of some layers, which counts from `first`.
std::vector<bool> read_layer_numbers(const JsonField& list, int layers, int first = 0);
/// By no_rope_layers, or else no_rope_layer_interval.
std::vector<bool> read_rotary_layers(const TextConfig& config, int layers);
std::vector<bool> expert_layers(const TextConfig& config, int layers);

/// `mixer`, then the model's MLP or its experts.
LayerKind layer_around(BlockSpec mixer, bool moe, int window = 0);

}  // namespace meshwright
