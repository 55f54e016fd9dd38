#include "meshwright/base/numbers.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <locale>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"

namespace meshwright {

std::optional<double> to_real(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.starts_with('_') || text.ends_with('_')) return std::nullopt;
  std::string digits(text);
  std::erase(digits, '_');
  // Before release 20, libc++ has no from_chars for doubles. strtod would also take hexadecimal.
  if (digits.empty() || digits.starts_with('+') ||
      digits.find_first_not_of("0123456789.eE+-") != std::string::npos) {
    return std::nullopt;
  }
  static const auto classic = ::newlocale(LC_ALL_MASK, "C", nullptr);
  char* stop = nullptr;
  errno = 0;
  const double value = ::strtod_l(digits.c_str(), &stop, classic);
  const bool underflows = errno == ERANGE && value == 0;
  if (*stop != '\0' || underflows || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<int64_t> to_count(std::string_view text) {
  text = trim(text);
  const std::string suffix = text.empty() ? "" : to_lower(text.substr(text.size() - 1));
  const double scale = suffix == "k" ? 1024 : suffix == "m" ? 1024 * 1024 : 1;
  if (scale > 1) text.remove_suffix(1);
  const std::optional<double> number = to_real(text);
  if (!number) return std::nullopt;
  const double value = *number * scale;
  constexpr double kLargestExact = 0x1p53;
  if (value != std::floor(value) || std::abs(value) > kLargestExact) return std::nullopt;
  return static_cast<int64_t>(value);
}

int64_t parse_count(std::string_view text, std::string_view what) {
  if (const std::optional<int64_t> count = to_count(text)) return *count;
  const bool is_huge = std::abs(to_real(text).value_or(0)) > 0x1p53;
  throw Error(fmt::format("{} must be a whole number{}, but is {}", what,
                          is_huge ? " of a sane size" : "", excerpt(text)),
              "write it like 4096, 4_096 or 4k");
}

double parse_real(std::string_view text, std::string_view what) {
  if (const std::optional<double> real = to_real(text)) return *real;
  throw Error(fmt::format("{} must be a finite number, but is {}", what, excerpt(text)),
              "write it like 1.25, with a point and no unit");
}

void require_count_in(int64_t value, int64_t least, int64_t most, std::string_view what) {
  if (value >= least && value <= most) return;
  throw Error(fmt::format("{} must be from {} to {}, but is {}", what, with_commas(least),
                          with_commas(most), with_commas(value)),
              value < least ? fmt::format("set it to {} or more", least)
                            : fmt::format("set it to {} or less", most));
}

void require_real_in(double value, double least, double most, std::string_view what) {
  if (value >= least && value <= most) return;
  throw Error(fmt::format("{} must be from {:g} to {:g}, but is {:g}", what, least, most, value),
              "set it within that range");
}

std::string with_commas(int64_t value) {
  std::string text = std::to_string(value);
  const std::ptrdiff_t first_digit = value < 0 ? 1 : 0;
  for (std::ptrdiff_t at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, ",");
  return text;
}

std::vector<int> divisors(int value) {
  std::vector<int> found;
  for (int divisor = 1; divisor <= value / divisor; ++divisor) {
    if (value % divisor != 0) continue;
    found.push_back(divisor);
    if (divisor != value / divisor) found.push_back(value / divisor);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace meshwright
