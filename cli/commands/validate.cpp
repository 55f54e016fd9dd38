#include "meshwright/commands/validate_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_validate(Session& session) {
  ValidateCommand command;
  session.parse(options_of(command));
  session.show(run(command));
  return ExitStatus::yes;
}

}  // namespace meshwright::cli
