#pragma once

#include "meshwright/commands/fields.h"
#include "meshwright/commands/options.h"
#include "meshwright/commands/plan_fields.h"
#include "meshwright/commands/terminal.h"
#include "meshwright/tasks/size.h"

namespace meshwright {

struct SizeCommand {
  SizeRequest request;
  std::string report;  ///< Where to write an HTML page, if anywhere.
};

Options options_of(SizeCommand& command);
/// Also writes the report, if one was asked for.
SizeResult run(const SizeCommand& command);

void list_fields(Fields& fields, const SizeResult& result);
void print(Terminal& terminal, const SizeResult& result);

}  // namespace meshwright
