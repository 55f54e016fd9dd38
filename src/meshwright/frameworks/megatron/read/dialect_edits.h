#pragma once

#include "meshwright/frameworks/launch_advice.h"

// limits_of() and edits_for(), for the trainers on top of Megatron.

namespace meshwright {

TrainerLimits megatron_trainer_limits(const Launch& launch, const Strategy& strategy);
std::optional<LaunchEdits> megatron_edits(const Launch& launch, const Setting& setting,
                                          const Strategy& before, const Plan& plan);
/// The exports that the plan needs, unless the launch has them or has done without them so far.
Words changed_variables(const Launch& launch, const Setting& setting, const Strategy& before,
                        const Plan& plan);

}  // namespace meshwright
