#pragma once

#include <optional>
#include <string>

#include "meshwright/frameworks/planning.h"

// What a plan would gain by options that the search leaves to the user.

namespace meshwright {

/// What the plan would gain by DeepEP or HybridEP, which are installed apart and so not assumed.
std::optional<std::string> suggest_dispatcher(const Setting& setting, const Plan& plan);

/// What it would gain by one CUDA graph of the whole step, which has risks and so is not searched.
std::optional<std::string> suggest_whole_step_graph(const Setting& setting,
                                                    const StrategyChoices& choices,
                                                    const Plan& plan);

}  // namespace meshwright
