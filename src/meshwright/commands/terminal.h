#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/error.h"
#include "meshwright/report/wording.h"

namespace meshwright {

/// Text for a terminal, built from the top down. Control characters in what it is given are made
/// harmless, so that a user's file cannot steer the terminal.
class Terminal {
 public:
  static constexpr size_t kWidth = 100;

  explicit Terminal(bool colour = false) : colour_(colour) {}

  /// Wrapped at kWidth.
  void paragraph(std::string_view text, Tone tone = Tone::plain);
  /// Never wrapped, for what will be pasted or searched for.
  void line(std::string_view text, Tone tone = Tone::plain);
  /// A blank line, then a title.
  void heading(std::string_view title);
  void blank() { text_ += '\n'; }
  /// A heading and a wrapped list, unless there are no items.
  void list(std::string_view title, const std::vector<std::string>& items);
  /// `label`, then `text` wrapped in a column that starts at `indent`.
  void entry(std::string_view label, std::string_view text, size_t indent);
  /// The first row is the header. `alignment` has an `l` or an `r` for each column.
  void table(const std::vector<TableRow>& rows, std::string_view alignment);
  /// `label: message`, then the fix on a line of its own.
  void problem(std::string_view label, const Problem& problem, Tone tone = Tone::bad);

  const std::string& text() const { return text_; }

 private:
  std::string paint(std::string_view text, Tone tone) const;

  bool colour_;
  std::string text_;
};

}  // namespace meshwright
