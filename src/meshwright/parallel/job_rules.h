#pragma once

#include <vector>

#include "meshwright/parallel/rules.h"

// The rules on a job that hold however it is split, by what its framework's profile can do.

namespace meshwright {

/// Throws an Error for a number of LoRA, packing or offload that is out of range, or an option that
/// lacks the one it qualifies.
void require_valid_tuning(const Model& model, const Job& job);

/// Those of fine-tuning and offload, then those of number formats and dispatchers.
std::vector<Problem> common_job_problems(const Rules& rules);

}  // namespace meshwright
