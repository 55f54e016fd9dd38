#include "meshwright/commands/plan_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_plan(Session& session) {
  PlanCommand command;
  session.parse(options_of(command));
  session.show_progress("Searching");
  const PlanResult result = run(command);
  session.show(result);
  session.warn(result.warnings);
  return result.problem ? ExitStatus::no : ExitStatus::yes;
}

}  // namespace meshwright::cli
