#include "meshwright/commands/order_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_order(Session& session) {
  OrderCommand command;
  session.parse(options_of(command));
  session.show_progress("Searching");
  const OrderResult result = run(command);
  session.show(result);
  session.warn(result.warnings);
  return ExitStatus::yes;
}

}  // namespace meshwright::cli
