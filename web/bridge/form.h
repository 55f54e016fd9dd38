#pragma once

#include "meshwright/base/json.h"
#include "meshwright/commands/options.h"

namespace meshwright::web {

/// The one file that a field may ask a command to write.
inline constexpr const char* kTraceFile = "trace.json";

/// False for threads, which a page lacks, and for outputs, which it offers as downloads.
bool has_field(const Option& option);

/// Each command with the fields of its form, made from its table of options.
Json describe_forms();

}  // namespace meshwright::web
