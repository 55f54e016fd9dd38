#pragma once

#include <map>
#include <string>

#include "meshwright/parallel/strategy.h"

namespace meshwright {

/// The parts of a job that a user would change one by one, in the order that they are described.
enum class JobPart {
  nodes,
  swap,
  tp,
  cp,
  pp,
  vpp,
  experts,
  micro_batch,
  layout,
  recompute,
  rank_order,
  switches
};

/// Each part that differs, with its new value in words, such as "TP 4"; no words where those of
/// another part imply it.
using Changes = std::map<JobPart, std::string>;

/// What follows from another change counts as part of it: a new PP's layout, for one.
Changes changes_between(const Strategy& before, const Strategy& after);
/// `TP 4, recompute all layers`.
std::string describe_changes(const Changes& changes);

/// `none`, `all layers`, `3 layers a stage` or the modules.
std::string describe_recompute(const Strategy& strategy);

}  // namespace meshwright
