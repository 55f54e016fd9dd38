#include "meshwright/shell/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <fnmatch.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"

namespace meshwright::shell {
namespace {

/// Values are doubles, which cannot overflow and are exact up to this.
constexpr double kLargestShellNumber = 0x1p53;

struct BinaryOperator {
  std::string_view symbol;
  std::string_view test_name;  ///< As `[ ]` spells it.
  int precedence;
  double (*apply)(double, double);
};

constexpr double as_number(bool holds) {
  return holds ? 1 : 0;
}

/// Longer symbols first.
constexpr auto kBinaryOperators = std::to_array<BinaryOperator>({
    {"**", "", 8, [](double a, double b) { return std::pow(a, b); }},
    {"<<", "", 5, [](double a, double b) { return a * std::exp2(b); }},
    {">>", "", 5, [](double a, double b) { return std::floor(a / std::exp2(b)); }},
    {"<=", "-le", 4, [](double a, double b) { return as_number(a <= b); }},
    {">=", "-ge", 4, [](double a, double b) { return as_number(a >= b); }},
    {"==", "-eq", 3, [](double a, double b) { return as_number(a == b); }},
    {"!=", "-ne", 3, [](double a, double b) { return as_number(a != b); }},
    {"&&", "", 2, [](double a, double b) { return as_number(a != 0 && b != 0); }},
    {"||", "", 1, [](double a, double b) { return as_number(a != 0 || b != 0); }},
    {"*", "", 7, [](double a, double b) { return a * b; }},
    {"/", "", 7, [](double a, double b) { return std::trunc(a / b); }},
    {"%", "", 7, [](double a, double b) { return std::fmod(a, b); }},
    {"+", "", 6, [](double a, double b) { return a + b; }},
    {"-", "", 6, [](double a, double b) { return a - b; }},
    {"<", "-lt", 4, [](double a, double b) { return as_number(a < b); }},
    {">", "-gt", 4, [](double a, double b) { return as_number(a > b); }},
});

class Arithmetic {
 public:
  Arithmetic(std::string_view text, Variables& variables, int depth)
      : rest_(text), variables_(variables), depth_(depth) {}

  /// Throws the hole that stands for the value, if there is no value.
  double value() {
    if (const auto hole = first_hole(rest_)) throw Unknown{*hole};
    const double result = conditional();
    if (!trim(rest_).empty()) throw Unknown{};
    return result;
  }

  struct Unknown {
    std::string cause;
  };

 private:
  bool take(std::string_view symbol) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  /// `parse`, one level further down.
  template <class Parse>
  double nested(Parse parse) {
    if (++depth_ > limits::kNesting) throw Unknown{};
    const double result = parse();
    --depth_;
    return result;
  }

  double conditional() {
    const double condition = binary(1);
    if (!take("?")) return condition;
    const double if_true = nested([&] { return conditional(); });
    if (!take(":")) throw Unknown{};
    const double if_false = nested([&] { return conditional(); });
    return condition != 0 ? if_true : if_false;
  }

  double binary(int least_precedence) {
    double left = nested([&] { return operand(); });
    while (true) {
      rest_ = trim(rest_);
      const auto* found = std::ranges::find_if(kBinaryOperators, [&](const BinaryOperator& known) {
        return rest_.starts_with(known.symbol);
      });
      if (found == kBinaryOperators.end() || found->precedence < least_precedence) return left;
      take(found->symbol);
      const int tighter = found->precedence + (found->symbol == "**" ? 0 : 1);
      left = found->apply(left, nested([&] { return binary(tighter); }));
      if (!(std::abs(left) <= kLargestShellNumber) || left != std::trunc(left)) throw Unknown{};
    }
  }

  double operand() {
    if (take("-")) return -nested([&] { return operand(); });
    if (take("+")) return nested([&] { return operand(); });
    if (take("!")) return as_number(nested([&] { return operand(); }) == 0);
    if (take("(")) {
      const double inner = conditional();
      if (!take(")")) throw Unknown{};
      return inner;
    }
    const std::string word = leading_name(rest_);
    rest_.remove_prefix(word.size());
    if (word.empty()) throw Unknown{};
    if (word[0] < '0' || word[0] > '9') return variable(word);
    // A leading zero means octal or hexadecimal, which no launch script means.
    const std::optional<int64_t> number = to_count(word);
    if (!number || std::to_string(*number) != word) throw Unknown{};
    return static_cast<double>(*number);
  }

  double variable(const std::string& name) {
    const std::string text = join(variables_.get(name), " ");
    return text.empty() ? 0 : Arithmetic(text, variables_, depth_).value();
  }

  std::string_view rest_;
  Variables& variables_;
  int depth_;
};

Truth compare_words(const std::string& left, const std::string& relation,
                    const std::string& right) {
  if (relation == "=" || relation == "==") return matches_pattern(left, right);
  if (relation == "!=") return !matches_pattern(left, right);
  const auto* found = std::ranges::find(kBinaryOperators, relation, &BinaryOperator::test_name);
  const std::optional<double> a = to_real(left);
  const std::optional<double> b = to_real(right);
  if (!relation.empty() && found != kBinaryOperators.end() && a && b)
    return Truth::of(found->apply(*a, *b) != 0);
  return {Truth::unknown, first_hole(left + right).value_or("")};
}

Truth is_filled(const std::string& word) {
  if (is_blank(word)) return Truth::of(false);
  const std::optional<std::string> hole = first_hole(word);
  return hole ? Truth{Truth::unknown, *hole} : Truth::of(true);
}

Truth plain_test(std::span<const std::string> words) {
  const bool negated = words.size() > 1 && words[0] == "!";
  if (negated) words = words.subspan(1);
  Truth truth{Truth::unknown, ""};
  if (words.size() == 1) truth = is_filled(words[0]);
  if (words.size() == 2 && words[0] == "-n") truth = is_filled(words[1]);
  if (words.size() == 2 && words[0] == "-z") truth = !is_filled(words[1]);
  if (words.size() == 3) truth = compare_words(words[0], words[1], words[2]);
  return negated ? !truth : truth;
}

}  // namespace

std::string evaluate_arithmetic(std::string_view expression, Variables& variables) {
  try {
    return std::to_string(std::llround(Arithmetic(expression, variables, 0).value()));
  } catch (const Arithmetic::Unknown& unknown) {
    return unknown_hole(unknown.cause);
  }
}

Truth evaluate_test(const Words& words) {
  if (std::ranges::count(words, "(") > 0) return {Truth::unknown, ""};
  const auto is_or = [](const std::string& word) { return word == "||" || word == "-o"; };
  Truth any = Truth::of(false);
  Truth all = Truth::of(true);
  for (auto first = words.begin(); first != words.end();) {
    const auto end = std::find_if(first, words.end(), [&](const std::string& word) {
      return is_or(word) || word == "&&" || word == "-a";
    });
    all = all.both(plain_test({first, end}));
    if (end == words.end() || is_or(*end)) any = any.either(std::exchange(all, Truth::of(true)));
    first = end == words.end() ? end : end + 1;
  }
  return any;
}

Truth matches_pattern(const std::string& text, const std::string& pattern) {
  if (pattern == "*") return Truth::of(true);
  if (pattern.empty()) return !is_filled(text);
  if (const auto hole = first_hole(text + pattern)) return {Truth::unknown, *hole};
  // Matching costs the product of the two lengths.
  constexpr size_t kLongestPattern = 256;
  if (text == pattern || pattern.size() > kLongestPattern) return Truth::of(text == pattern);
  return Truth::of(::fnmatch(pattern.c_str(), text.c_str(), 0) == 0);
}

}  // namespace meshwright::shell
