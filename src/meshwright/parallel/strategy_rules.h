#pragma once

#include <string>
#include <vector>

#include "meshwright/base/text.h"
#include "meshwright/parallel/rule_tally.h"

// The rules on a strategy that hold under any framework, by subject. Rules applies them.

namespace meshwright {

/// The schedule, VPP and the number of micro-batches.
void check_schedule(RuleTally& tally);

/// What the model has to recompute, and what the framework can.
void check_recompute(RuleTally& tally);
void check_recompute_is_offered(RuleTally& tally);

/// CUDA graphs, delayed weight gradients and hierarchical CP.
void check_fast_paths(RuleTally& tally);
void check_cp_is_offered(RuleTally& tally);

void check_sharding(RuleTally& tally);

/// "a, b, c", for a message.
template <class Enum>
std::string listed_names(const std::vector<Enum>& values) {
  Words names;
  for (const Enum value : values) names.emplace_back(name_of(value));
  return join(names, ", ");
}

}  // namespace meshwright
