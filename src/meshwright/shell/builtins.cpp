#include "meshwright/shell/builtins.h"

#include <algorithm>
#include <array>

#include "meshwright/shell/arithmetic.h"

namespace meshwright::shell {
namespace {

void change_variable(const std::string& builtin, const std::string& word, Variables& variables) {
  const std::string name = leading_name(word);
  if (builtin != "let") {
    variables.set(name, {builtin == "unset" ? unset_hole(name) : unknown_hole(name)});
  } else if (word.starts_with(name + "=")) {
    variables.set(name, {evaluate_arithmetic(word.substr(name.size() + 1), variables)});
  } else {
    forget_assigned(word, variables);
  }
}

}  // namespace

std::optional<Truth> run_builtin(const Words& words, Variables& variables) {
  const std::string& name = words[0];
  if (name == "true" || name == "false" || name == ":") return Truth::of(name != "false");
  if (name == "getopts") return !matches_pattern(variables.get("#")[0], "0");
  if (name == "test" || (name == "[" && words.back() == "]")) {
    return evaluate_test({words.begin() + 1, words.end() - (name == "[" ? 1 : 0)});
  }
  if (name == "let" || name == "read" || name == "unset") {
    for (auto word = words.begin() + 1; word != words.end(); ++word) {
      change_variable(name, *word, variables);
    }
    return Truth{Truth::unknown, ""};
  }
  const std::string array = leading_name(name);
  if (!name.starts_with(array + "[") || name.find("]=") == std::string::npos) return std::nullopt;
  variables.set(array, {unknown_hole(array)});
  return Truth();
}

void forget_assigned(std::string_view expression, Variables& variables) {
  constexpr std::array<std::string_view, 7> kAssigning = {"=", "+=", "-=", "*=", "/=", "++", "--"};
  expression.remove_prefix(std::min(expression.find_first_not_of(" +-"), expression.size()));
  const std::string name = leading_name(expression);
  expression.remove_prefix(
      std::min(expression.find_first_not_of(' ', name.size()), expression.size()));
  const auto follows = [&](std::string_view symbol) { return expression.starts_with(symbol); };
  if (std::ranges::any_of(kAssigning, follows) && !follows("==")) {
    variables.set(name, {unknown_hole(name)});
  }
}

}  // namespace meshwright::shell
