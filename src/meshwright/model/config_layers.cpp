#include "meshwright/model/config_layers.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/model/architecture.h"

namespace meshwright {
namespace {

/// transformers still reads the names that it once wrote.
std::string_view present_name(std::string_view type) {
  if (same_name(type, "mamba")) return kLinearAttention;
  if (same_name(type, "attention")) return kFullAttention;
  const bool is_indexed =
      same_name(type, "deepseek_sparse_attention") || same_name(type, "qwen_sparse_attention");
  return is_indexed ? kIndexedAttention : type;
}

std::vector<bool> sliding_layers(const TextConfig& config, int layers) {
  if (const auto types = config.find({"layer_types"})) {
    return read_layers_of_type(*types, layers, {kSlidingAttention, kFullAttention});
  }
  const int boundary = config.count({"max_window_layers"}, 0, limits::kDimension, 0);
  std::vector<bool> sliding(layers);
  for (int layer = 0; layer < layers; ++layer) {
    switch (config.family().windows) {
      case Family::Windows::none: break;
      case Family::Windows::all: sliding[layer] = true; break;
      case Family::Windows::upper_layers: sliding[layer] = layer >= boundary; break;
      case Family::Windows::lower_even_layers:
        sliding[layer] = layer < boundary && layer % 2 == 0;
        break;
      case Family::Windows::periodic:
        sliding[layer] =
            (layer + 1) % config.required_count({"sliding_window_pattern"}, limits::kLayers) != 0;
        break;
    }
  }
  return sliding;
}

int window_length(const TextConfig& config) {
  if (config.family().windows == Family::Windows::none) return 0;
  if (!config.flag({"use_sliding_window"}, true)) return 0;
  return config.count({"sliding_window"}, 0, limits::kSequenceLength, 0);
}

}  // namespace

int read_depth(const TextConfig& config) {
  return config.required_count({"num_hidden_layers", "n_layer"}, limits::kLayers);
}

std::vector<JsonField> items_by_layer(const JsonField& list, int layers) {
  std::vector<JsonField> items = list.items();
  if (std::ssize(items) < layers) {
    throw Error(
        fmt::format("{} lists {} layers, but the model has {}", list.where(), items.size(), layers),
        "give one entry for each layer, or remove the list");
  }
  items.erase(items.begin() + layers, items.end());
  return items;
}

LayerTypes read_layer_types(const JsonField& list, int layers, const LayerTypes& known) {
  LayerTypes types;
  for (const JsonField& item : items_by_layer(list, layers)) {
    const std::string type(trim(item.text()));
    const auto found = std::ranges::find_if(
        known, [&](std::string_view name) { return same_name(present_name(type), name); });
    if (found == known.end()) {
      throw Error(fmt::format("{} is {}, a kind of layer that is not modelled", item.where(),
                              excerpt(type)),
                  fmt::format("the supported kinds are {}", fmt::join(known, " and ")));
    }
    types.push_back(*found);
  }
  return types;
}

std::vector<bool> read_layers_of_type(const JsonField& list, int layers, const LayerTypes& known) {
  std::vector<bool> is_first_type;
  for (const std::string_view type : read_layer_types(list, layers, known))
    is_first_type.push_back(type == known.front());
  return is_first_type;
}

std::vector<bool> all_but_last_of_every(int period, int layers) {
  std::vector<bool> chosen(layers);
  for (int layer = 0; layer < layers; ++layer) chosen[layer] = (layer + 1) % period != 0;
  return chosen;
}

std::vector<bool> read_layer_switches(const JsonField& list, int layers) {
  std::vector<bool> switches;
  for (const JsonField& item : items_by_layer(list, layers))
    switches.push_back(item.count(0, 1) == 1);
  return switches;
}

std::vector<bool> read_layer_numbers(const JsonField& list, int layers, int first) {
  std::vector<bool> listed(layers);
  for (const JsonField& item : list.items()) {
    const int layer = item.count(first, limits::kLayers) - first;
    if (layer < layers) listed[layer] = true;
  }
  return listed;
}

std::vector<bool> read_rotary_layers(const TextConfig& config, int layers) {
  // Despite its name, the list has 1 for a layer that rotates.
  const std::optional<JsonField> list = config.find({"no_rope_layers"});
  if (list && !list->items().empty()) return read_layer_switches(*list, layers);
  return all_but_last_of_every(config.required_count({"no_rope_layer_interval"}, limits::kLayers),
                               layers);
}

LayerKind layer_around(BlockSpec mixer, bool moe, int window) {
  LayerKind layer{.moe = moe, .window = window};
  layer.blocks = {std::move(mixer), feed_forward_of(layer)};
  return layer;
}

std::vector<bool> expert_layers(const TextConfig& config, int layers) {
  std::vector<bool> moe(layers);
  if (!config.family().experts) return moe;
  if (const auto types = config.find({"mlp_layer_types"})) {
    return read_layers_of_type(*types, layers, {"sparse", "dense"});
  }
  // DeepSeek counts its period from layer 0, and Qwen from layer 1.
  const int first = config.count({"first_k_dense_replace"}, 0, limits::kLayers, 0);
  const int deepseek_period = config.count({"moe_layer_freq"}, 1, limits::kLayers, 1);
  const int qwen_period = config.count({"decoder_sparse_step"}, 1, limits::kLayers, 1);
  for (int layer = first; layer < layers; ++layer) {
    moe[layer] = layer % deepseek_period == 0 && (layer + 1) % qwen_period == 0;
  }
  if (const auto list = config.find({"mlp_only_layers"})) {
    const std::vector<bool> dense = read_layer_numbers(*list, layers);
    for (int layer = 0; layer < layers; ++layer) moe[layer] = moe[layer] && !dense[layer];
  }
  return moe;
}

std::vector<LayerKind> read_layer_kinds(const TextConfig& config) {
  const int layers = read_depth(config);
  const std::vector<bool> sliding = sliding_layers(config, layers);
  const std::vector<bool> moe = expert_layers(config, layers);
  const int window = window_length(config);
  std::vector<LayerKind> kinds(layers);
  for (int layer = 0; layer < layers; ++layer) {
    kinds[layer] = {.moe = moe[layer], .window = sliding[layer] ? window : 0};
  }
  return kinds;
}

}  // namespace meshwright
