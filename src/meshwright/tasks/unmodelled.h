#pragma once

#include <string>
#include <vector>

#include "meshwright/tasks/check.h"

// What `check` says of the parts of a launch that it does not model.

namespace meshwright {

/// `--a, --b and --c`, cut short if there are many.
std::string list_names(const std::vector<Unmodelled>& unmodelled);
/// A sentence for each reason, with all the names that have it.
std::vector<std::string> describe_unmodelled(const std::vector<Unmodelled>& unmodelled);

/// Gives a question to each of the result's `unmodelled` that has none of its own.
void add_questions(CheckResult& result);
/// What the job does as it was read, whatever its slips and whatever is not modelled.
std::string outcome_as_modelled(const CheckResult& result);

}  // namespace meshwright
