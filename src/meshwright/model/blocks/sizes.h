#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"

namespace meshwright {

/// A size of a block that a parallel size must divide.
struct Split {
  /// `tp_cp` is TP x CP, for heads that CP ranks exchange for their share of the sequence.
  enum class Axis { tp, ep, etp, tp_cp };

  Axis axis;
  int size;
  std::string_view rule;
  bool may_replicate = false;  ///< Some frameworks also take a multiple, and copy the parts.

  bool operator==(const Split&) const = default;
};

/// Refuses a size, and names where the model came from.
class SizeCheck {
 public:
  explicit SizeCheck(std::string source) : source_(std::move(source)) {}

  void range(int64_t value, int64_t least, int64_t most, std::string_view what) const {
    require_count_in(value, least, most, fmt::format("{}: {}", source_, what));
  }

  void multiple(int value, std::string_view what, int divisor, std::string_view of) const {
    if (value % divisor == 0) return;
    throw Error(fmt::format("{}: the {} {} must be a multiple of the {} {}", source_, value, what,
                            divisor, of),
                "correct one of the two");
  }

 private:
  std::string source_;
};

}  // namespace meshwright
