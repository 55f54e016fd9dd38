#pragma once

#include "meshwright/commands/options.h"
#include "meshwright/commands/terminal.h"

namespace meshwright::cli {

/// What the program does, and its commands.
void print_overview(Terminal& terminal);
/// One command's options, ending in its example.
void print_help(Terminal& terminal, const Options& options);

}  // namespace meshwright::cli
