#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "meshwright/parallel/strategy_fields.h"

namespace meshwright {

namespace detail {

template <class Value>
const Value& key_of(const Value& value) {
  return value;
}

/// A set, which also spares an allocation.
template <NamedEnum Module>
unsigned key_of(const std::vector<Module>& modules) {
  unsigned set = 0;
  for (const Module module : modules) set |= 1U << static_cast<int>(module);
  return set;
}

template <Invalidates What, const auto& Table, size_t... Index>
auto key_from(const Strategy& strategy, std::index_sequence<Index...> /*all*/) {
  const auto part = [&]<size_t At>(std::integral_constant<size_t, At> /*index*/) {
    if constexpr (std::get<At>(Table).info.invalidates == What) {
      return std::tuple(key_of(value_in(strategy, std::get<At>(Table).member)));
    } else {
      return std::tuple();
    }
  };
  return std::tuple_cat(part(std::integral_constant<size_t, Index>())...);
}

template <const auto& Table>
using IndicesOf = std::make_index_sequence<std::tuple_size_v<std::remove_cvref_t<decltype(Table)>>>;

}  // namespace detail

/// The values of the fields that invalidate `What`.
template <Invalidates What>
auto cache_key(const Strategy& strategy) {
  return std::tuple_cat(
      detail::key_from<What, kStrategyFields>(strategy, detail::IndicesOf<kStrategyFields>()),
      detail::key_from<What, kOverlapFields>(strategy, detail::IndicesOf<kOverlapFields>()));
}

template <Invalidates What>
using CacheKey = decltype(cache_key<What>({}));

}  // namespace meshwright
