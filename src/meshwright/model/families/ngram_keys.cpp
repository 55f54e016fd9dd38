#include "meshwright/model/families/ngram_keys.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "meshwright/base/limits.h"
#include "meshwright/base/units.h"
#include "meshwright/model/architecture.h"
#include "meshwright/model/config_layers.h"

namespace meshwright {
namespace {

int64_t next_prime(int64_t after) {
  int64_t number = std::max<int64_t>(after + 1, 2);
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0) continue;
    ++number;
    divisor = 1;
  }
  return number;
}

}  // namespace

void add_ngram_embeddings(const TextConfig& config, std::vector<LayerKind>& layers) {
  constexpr int kMostRows = std::numeric_limits<int>::max();
  constexpr int kLongestNgram = 8;
  const std::optional<JsonField> list = config.find({"ple_layer_ids"});
  if (!list) return;
  const SizeCheck check(config.where());
  check.range(std::ssize(list->items()), 0, limits::kNesting, "the length of ple_layer_ids");
  const std::vector<bool> listed = read_layer_numbers(*list, static_cast<int>(layers.size()), 1);
  const int length = config.count({"ngram_size"}, 2, kLongestNgram, 3);
  const int heads = (length - 1) * config.count({"heads_per_ngram"}, 1, limits::kNesting, 8);
  const int width = config.required_count({"ple_embed_dim", "hidden_size"}, limits::kDimension);
  const int conv_width = config.count({"ple_conv_kernel_size"}, 1, limits::kHeads, 4);
  const int64_t multiple =
      config.count({"make_ngram_vocab_size_divisible_by"}, 1, limits::kDimension, 128);
  // Each head of each layer has as many rows as the next prime.
  int64_t prime = config.count({"ngram_vocab_size_base"}, 1, kMostRows, 20'000'000) - 1;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    if (!listed[layer]) continue;
    int64_t rows = 0;
    for (int head = 0; head < heads; ++head) {
      prime = next_prime(prime);
      rows += prime;
    }
    rows = round_up(rows, multiple);
    check.range(rows, 1, kMostRows, "the number of a layer's n-gram embeddings");
    // It runs before the mixer, which costs the same as after the experts.
    layers[layer].blocks.push_back({blocks::NgramEmbedding::kName,
                                    {{"width", width},
                                     {"heads", heads},
                                     {"rows", static_cast<int>(rows)},
                                     {"conv_width", conv_width},
                                     {"dilation", length}}});
  }
}

}  // namespace meshwright
