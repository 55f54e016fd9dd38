#pragma once

#include "meshwright/base/text.h"
#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/plan.h"

namespace meshwright {

struct FlagChange {
  std::string name;             ///< Megatron's, without the dashes.
  std::optional<Words> values;  ///< Absent if the flag goes.

  bool is_of_switch() const;
};

/// The changes after which a launch runs `plan`. `before` is its strategy on the cluster.
std::vector<FlagChange> flag_changes(const Launch& launch, const Setting& setting,
                                     const Strategy& before, const Plan& plan);

}  // namespace meshwright
