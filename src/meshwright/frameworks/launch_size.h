#pragma once

#include <optional>
#include <string>

#include "meshwright/frameworks/launch_file.h"

namespace meshwright {

/// Nothing for a text that is no count from 1 to `most`.
std::optional<int> count_up_to(const std::string& text, int most);

/// Gives the launch those of the two that are counts. They need not resolve, since the user may
/// give the cluster's size.
void state_size(const std::string& nodes, const std::string& devices_per_node, Launch& launch);

/// The cluster on which a job will be checked, as far as that is known while it is read.
struct ExpectedSize {
  int devices = 1;
  int devices_per_node = 1;
};
ExpectedSize expected_size(const LaunchHints& hints, const Launch& launch);

}  // namespace meshwright
