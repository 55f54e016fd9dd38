#pragma once

#include <vector>

#include "meshwright/parallel/rule_tally.h"

// Megatron's own rules, which MindSpeed inherits.

namespace meshwright {

std::vector<Problem> megatron_job_problems(const Model& model, const Job& job,
                                           const Profile& profile);
void check_megatron_sizes(RuleTally& tally);
void check_megatron_strategy(RuleTally& tally);

}  // namespace meshwright
