#pragma once

#include <string>
#include <string_view>

#include "meshwright/calibrate/measurements.h"

namespace meshwright {

/// Whether the text begins, after any comments, as JSON does.
bool is_run_table(std::string_view text);

/// Adds the runs of a table, one JSON object a line (or one JSON list), to `into`. `device`, unless
/// empty, replaces the one that each row names. docs/accuracy.md lists the fields.
void read_run_table(std::string_view text, const std::string& source, const std::string& device,
                    MeasurementSet& into);

}  // namespace meshwright
