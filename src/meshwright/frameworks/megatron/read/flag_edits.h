#pragma once

#include "meshwright/base/text.h"
#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/plan.h"

namespace meshwright {

/// What to change in a script.
struct FlagEdits {
  Words set;   ///< Each flag with its values, shell-quoted.
  Words drop;  ///< Each without values.
};

/// The edits after which a launch runs `plan`. `before` is its strategy on the cluster.
FlagEdits edits_for(const Launch& launch, const Setting& setting, const Strategy& before,
                    const Plan& plan);

}  // namespace meshwright
