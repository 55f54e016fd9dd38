#pragma once

#include <optional>
#include <string>
#include <vector>

#include "meshwright/report/wording.h"
#include "meshwright/tasks/size.h"

// What is said of cluster sizes, on a terminal and in a report alike.

namespace meshwright {

/// The chosen size and its run, or else the span of days. The result must have no problem.
std::string describe_sizes(const SizeResult& result);
/// Says so if the chosen size meets the deadline only on average, and which size leaves room.
std::optional<std::string> describe_deadline_risk(const SizeResult& result);
/// A header, then a row for each option, with a star before the chosen one. There must be options.
std::vector<TableRow> size_table(const SizeResult& result);
/// What goes below that table: how to get the flags, and the cost if there is none.
std::string size_table_remark(const SizeResult& result);

/// Every option has one.
Training training_on(const SizedPlan& option);
bool is_chosen(const SizeResult& result, const SizedPlan& option);

}  // namespace meshwright
