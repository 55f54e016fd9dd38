#include "meshwright/commands/calibrate_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_calibrate(Session& session) {
  CalibrateCommand command;
  session.parse(options_of(command));
  session.show(run(command));
  return ExitStatus::yes;
}

}  // namespace meshwright::cli
