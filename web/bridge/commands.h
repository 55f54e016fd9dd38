#pragma once

#include "meshwright/commands/check_command.h"
#include "meshwright/commands/plan_command.h"
#include "meshwright/commands/simulate_command.h"
#include "meshwright/commands/size_command.h"

namespace meshwright::web {

/// Calls `visit` with a new request and its options, for each command that the page has.
template <class Visit>
void for_each_command(Visit visit) {
  const auto visit_one = [&](auto command) { visit(command, options_of(command)); };
  visit_one(PlanCommand());
  visit_one(SizeCommand());
  visit_one(CheckCommand());
  visit_one(SimulateCommand());
}

}  // namespace meshwright::web
