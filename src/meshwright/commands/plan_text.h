#pragma once

#include <string>
#include <vector>

#include "meshwright/commands/terminal.h"
#include "meshwright/report/plan_summary.h"

// The parts of their text that plan, simulate and check share.

namespace meshwright {

/// One row a plan, each under its label, and then the days and cost of those that have them.
void print_plans(Terminal& terminal, const Setting& setting, const std::vector<Plan>& plans,
                 const std::vector<std::string>& labels);
/// What belongs beside a verdict: too little room for skewed routing, and the model's gaps.
void print_cautions(Terminal& terminal, const Setting& setting, const Plan& plan);
void print_why_and_fix(Terminal& terminal, const Problem& problem);
void print_time(Terminal& terminal, const Prediction& prediction, bool trains = true);
void print_memory(Terminal& terminal, const Setting& setting, const Plan& plan);
/// The environment and the flags, ready to paste.
void print_launch(Terminal& terminal, const Setting& setting, const Plan& plan);

}  // namespace meshwright
