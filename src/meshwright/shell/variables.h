#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::shell {

using Words = std::vector<std::string>;

// What a script leaves open travels inside its strings as a hole, which names the variable that
// would fill it. So a hole survives every assignment, join and split on its way to a flag.

/// For a variable that the script never sets. `${X:-default}` and `-z` take it as empty.
std::string unset_hole(std::string_view name);
/// For what only running the script would tell.
std::string unknown_hole(std::string_view name);
/// The name in the first hole of `text`.
std::optional<std::string> first_hole(std::string_view text);
/// Whether `text` is empty, or one unset hole.
bool is_blank(std::string_view text);
/// `text` with each hole written as `${NAME}`.
std::string show_holes(std::string_view text);
/// `text` without the control characters that holes are made of.
std::string without_hole_marks(std::string_view text);

bool is_name_character(char letter);
std::string leading_name(std::string_view text);

/// Whether a test holds, or a part of the script runs.
struct Truth {
  enum Value { no, yes, unknown };
  Value value = yes;
  std::string cause;  ///< The variable that would settle an unknown; "" if none would.

  static Truth of(bool holds) { return {holds ? yes : no, ""}; }
  Truth operator!() const { return value == unknown ? *this : of(value == no); }
  Truth both(const Truth& other) const;
  Truth either(const Truth& other) const { return !(!*this).both(!other); }
};

/// A script's variables; a plain one is an array of one word.
class Variables {
 public:
  /// The script's own assignments do not change those that are `pinned`.
  explicit Variables(const std::map<std::string, std::string>& pinned);

  /// An unset hole if there is no such variable.
  Words get(const std::string& name);
  void set(const std::string& name, Words value);

  /// Binds a function's argument, even over a pinned name. Returns the value that it hides.
  Words exchange(const std::string& name, Words value);

  /// For a part that may or may not run. Afterwards, what `step` has changed is a hole in the name
  /// of `cause`, or else its own; of a list that has only grown, the old part is kept.
  void tentatively(const std::string& cause, const std::function<void()>& step);

  /// Records that `${NAME:-default}` fell back on its default.
  void note_default(const std::string& name);
  const Words& defaulted() const { return defaulted_; }
  /// Whether the script reads or sets the name.
  bool mentions(const std::string& name) const { return mentioned_.contains(name); }
  /// The value of each variable, in the order first set.
  std::vector<Words> in_order() const;

  /// Counts work against a limit, so that a few lines cannot multiply into gigabytes.
  void charge(size_t bytes);

 private:
  std::map<std::string, Words> values_;
  /// For each tentative part under way: what the variables that it has set were before it.
  std::vector<std::map<std::string, Words>> journals_;
  std::set<std::string> pinned_;
  std::set<std::string> mentioned_;
  Words order_;
  Words defaulted_;
  size_t work_ = 0;
};

}  // namespace meshwright::shell
