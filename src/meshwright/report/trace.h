#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "meshwright/engine/run.h"

namespace meshwright {

/// The tracks in the Trace Event format, which Perfetto and chrome://tracing open: a process for
/// each chip, and a thread for each of its streams.
std::string trace_json(const std::vector<engine::Track>& tracks, std::string_view title);

}  // namespace meshwright
