#pragma once

#include <string_view>
#include <vector>

#include "session.h"

namespace meshwright::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  ExitStatus (*run)(Session&);
};

/// In the order of the overview.
std::vector<Command> all_commands();

}  // namespace meshwright::cli
