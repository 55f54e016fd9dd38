#include "meshwright/shell/conditions.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/shell/arithmetic.h"
#include "meshwright/shell/patterns.h"

namespace meshwright::shell {
namespace {

constexpr auto kNumericTests = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"-eq", "=="}, {"-ne", "!="}, {"-lt", "<"}, {"-le", "<="}, {"-gt", ">"}, {"-ge", ">="}});

auto numeric_test(std::string_view name) {
  return std::ranges::find_if(kNumericTests, [&](const auto& test) { return test.first == name; });
}

bool is_relation(const std::string& word) {
  return word == "=" || word == "==" || word == "!=" || word == "=~" || word == "<" ||
         word == ">" || word == "-nt" || word == "-ot" || numeric_test(word) != kNumericTests.end();
}

Truth is_filled(const std::string& word) {
  if (is_blank(word)) return Truth::of(false);
  const std::optional<std::string> hole = first_hole(word);
  // Any text beside the hole settles it.
  return hole && word == unknown_hole(*hole) ? Truth::open(word) : Truth::of(true);
}

class Test {
 public:
  Test(const Words& words, bool is_double, Variables& variables)
      : rest_(words), is_double_(is_double), variables_(variables) {}

  Truth value() {
    if (rest_.empty()) return Truth::of(false);
    Truth truth = any(0);
    if (rest_.empty() && !is_broken_) return truth;
    // `[` fails on what it cannot parse, unless a hole there stands for other words.
    const std::string left = join({rest_.begin(), rest_.end()}, "");
    return is_double_ || first_hole(left) || truth.value == Truth::unknown
               ? truth.both(Truth::open(left)).either(Truth::open(left))
               : Truth::of(false);
  }

 private:
  bool take(std::string_view word) {
    if (rest_.empty() || rest_[0] != word) return false;
    rest_ = rest_.subspan(1);
    return true;
  }

  Truth any(int depth) {
    Truth truth = all(depth);
    while (take(is_double_ ? "||" : "-o")) truth = truth.either(all(depth));
    return truth;
  }

  Truth all(int depth) {
    Truth truth = one(depth);
    while (take(is_double_ ? "&&" : "-a")) truth = truth.both(one(depth));
    return truth;
  }

  Truth one(int depth) {
    if (rest_.empty() || depth > limits::kNesting) {
      is_broken_ = true;
      return Truth::of(false);
    }
    const bool compares = rest_.size() > 2 && is_relation(rest_[1]);
    if (!compares && rest_.size() > 1 && take("!")) return !one(depth + 1);
    if (!compares && rest_.size() > 1 && take("(")) {
      Truth inner = any(depth + 1);
      is_broken_ = !take(")") || is_broken_;
      return inner;
    }
    const bool is_unary = rest_.size() > 1 && rest_[0].size() == 2 && rest_[0][0] == '-';
    const std::span<const std::string> words = rest_.first(compares ? 3 : is_unary ? 2 : 1);
    rest_ = rest_.subspan(words.size());
    if (compares) return compare(words[0], words[1], words[2]);
    if (!is_unary || words[0] == "-n") return is_filled(words.back());
    if (words[0] == "-z") return !is_filled(words[1]);
    if (words[0] == "-v") return Truth::of(variables_.is_set(words[1]));
    return words[1].empty() ? Truth::of(false) : Truth::open();
  }

  Truth compare(const std::string& left, const std::string& relation, const std::string& right) {
    if (relation == "=~") return matches_regex(left, right, variables_);
    if (relation.ends_with('=')) {
      const Truth same =
          matches_pattern(left, is_double_ ? right : literal_pattern(right), variables_.budget);
      return relation == "!=" ? !same : same;
    }
    const auto numeric = numeric_test(relation);
    if (numeric == kNumericTests.end() || first_hole(left + right))
      return Truth::open(left + right);
    const std::optional<std::string> a = as_number(left);
    const std::optional<std::string> b = as_number(right);
    is_broken_ = is_broken_ || !a || !b;
    if (!a || !b) return Truth::of(false);
    return is_nonzero(
        evaluate_arithmetic(fmt::format("({}) {} ({})", *a, numeric->second, *b), variables_));
  }

  /// `[[` takes any expression, and `[` only decimal digits.
  std::optional<std::string> as_number(const std::string& word) const {
    if (is_double_) return evaluate_arithmetic(word, variables_);
    std::string_view digits = trim(word);
    const bool is_negative = digits.starts_with('-');
    digits.remove_prefix(is_negative ? 1 : 0);
    if (!is_digits(digits)) return std::nullopt;
    return fmt::format("{}10#{}", is_negative ? "-" : "", digits);
  }

  std::span<const std::string> rest_;
  bool is_double_;
  Variables& variables_;
  bool is_broken_ = false;
};

}  // namespace

Truth evaluate_test(const Words& words, bool is_double, Variables& variables) {
  return Test(words, is_double, variables).value();
}

Truth is_nonzero(const std::string& value) {
  return first_hole(value) ? Truth::open(value) : Truth::of(value != "0");
}

}  // namespace meshwright::shell
