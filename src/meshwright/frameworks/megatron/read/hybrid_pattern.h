#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/flags.h"

// --hybrid-layer-pattern: a letter for each block, `|` between stages and `/` before an MTP layer.

namespace meshwright {

inline constexpr std::string_view kMixerLetters = "MGK*+DWCH";
inline constexpr std::string_view kFeedForwardLetters = "-E";

struct HybridPattern {
  std::vector<std::string> stages;
  std::vector<std::string> mtp_layers;

  std::string letters() const { return join(stages, ""); }
};

/// Nothing if the flags have none. A letter that names no block is an Error.
std::optional<HybridPattern> read_hybrid_pattern(Flags& flags);
/// The layers in the hybrid pattern, if there is one; Megatron takes that over --num-layers.
std::optional<int> hybrid_depth(Flags& flags);

}  // namespace meshwright
