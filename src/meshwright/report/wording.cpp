#include "meshwright/report/wording.h"

#include <array>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"

namespace meshwright {

std::string format_seconds(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.{}f} s", seconds, seconds < 100 ? 2 : 0);
  if (seconds == 0) return "0 ms";
  const double milliseconds = seconds * 1e3;
  return fmt::format("{:.{}f} ms", milliseconds,
                     milliseconds < 10    ? 2
                     : milliseconds < 100 ? 1
                                          : 0);
}

std::string format_quantity(double count) {
  if (count >= 1e12) return fmt::format("{:.2f}T", count / 1e12);
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  if (count >= 1e6) return fmt::format("{:.{}f}M", count / 1e6, count < 1e8 ? 2 : 0);
  return with_commas(static_cast<int64_t>(count));
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

}  // namespace meshwright
