#include "meshwright/commands/layout_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_layout(Session& session) {
  LayoutRequest request;
  session.parse(options_of(request));
  const LayoutResult result = describe_layout(request);
  session.show(result);
  session.warn(result.warnings);
  if (!result.problem) return ExitStatus::yes;
  Terminal terminal = session.error_terminal();
  print_problem(terminal, result);
  session.write_error(terminal);
  return ExitStatus::no;
}

}  // namespace meshwright::cli
