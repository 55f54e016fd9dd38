#pragma once

#include <string>
#include <vector>

#include "meshwright/report/wording.h"
#include "meshwright/tasks/simulate.h"

// What simulate says alike on a terminal and in a report.

namespace meshwright {

/// The phase, the tokens and the sizes, as one sentence.
std::string describe_inference_pass(const SimulateResult& result, const Inference& inference);
/// What the slowed devices and links cost, or "" if there are none.
std::string describe_slowdown(const SimulateResult& result);
/// Where the job first fits, and where more devices stop helping.
std::string describe_sweep(const std::vector<CpSweepRow>& sweep);
/// How long the busiest rank communicates.
std::string describe_traffic(const StepReport& report);
/// What transfers lose by sharing links.
std::string describe_contention(const StepReport& report);

// The first row of each table is its header.
std::vector<TableRow> sweep_table(const SimulateResult& result);
std::vector<TableRow> traffic_table(const StepReport& report);
std::vector<TableRow> busiest_links_table(const SimulateResult& result);

}  // namespace meshwright
