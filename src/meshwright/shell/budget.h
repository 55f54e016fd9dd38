#pragma once

#include <cstdint>

namespace meshwright::shell {

/// Holds the reading of a script to its limits, so that a few lines cannot multiply into gigabytes
/// or hours. Each function throws an Error past its limit.
class Budget {
 public:
  /// Bytes that are only copied.
  void copy(uint64_t bytes);
  /// Characters that are looked at one by one.
  void scan(uint64_t characters) { copy(characters * kCopiesInAScan); }
  /// A word, a command or a call.
  void step() { scan(kScansInAStep); }

  /// Bytes that stay in memory, or have left it.
  void hold(uint64_t bytes);
  void release(uint64_t bytes) { held_ -= bytes; }
  /// Bytes that are in memory for a moment.
  void require_room(uint64_t bytes) const;

  uint64_t work() const { return work_; }
  /// Whether a loop had better be left unknown than followed for more rounds.
  bool is_low() const { return work_ > kMostWork / 4; }

  /// In bytes copied. It is enough for 100,000 lines, or 2,000 appends to one list of paths.
  static constexpr uint64_t kMostWork = uint64_t{1} << 30;

 private:
  static constexpr uint64_t kCopiesInAScan = 16;
  static constexpr uint64_t kScansInAStep = 32;

  uint64_t work_ = 0;
  uint64_t held_ = 0;
};

}  // namespace meshwright::shell
