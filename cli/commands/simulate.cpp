#include <string>
#include <utility>

#include "meshwright/commands/simulate_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_simulate(Session& session) {
  SimulateCommand command;
  session.parse(options_of(command));
  session.show_progress("Simulating");
  command.options.progress = [&session, shown = -1](double done) mutable {
    const int percent = static_cast<int>(100 * done);
    if (std::exchange(shown, percent) == percent) return;
    session.show_progress("Simulating every chip and link: " + std::to_string(percent) + "%");
  };
  const SimulateResult result = run(command);
  session.show(result);
  session.warn(result.warnings);
  return result.problem ? ExitStatus::no : ExitStatus::yes;
}

}  // namespace meshwright::cli
