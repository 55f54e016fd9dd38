#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace meshwright {

/// `--Num_Layers` as `num-layers`, also with the `:` or `,` that follows it in YAML or a list.
std::string dashed_name(std::string_view spelling);

/// Our own options that Megatron has under longer names.
inline constexpr auto kShortOptions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"tp", "tensor-model-parallel-size"},
    {"cp", "context-parallel-size"},
    {"pp", "pipeline-model-parallel-size"},
    {"ep", "expert-model-parallel-size"},
    {"etp", "expert-tensor-parallel-size"},
    {"recompute", "recompute-granularity"},
    {"micro-batch-group-size", "microbatch-group-size-per-virtual-pipeline-stage"},
    {"vpp", "num-virtual-stages-per-pipeline-rank"},
});
/// Megatron's name for one of those, and the dashed_name() of any other.
std::string flag_of_option(std::string_view option);

struct FlagName {
  std::string name;
  bool is_negated = false;  ///< The flag is on where the spelling is false.
};

/// The flag of current Megatron that a spelling stands for.
FlagName megatron_flag_name(std::string_view spelling);
/// The way back.
std::vector<FlagName> other_flag_names(std::string_view name);

}  // namespace meshwright
