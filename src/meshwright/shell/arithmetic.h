#pragma once

#include <string>
#include <string_view>

#include "meshwright/shell/variables.h"

namespace meshwright::shell {

/// The value of `$((expression))` in decimal, or a hole where it has none that we can tell.
std::string evaluate_arithmetic(std::string_view expression, Variables& variables);

/// Whether the words between `[` and `]`, or `[[` and `]]`, hold.
Truth evaluate_test(const Words& words);

/// Whether `text` matches a pattern of `case` or `[[ == ]]`.
Truth matches_pattern(const std::string& text, const std::string& pattern);

}  // namespace meshwright::shell
