#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/plan.h"
#include "meshwright/parallel/setting.h"

// A launch as lines of a shell script.

namespace meshwright {

inline constexpr const char* kLaunchScript = "launch.sh";

/// The plan's environment as shell lines, without a device mask that would change nothing.
std::vector<std::string> needed_exports(const Setting& setting, const Plan& plan);
/// The flags, shell-quoted, on lines that end in a backslash.
std::vector<std::string> shell_lines(const std::vector<std::string>& words);

/// A shell word for `times` the ranks of the host that runs it. The last host may have fewer.
std::string local_ranks_word(const Cluster& cluster, int times = 1);
std::string torchrun_command(const Cluster& cluster);

/// Adds kLaunchScript to the plan's files: its environment, then `command` with the plan's
/// arguments and the script's own. In `command`, $here is the folder of the files.
void add_launch_script(const Setting& setting, std::string_view command, Plan& plan);

}  // namespace meshwright
