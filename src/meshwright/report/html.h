#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fmt/format.h>

namespace meshwright::report {

/// Markup that is safe to put in a page. Text gets into it only through html(), which escapes it.
class Html {
 public:
  Html() = default;

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }
  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html left, const Html& right) { return left += right; }

  /// For the project's own markup, and nothing that a user wrote.
  static Html trusted(std::string markup) {
    Html html;
    html.markup_ = std::move(markup);
    return html;
  }

 private:
  std::string markup_;
};

/// Safe between tags, and inside an attribute in quotes.
std::string escape(std::string_view text);

inline const std::string& as_markup(const Html& html) {
  return html.markup();
}
inline std::string as_markup(std::string_view text) {
  return escape(text);
}
template <class Number>
requires std::is_arithmetic_v<Number> Number as_markup(Number number) {
  return number;
}

/// Fills a literal `pattern` as fmt does. Text is escaped; numbers and Html go in as they are.
template <size_t Length, class... Values>
Html html(const char (&pattern)[Length], const Values&... values) {
  return Html::trusted(fmt::format(fmt::runtime(pattern), as_markup(values)...));
}

/// A titled box. A `wide` one takes a whole row of the page, and others half.
Html card(std::string_view title, std::string_view caption, const Html& body, bool wide = false);
/// A headline figure.
Html tile(std::string_view label, std::string_view value, std::string_view detail,
          bool alarming = false);
/// Text in which `commands` are set as code.
Html prose(std::string_view text);
/// Nothing if there are no items.
Html bullet_list(const std::vector<std::string>& items);
/// Lines for a shell, with a button that copies them.
Html code_block(std::string_view title, const std::vector<std::string>& lines);
/// The same for the text of a file, with a button that saves it too.
Html file_block(std::string_view name, std::string_view text);
/// An entry of a legend, in the colour of a CSS class.
Html legend_entry(std::string_view colour, std::string_view label, std::string_view value = "");

// A key is "topic:choice" or "topic:choice.part". Picking one shows the views of its topic that
// have that key, a part of it or the whole of it, and hides the others.
/// The attributes of an element that picks `key`.
Html picks(std::string_view key, bool picked);
/// The attributes of an element that is shown under `key`.
Html shown_for(std::string_view key, bool shown);

}  // namespace meshwright::report
