#pragma once

#include <string_view>
#include <vector>

#include "meshwright/shell/variables.h"

namespace meshwright::shell {

struct Trace {
  std::vector<Words> commands;  ///< The words of each that would or might run.
  Words here_documents;         ///< The text of each, as the shell that is fed it would see it.
};

/// Follows a bash script. Nothing is executed, and no other file is opened. It follows variables,
/// arrays, arithmetic, `if`, `case`, functions, `eval` and `sh -c`. The body of a loop is read for
/// one round, and what a second round would change is unknown.
Trace trace_script(std::string_view script, Variables& variables);

}  // namespace meshwright::shell
