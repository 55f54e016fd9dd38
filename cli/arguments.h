#pragma once

#include <vector>

#include "meshwright/commands/options.h"

namespace meshwright::cli {

/// Sorts the words after the command's name into its options.
std::vector<GivenOption> parse_arguments(const Options& options, const Words& words);

}  // namespace meshwright::cli
