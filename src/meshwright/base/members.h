#pragma once

#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "meshwright/base/json.h"
#include "meshwright/base/names.h"

// A struct that is stored lists its members once, in a function that ADL finds:
//   void for_each_member(MaybeConst<Rotary> auto& rotary, auto visit) { visit("base", rotary.base);
//   }

namespace meshwright {

template <class Value, class Type>
concept MaybeConst = std::same_as<std::remove_const_t<Value>, Type>;
template <class Type>
concept OptionalValue = std::same_as<Type, std::optional<typename Type::value_type>>;
template <class Type>
concept VectorValue = std::same_as<Type, std::vector<typename Type::value_type>>;
/// A map, or a vector of pairs where the order matters.
template <class Type>
concept KeyedValues = requires {
  typename Type::value_type::second_type;
};

namespace detail {

struct AnyMember {
  template <class Type>
  operator Type() const;  // NOLINT(google-explicit-constructor)
};

}  // namespace detail

/// How many members a struct has, so that a list of them can be held to be complete.
template <class Struct, class... Given>
constexpr size_t member_count() {
  if constexpr (requires { Struct{Given{}..., detail::AnyMember{}}; }) {
    return member_count<Struct, Given..., detail::AnyMember>();
  } else {
    return sizeof...(Given);
  }
}

/// For a type that needs more than its own JSON to be read, and is left to the caller.
template <class Value>
inline constexpr bool kIsReadApart = false;

/// Refuses a key that is one typo away from a key that is absent. Others are passed over.
void refuse_misspelt_keys(const JsonField& object, const std::vector<std::string>& absent,
                          const std::vector<std::string>& present);

/// Reads a bool, a number, text, a named enumeration, a struct whose members are listed, or an
/// optional, a vector or a string-keyed map of these. A member that is absent keeps its value.
template <class Value>
void read_member(const JsonField& field, Value& value) {
  if constexpr (std::same_as<Value, bool>) {
    value = field.boolean();
  } else if constexpr (std::same_as<Value, int>) {
    value = field.count(0, std::numeric_limits<int>::max());
  } else if constexpr (std::same_as<Value, double>) {
    value = field.real(-std::numeric_limits<double>::max(), std::numeric_limits<double>::max());
  } else if constexpr (std::same_as<Value, std::string>) {
    value = field.text();
  } else if constexpr (NamedEnum<Value>) {
    value = parse_name<Value>(field.text(), field.where());
  } else if constexpr (OptionalValue<Value>) {
    read_member(field, value.emplace());
  } else if constexpr (KeyedValues<Value>) {
    for (const std::string& key : field.keys()) read_member(field[key], value[key]);
  } else if constexpr (VectorValue<Value>) {
    value.clear();
    for (const JsonField& item : field.items()) read_member(item, value.emplace_back());
  } else {
    std::vector<std::string> absent;
    std::vector<std::string> present;
    for_each_member(value, [&]<class Member>(const char* key, Member& member) {
      (field.has(key) ? present : absent).emplace_back(key);
      if constexpr (!kIsReadApart<Member>) {
        if (const auto given = field.find(key)) read_member(*given, member);
      }
    });
    refuse_misspelt_keys(field, absent, present);
  }
}

/// The JSON that read_member() reads back.
template <class Value>
Json write_member(const Value& value) {
  if constexpr (NamedEnum<Value>) {
    return name_of(value);
  } else if constexpr (std::is_arithmetic_v<Value> || std::same_as<Value, std::string>) {
    return value;
  } else if constexpr (OptionalValue<Value>) {
    return value ? write_member(*value) : Json();
  } else if constexpr (KeyedValues<Value>) {
    return Json::Object(value.begin(), value.end());
  } else if constexpr (VectorValue<Value>) {
    Json::Array items;
    for (const auto& item : value) items.push_back(write_member(item));
    return items;
  } else {
    Json::Object members;
    for_each_member(value, [&](const char* key, const auto& member) {
      members.emplace_back(key, write_member(member));
    });
    return members;
  }
}

}  // namespace meshwright
