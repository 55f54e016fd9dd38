#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "meshwright/calibrate/measurements.h"

namespace meshwright {

bool is_nccl_tests_output(std::string_view text);

/// Adds the out-of-place times of one or more runs of nccl-tests or rccl-tests. The collective is
/// `collective` if given; else the one that the text or `source` names, or that its figures imply.
void read_nccl_tests(std::string_view text, const std::string& source,
                     std::optional<Collective> collective, MeasurementSet& into);

}  // namespace meshwright
