#pragma once

#include "meshwright/commands/fields.h"
#include "meshwright/commands/options.h"
#include "meshwright/commands/terminal.h"
#include "meshwright/tasks/groups.h"

namespace meshwright {

/// The parallel sizes, the order and the scheme.
void add_grid_options(Options& options, RankGrid& grid);

Options options_of(RankGrid& grid);
void list_fields(Fields& fields, const GroupsResult& result);
void print(Terminal& terminal, const GroupsResult& result);

}  // namespace meshwright
