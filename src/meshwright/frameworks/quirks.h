#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/json.h"
#include "meshwright/parallel/profile.h"

// The ways in which releases of a framework differ, by their names in presets/frameworks.

namespace meshwright {

/// Those that the code asks about. A profile may also have `no --FLAG` for any flag of Megatron,
/// which `check` then refuses.
inline constexpr auto kQuirks = std::to_array<std::string_view>({
    // Of any framework.
    "only by name",  // It is never the default version.
    // Flags that a release of Megatron lacks, and for which its writer has another way.
    "no --cuda-graph-modules",
    "no --dataloader-inter-document-masking",
    "no --fp4-param-gather",
    "no --hybrid-layer-pattern",
    "no --megatron-fsdp-main-grads-dtype",
    "no --moe-flex-dispatcher-num-sms",
    "no --no-moe-grouped-gemm",
    "no --original-max-position-embeddings",
    "no --padded-vocab-size",
    "no --yarn-beta-fast",
    // Features that it lacks.
    "no CP for linear attention",
    "no DSA",  // Its parser takes the flags, but it cannot build the layers.
    "no DSA kernels",
    "no DeepSeek-V4",
    "no KDA",
    "no full recompute of hybrids",
    "no sharded Muon beside expert biases",
    "no sqrtsoftplus",
    // Its other spellings.
    "allgather by default",
    "asks to reuse the gradient buffer",
    "dist_muon",
    "no gdn alias",
    "pretrain_mamba.py",
    // Where it behaves otherwise.
    "fixed Llama 3 scaling factor",
    "ignores linear rotary scaling",
    "norm before a direct query",
    "refuses TE cross entropy",
    "swaps through Meshwright",
    "unstable TE cross entropy",
    // Of MindSpeed.
    "--lora-r",
    "CP with MTP",
    "Ulysses repeats key-value heads",
    // Of torchtitan.
    "model specs",
    "no float8",
});

/// One of kQuirks. Any other name does not compile.
struct Quirk {
  consteval Quirk(const char* listed)  // NOLINT(google-explicit-constructor)
      : name(kQuirks.at(std::ranges::find(kQuirks, listed) - kQuirks.begin())) {}

  std::string_view name;
};

inline bool has_quirk(const Profile& profile, Quirk quirk) {
  return std::ranges::count(profile.quirks, quirk.name) > 0;
}

/// Those `inherited` from a profile's base, with its own `quirks` and less its `without_quirks`. A
/// name that would do nothing is an Error.
std::vector<std::string> read_quirks(const JsonField& profile, std::vector<std::string> inherited);

/// `name` has no dashes in front.
inline bool lacks_flag(const Profile& profile, const std::string& name) {
  return std::ranges::count(profile.quirks, "no --" + name) > 0;
}

}  // namespace meshwright
