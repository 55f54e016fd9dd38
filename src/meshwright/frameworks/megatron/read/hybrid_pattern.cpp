#include "meshwright/frameworks/megatron/read/hybrid_pattern.h"

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"

namespace meshwright {

std::optional<HybridPattern> read_hybrid_pattern(Flags& flags) {
  std::optional<std::string> text = flags.text("hybrid-layer-pattern");
  if (!text) text = flags.text("hybrid-override-pattern");
  if (!text) return std::nullopt;
  std::erase_if(*text, [](char letter) {
    return std::string_view(" \"'\\").find(letter) != std::string_view::npos;
  });
  const std::string known = fmt::format("{}{}|/", kMixerLetters, kFeedForwardLetters);
  if (text->find_first_not_of(known) != std::string::npos)
    throw Error(
        fmt::format("the hybrid pattern {} has a letter that names no layer", excerpt(*text)),
        "use only " + known);
  require_count_in(std::ssize(*text), 1, 2 * limits::kLayers, "the length of the hybrid pattern");
  const std::vector<std::string_view> parts = split(*text, '/');
  HybridPattern pattern{.mtp_layers = {parts.begin() + 1, parts.end()}};
  std::erase(pattern.mtp_layers, "");
  for (const std::string_view stage : split(parts[0], '|')) pattern.stages.emplace_back(stage);
  require_count_in(std::ssize(pattern.letters()), 1, limits::kLayers,
                   "the layers of the hybrid pattern");
  return pattern;
}

std::optional<int> hybrid_depth(Flags& flags) {
  const std::optional<HybridPattern> pattern = read_hybrid_pattern(flags);
  return pattern ? std::optional(static_cast<int>(pattern->letters().size())) : std::nullopt;
}

}  // namespace meshwright
