#pragma once

#include <string>

#include "meshwright/engine/run.h"

namespace meshwright::engine {

/// Throws an Error unless every id, chip and device that they name exists and is used rightly.
void require_runnable(const Simulation& simulation, const Cluster& cluster,
                      const RunOptions& options);

/// For messages: `operation 3 (all-gather)`.
std::string describe_operation(const Simulation& simulation, int operation);

}  // namespace meshwright::engine
