#include "meshwright/shell/arithmetic.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>

#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"

namespace meshwright::shell {
namespace {

struct BinaryOperator {
  std::string_view symbol;
  int precedence;
};

/// Longer symbols first.
constexpr auto kBinaryOperators = std::to_array<BinaryOperator>({{"**", 11},
                                                                 {"<<", 8},
                                                                 {">>", 8},
                                                                 {"<=", 7},
                                                                 {">=", 7},
                                                                 {"==", 6},
                                                                 {"!=", 6},
                                                                 {"&&", 2},
                                                                 {"||", 1},
                                                                 {"*", 10},
                                                                 {"/", 10},
                                                                 {"%", 10},
                                                                 {"+", 9},
                                                                 {"-", 9},
                                                                 {"<", 7},
                                                                 {">", 7},
                                                                 {"&", 5},
                                                                 {"^", 4},
                                                                 {"|", 3}});

using Number = std::optional<int64_t>;

Number product(int64_t a, int64_t b) {
  int64_t result = 0;
  return __builtin_mul_overflow(a, b, &result) ? Number() : result;
}

Number power(int64_t base, int64_t exponent) {
  constexpr int kBits = 64;
  if (exponent < 0 || exponent > kBits) return std::nullopt;
  Number result = 1;
  for (; exponent > 0 && result; --exponent) result = product(*result, base);
  return result;
}

Number shifted(std::string_view symbol, int64_t a, int64_t b) {
  const Number factor = power(2, b);
  if (!factor) return std::nullopt;
  return symbol == "<<" ? product(a, *factor) : a >> b;
}

/// For the logical operators and the comparisons.
bool holds(std::string_view symbol, int64_t a, int64_t b) {
  if (symbol == "&&") return a != 0 && b != 0;
  if (symbol == "||") return a != 0 || b != 0;
  if (symbol == "!=") return a != b;
  if (a == b) return symbol.ends_with('=');
  return symbol[0] == (a < b ? '<' : '>');
}

Number apply_operator(std::string_view symbol, int64_t a, int64_t b) {
  int64_t result = 0;
  if (symbol == "+") return __builtin_add_overflow(a, b, &result) ? Number() : result;
  if (symbol == "-") return __builtin_sub_overflow(a, b, &result) ? Number() : result;
  if (symbol == "*") return product(a, b);
  if (symbol == "**") return power(a, b);
  if (symbol == "/" || symbol == "%") {
    if (b == 0 || (b == -1 && a == INT64_MIN)) return std::nullopt;
    return symbol == "/" ? a / b : a % b;
  }
  if (symbol == "<<" || symbol == ">>") return shifted(symbol, a, b);
  if (symbol == "&") return a & b;
  if (symbol == "^") return a ^ b;
  if (symbol == "|") return a | b;
  return holds(symbol, a, b) ? 1 : 0;
}

/// Decimal, octal after 0, hexadecimal after 0x, or BASE#DIGITS.
Number number_in_base(std::string_view word) {
  int base = word.starts_with("0x") ? 16 : word.starts_with('0') ? 8 : 10;
  if (base == 16) word.remove_prefix(2);
  if (const size_t mark = word.find('#'); mark != std::string_view::npos) {
    base = small_number(word.substr(0, mark)).value_or(0);
    word.remove_prefix(mark + 1);
  }
  if (base < 2 || base > 36) return std::nullopt;
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number, base);
  return failure == std::errc() && end == word.data() + word.size() ? number : Number();
}

class Arithmetic {
 public:
  Arithmetic(std::string_view text, Variables& variables, int depth)
      : rest_(text), variables_(variables), depth_(depth) {
    variables.budget.scan(4 * text.size());
  }

  /// In decimal, or a hole.
  std::string value() {
    const Number result = trim(rest_).empty() ? 0 : sequence();
    return as_text(is_broken_ || !trim(rest_).empty() ? Number() : result);
  }

 private:
  /// A variable, or an item of one.
  struct Target {
    std::string name;
    std::optional<std::string> index;
  };

  std::string as_text(Number number) const {
    return number ? std::to_string(*number) : unknown_hole(cause_);
  }

  bool take(std::string_view symbol) {
    while (!rest_.empty() && is_one_of(rest_[0], " \t\n")) rest_.remove_prefix(1);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  Number give_up() {
    is_broken_ = true;
    rest_ = {};
    return std::nullopt;
  }

  /// `parse`, one level further down. It assigns only where `counts`.
  template <class Parse>
  Number nested(Parse parse, bool counts = true) {
    if (depth_ >= limits::kNesting) return give_up();
    ++depth_;
    const bool counted = std::exchange(counts_, counts_ && counts);
    const Number result = parse();
    counts_ = counted;
    --depth_;
    return result;
  }

  Number sequence() {
    Number result = conditional();
    while (take(",")) result = conditional();
    return result;
  }

  Number conditional() {
    const Number condition = binary(1);
    if (!take("?")) return condition;
    const Number if_true = nested([&] { return conditional(); }, condition != 0);
    if (!take(":")) return give_up();
    const Number if_false = nested([&] { return conditional(); }, condition.value_or(0) == 0);
    return !condition ? Number() : *condition != 0 ? if_true : if_false;
  }

  Number binary(int least_precedence) {
    Number left = nested([&] { return operand(); });
    while (take("")) {
      const auto found = std::ranges::find_if(kBinaryOperators, [&](const BinaryOperator& known) {
        return rest_.starts_with(known.symbol);
      });
      if (found == kBinaryOperators.end() || found->precedence < least_precedence) break;
      const std::string_view symbol = found->symbol;
      take(symbol);
      const bool is_settled = left && symbol == (*left == 0 ? "&&" : "||");
      const int tighter = found->precedence + (symbol == "**" ? 0 : 1);
      Number right = nested([&] { return binary(tighter); }, !is_settled);
      if (is_settled) right = left;
      left = left && right ? apply_operator(symbol, *left, *right) : Number();
    }
    return left;
  }

  Number operand() {
    const auto inner = [&] { return nested([&] { return operand(); }); };
    const auto from = [](std::string_view symbol, int64_t a, Number b) {
      return b ? apply_operator(symbol, a, *b) : Number();
    };
    take("");
    const bool steps = (rest_.starts_with("++") || rest_.starts_with("--")) && rest_.size() > 2 &&
                       is_name_character(rest_[2]) && !is_digits(rest_.substr(2, 1));
    if (steps) {
      const int change = rest_[0] == '+' ? 1 : -1;
      rest_.remove_prefix(2);
      const Target target = read_target();
      return assign(target, from("+", change, value_of(target)));
    }
    if (take("-")) return from("-", 0, inner());
    if (take("+")) return inner();
    if (take("!")) return from("==", 0, inner());
    if (take("~")) return from("^", -1, inner());
    if (take("(")) {
      const Number result = sequence();
      return take(")") ? result : give_up();
    }
    if (rest_.empty() || !is_name_character(rest_[0])) return hole();
    if (!is_digits(rest_.substr(0, 1))) return variable();
    const auto end = std::ranges::find_if_not(
        rest_, [](char letter) { return is_name_character(letter) || letter == '#'; });
    const std::string_view word(rest_.begin(), end);
    rest_.remove_prefix(word.size());
    const Number number = number_in_base(word);
    return number ? number : give_up();
  }

  Number hole() {
    const std::optional<std::string> name = first_hole(rest_);
    if (!name) return give_up();
    if (cause_.empty()) cause_ = *name;
    return take(unset_hole(*name)) || take(unknown_hole(*name)) ? Number() : give_up();
  }

  Target read_target() {
    Target target{leading_name(rest_), std::nullopt};
    rest_.remove_prefix(target.name.size());
    if (!take("[")) return target;
    target.index = as_text(nested([&] { return sequence(); }));
    if (!take("]")) give_up();
    return target;
  }

  /// A variable's value, with the assignment or step that follows its name.
  Number variable() {
    const Target target = read_target();
    for (const std::string_view symbol : {"", "+", "-", "*", "/", "%", "<<", ">>", "&", "^", "|"}) {
      if (rest_.starts_with("==") || !take(std::string(symbol) + "=")) continue;
      const Number old = symbol.empty() ? 0 : value_of(target);
      const Number right = nested([&] { return conditional(); });
      if (symbol.empty()) return assign(target, right);
      return assign(target, old && right ? apply_operator(symbol, *old, *right) : Number());
    }
    const Number old = value_of(target);
    const int change = take("++") ? 1 : take("--") ? -1 : 0;
    if (change != 0) assign(target, old ? apply_operator("+", *old, change) : Number());
    return old;
  }

  Number value_of(const Target& target) {
    if (!counts_) return 0;
    const Words words = variables_.get(target.name);
    const int index = small_number(target.index.value_or("0")).value_or(-1);
    if (index < 0 || index >= std::ssize(words)) return std::nullopt;
    Arithmetic inner(words[index], variables_, depth_);
    const Number result = trim(words[index]).empty() ? 0 : inner.sequence();
    if (cause_.empty()) cause_ = first_hole(words[index]).value_or(inner.cause_);
    return inner.is_broken_ || !trim(inner.rest_).empty() ? give_up() : result;
  }

  Number assign(const Target& target, Number number) {
    if (!counts_) return number;
    if (target.index) {
      variables_.set_item(target.name, *target.index, as_text(number));
    } else {
      variables_.set(target.name, as_text(number));
    }
    return number;
  }

  std::string_view rest_;
  Variables& variables_;
  int depth_;
  bool counts_ = true;
  bool is_broken_ = false;
  std::string cause_;  ///< The first variable that was open.
};

}  // namespace

std::string evaluate_arithmetic(std::string_view expression, Variables& variables) {
  const std::string value = Arithmetic(expression, variables, 0).value();
  return value == unknown_hole("") ? hole_from(expression) : value;
}

}  // namespace meshwright::shell
