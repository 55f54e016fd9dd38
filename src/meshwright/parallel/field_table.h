#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

// A field table lists each member of a struct once. JSON, options, Python's keywords, plan files,
// the description of fixes and the estimator's cache keys are all read off the tables in
// job_fields.h and strategy_fields.h.

namespace meshwright {

/// What the estimator must work out again when a field of Strategy changes. It caches the first
/// two.
enum class Invalidates { groups, layers, pipeline };

struct FieldInfo {
  const char* key;           ///< In JSON and in plan files.
  const char* option = "";   ///< Also Python's keyword. Empty if there is none, or it needs code.
  const char* aliases = "";  ///< With spaces between.
  const char* help = "";
  const char* label = "";  ///< In the description of a fix.
  /// A field that does not say is never cached wrongly.
  Invalidates invalidates = Invalidates::groups;
  const char* shown_as = nullptr;  ///< What stands for the value in help.
  bool is_required = false;        ///< Others default to their member's initial value.
  bool is_software = false;        ///< Its heading in help.
};

/// `choice` is the member of StrategyChoices that pins it.
template <class Owner, class Value, class Choice = std::nullptr_t>
struct TableField {
  Value Owner::*member;
  FieldInfo info;
  Choice choice = nullptr;

  static constexpr bool kHasChoice = !std::is_null_pointer_v<Choice>;
};
template <class Owner, class Value>
TableField(Value Owner::*, FieldInfo) -> TableField<Owner, Value>;
template <class Owner, class Value, class Choice>
TableField(Value Owner::*, FieldInfo, Choice) -> TableField<Owner, Value, Choice>;

constexpr void for_each_field(const auto& table, auto visit) {
  std::apply([&](const auto&... field) { (visit(field), ...); }, table);
}

/// Whether two pointers to members, of any types, name the same one.
constexpr bool is_member(auto one, auto other) {
  if constexpr (std::is_same_v<decltype(one), decltype(other)>) return one == other;
  return false;
}

constexpr FieldInfo info_in(const auto& table, auto member) {
  FieldInfo info{};
  for_each_field(table, [&](const auto& field) {
    if (is_member(field.member, member)) info = field.info;
  });
  return info;
}

}  // namespace meshwright
