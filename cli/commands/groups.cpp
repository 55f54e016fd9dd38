#include "meshwright/commands/groups_command.h"
#include "session.h"

namespace meshwright::cli {

ExitStatus run_groups(Session& session) {
  RankGrid grid;
  session.parse(options_of(grid));
  session.show(list_groups(grid));
  return ExitStatus::yes;
}

}  // namespace meshwright::cli
