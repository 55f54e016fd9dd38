#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "meshwright/base/limits.h"

namespace meshwright::placement {

/// Some of a node's devices, or of its local ranks, by position. Iterates in ascending order.
class DeviceSet {
 public:
  DeviceSet() = default;
  explicit DeviceSet(const std::vector<int>& members) {
    for (const int member : members) add(member);
  }
  static DeviceSet only(int member) { return from_bits(Bits{1} << member); }
  /// Positions 0 to count - 1.
  static DeviceSet below(int count) {
    return from_bits(count == kCapacity ? ~Bits{0} : (Bits{1} << count) - 1);
  }

  bool empty() const { return bits_ == 0; }
  bool has(int member) const { return ((bits_ >> member) & 1U) != 0; }
  int size() const { return count_bits(low()) + (high() == 0 ? 0 : count_bits(high())); }
  int first() const { return low() != 0 ? std::countr_zero(low()) : 64 + std::countr_zero(high()); }
  void add(int member) { bits_ |= Bits{1} << member; }
  void remove(int member) { bits_ &= ~(Bits{1} << member); }

  DeviceSet operator&(DeviceSet other) const { return from_bits(bits_ & other.bits_); }
  DeviceSet operator|(DeviceSet other) const { return from_bits(bits_ | other.bits_); }
  DeviceSet operator-(DeviceSet other) const { return from_bits(bits_ & ~other.bits_); }
  bool operator==(const DeviceSet&) const = default;
  uint64_t hash() const { return (low() ^ (high() * kGoldenRatio)) * kGoldenRatio; }

  // A set is its own iterator, which drops its first member at each step.
  DeviceSet begin() const { return *this; }
  static DeviceSet end() { return {}; }
  int operator*() const { return first(); }
  void operator++() { bits_ &= bits_ - 1; }

 private:
  using Bits = __uint128_t;
  static constexpr int kCapacity = 128;
  static_assert(limits::kDevicesPerNode <= kCapacity);
  static constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

  static DeviceSet from_bits(Bits bits) {
    DeviceSet set;
    set.bits_ = bits;
    return set;
  }
  /// std::popcount is a library call on plain x86-64, which took a sixth of a search's time.
  static int count_bits(uint64_t bits) {
    bits -= (bits >> 1U) & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + ((bits >> 2U) & 0x3333333333333333);
    bits = (bits + (bits >> 4U)) & 0x0F0F0F0F0F0F0F0F;
    return static_cast<int>((bits * 0x0101010101010101) >> 56U);
  }
  uint64_t low() const { return static_cast<uint64_t>(bits_); }
  uint64_t high() const { return static_cast<uint64_t>(bits_ >> 64U); }

  Bits bits_ = 0;
};

/// A set with a small number beside it, as the key of a hash table.
struct TaggedSet {
  DeviceSet set;
  int tag = 0;

  bool operator==(const TaggedSet&) const = default;
  struct Hash {
    size_t operator()(const TaggedSet& key) const noexcept {
      // The well mixed bits are the high ones, and size_t may have only 32.
      return static_cast<size_t>(std::rotl(key.set.hash(), 32)) + key.tag;
    }
  };
};

}  // namespace meshwright::placement
