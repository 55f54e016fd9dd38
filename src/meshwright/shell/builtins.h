#pragma once

#include <optional>
#include <string_view>

#include "meshwright/shell/variables.h"

namespace meshwright::shell {

/// The status of a command that only tests or changes variables; nothing for any other.
std::optional<Truth> run_builtin(const Words& words, Variables& variables);

/// If `expression` starts like `X += 1` or `X++`, X becomes unknown.
void forget_assigned(std::string_view expression, Variables& variables);

}  // namespace meshwright::shell
