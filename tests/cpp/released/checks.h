#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <unistd.h>

#include "headers.h"

namespace released {

/// Equality, or as much of it as a type without operator== shows.
template <class Value>
bool alike(const Value& left, const Value& right) {
  if constexpr (requires { left.has_value(); }) {
    return left.has_value() == right.has_value() && (!left || alike(*left, *right));
  } else if constexpr (requires { left.front(); }) {
    if (left.size() != right.size()) return false;
    for (size_t at = 0; at < left.size(); ++at) {
      if (!alike(left[at], right[at])) return false;
    }
    return true;
  } else if constexpr (requires { left == right; }) {
    return left == right;
  } else if constexpr (requires { left.name; }) {
    return left.name == right.name;
  } else if constexpr (requires { left == nullptr; }) {
    return (left == nullptr) == (right == nullptr);
  } else {
    return true;
  }
}

/// The enumerators keep their numbers, and their names, which `names` joins by spaces.
template <class Enum>
void expect_enumerators(std::initializer_list<Enum> values, const std::string& names) {
  std::string found;
  int number = 0;
  for (const Enum value : values) {
    EXPECT_EQ(static_cast<int>(value), number++) << names;
    if constexpr (meshwright::NamedEnum<Enum>) {
      EXPECT_TRUE(meshwright::parse_name<Enum>(meshwright::name_of(value), "name") == value);
      found.append(found.empty() ? "" : " ").append(names_of(value)[number - 1]);
    }
  }
  if constexpr (meshwright::NamedEnum<Enum>) {
    EXPECT_EQ(found, names);
  }
}

/// An empty folder, for as long as this lives.
struct ScratchFolder {
  std::filesystem::path path =
      std::filesystem::path(testing::TempDir()) / ("released-" + std::to_string(::getpid()));

  ScratchFolder() { std::filesystem::create_directories(path); }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
};

template <class Value>
void expect_alike(const Value& positional, const Value& designated, const char* type,
                  const char* field) {
  EXPECT_TRUE(alike(positional, designated)) << type << "::" << field << " has moved";
}

}  // namespace released

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and braced lists.

/// EXPECT_FIELDS(Stage, (embedding, true), (decoders, 2)) fills one Stage by position and one by
/// name, and expects each field of the two to agree. No value should be its field's default.
#define EXPECT_FIELDS(Type, ...)                                     \
  {                                                                  \
    const char* type = #Type;                                        \
    const Type positional{FOR_EACH_FIELD(BY_POSITION, __VA_ARGS__)}; \
    const Type designated{FOR_EACH_FIELD(BY_NAME, __VA_ARGS__)};     \
    FOR_EACH_FIELD(EXPECT_ALIKE, __VA_ARGS__)                        \
  }
#define BY_POSITION(field, ...) __VA_ARGS__,
#define BY_NAME(field, ...) .field = __VA_ARGS__,
#define EXPECT_ALIKE(field, ...) \
  released::expect_alike(positional.field, designated.field, type, #field);

// The preprocessor has no loop. Each rescan takes one more field.
#define FOR_EACH_FIELD(action, ...) RESCAN(RESCAN(RESCAN(FIRST_FIELD(action, __VA_ARGS__))))
#define FIRST_FIELD(action, field, ...) \
  action field __VA_OPT__(NEXT_FIELD LATER(action, __VA_ARGS__))
#define NEXT_FIELD() FIRST_FIELD
#define LATER ()
#define RESCAN(...) RESCAN_4(RESCAN_4(RESCAN_4(__VA_ARGS__)))
#define RESCAN_4(...) RESCAN_1(RESCAN_1(RESCAN_1(__VA_ARGS__)))
#define RESCAN_1(...) __VA_ARGS__

// NOLINTEND(bugprone-macro-parentheses)
