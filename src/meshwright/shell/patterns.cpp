#include "meshwright/shell/patterns.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>
#include <fnmatch.h>
#include <regex.h>

#include "meshwright/base/text.h"

namespace meshwright::shell {
namespace {

/// Matching costs the product of the two lengths.
constexpr size_t kLongestPattern = 256;
/// For an edit with wildcards, which tries every piece of the text.
constexpr size_t kLongestEditedText = 512;

/// The only text that `pattern` matches, if it has no wildcard.
std::optional<std::string> only_match(std::string_view pattern) {
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (is_one_of(pattern[at], "*?[")) return std::nullopt;
    if (pattern[at] == '\\' && at + 1 < pattern.size()) ++at;
    text += pattern[at];
  }
  return text;
}

/// Finds the pieces of one text that a pattern matches.
class Matcher {
 public:
  Matcher(const std::string& text, const std::string& pattern, Budget& budget)
      : text_(text), pattern_(pattern), literal_(only_match(pattern)), budget_(budget) {
    budget.scan(text.size() + pattern.size());
  }

  bool can_tell() const {
    return !first_hole(text_) && !first_hole(pattern_) && pattern_.size() <= kLongestPattern &&
           (literal_ || text_.size() <= kLongestEditedText);
  }

  /// The length of a match that begins at `start`, or else ends where the text does.
  std::optional<size_t> length(std::optional<size_t> start, bool longest) const {
    const size_t most = text_.size() - start.value_or(0);
    const auto piece = [&](size_t size) {
      return std::string_view(text_).substr(start.value_or(text_.size() - size), size);
    };
    if (literal_) {
      const bool is_there = literal_->size() <= most && piece(literal_->size()) == *literal_;
      return is_there ? std::optional(literal_->size()) : std::nullopt;
    }
    for (size_t tried = 0; tried <= most; ++tried) {
      const size_t size = longest ? most - tried : tried;
      budget_.copy((size + 1) * uint64_t{pattern_.size()});
      if (::fnmatch(pattern_.c_str(), std::string(piece(size)).c_str(), 0) == 0) return size;
    }
    return std::nullopt;
  }

 private:
  const std::string& text_;
  const std::string& pattern_;
  std::optional<std::string> literal_;
  Budget& budget_;
};

/// Counted and stacked repeats and back-references can take the library exponential time.
bool is_tame(const std::string& regex) {
  constexpr int kMostOperators = 16;
  const auto is_wild = [](char letter, char next) {
    return (letter == '\\' && (is_name_character(next) || is_one_of(next, "<>`'"))) ||
           (is_one_of(letter, "*+?^$(|") && is_one_of(next, "*+?"));
  };
  const auto operators =
      std::ranges::count_if(regex, [](char letter) { return is_one_of(letter, "*+?(^$"); });
  return regex.size() <= kLongestPattern && regex.find('{') == std::string::npos &&
         regex.find(")*") == std::string::npos && regex.find(")+") == std::string::npos &&
         operators <= kMostOperators && std::ranges::adjacent_find(regex, is_wild) == regex.end();
}

/// The items of `1..8`, `0..30..10` or `a,b`; none for any other text.
Words brace_items(std::string_view inside, Budget& budget) {
  const std::vector<std::string_view> listed = split(inside, ',');
  if (listed.size() > 1) return {listed.begin(), listed.end()};
  const std::vector<std::string_view> ends = split(inside, '.');
  if (ends.size() != 3 && ends.size() != 5) return {};
  const std::optional<int> first = small_number(ends[0]);
  const std::optional<int> last = small_number(ends[2]);
  const std::optional<int> step = ends.size() == 5 ? small_number(ends[4]) : 1;
  if (!first || !last || !step || !ends[1].empty()) return {};
  const auto is_padded = [](std::string_view end) { return end.size() > 1 && end[0] == '0'; };
  const size_t width =
      is_padded(ends[0]) || is_padded(ends[2]) ? std::max(ends[0].size(), ends[2].size()) : 1;
  const int64_t stride = std::max<int64_t>(std::abs(int64_t{*step}), 1);
  const int64_t count = std::abs(int64_t{*last} - *first) / stride + 1;
  budget.require_room(count * (sizeof(std::string) + width));
  Words items;
  for (int64_t index = 0; index < count; ++index)
    items.push_back(
        fmt::format("{:0{}}", *first + index * stride * (*first < *last ? 1 : -1), width));
  return items;
}

}  // namespace

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (is_one_of(letter, "*?[\\.+^$(){|")) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

Truth matches_pattern(const std::string& text, const std::string& pattern, Budget& budget) {
  if (pattern == "*") return Truth::of(true);
  if (pattern.empty() && is_blank(text)) return Truth::of(true);
  if (first_hole(text) || first_hole(pattern)) return Truth::open(text + pattern);
  if (const auto literal = only_match(pattern)) return Truth::of(text == *literal);
  if (pattern.size() > kLongestPattern) return Truth::open();
  budget.copy(text.size() * uint64_t{pattern.size()});
  return Truth::of(::fnmatch(pattern.c_str(), text.c_str(), 0) == 0);
}

Truth matches_regex(const std::string& text, const std::string& regex, Variables& variables) {
  regex_t compiled;
  if (first_hole(text + regex) || text.size() > kLongestEditedText || !is_tame(regex) ||
      ::regcomp(&compiled, regex.c_str(), REG_EXTENDED) != 0) {
    variables.set_array("BASH_REMATCH", {hole_from(text + regex)});
    return Truth::open(text + regex);
  }
  std::vector<regmatch_t> places(compiled.re_nsub + 1);
  const bool matches = ::regexec(&compiled, text.c_str(), places.size(), places.data(), 0) == 0;
  ::regfree(&compiled);
  variables.budget.scan((text.size() + kLongestPattern) * uint64_t{regex.size()});
  Words groups;
  if (!matches) places.clear();
  for (const regmatch_t& place : places)
    groups.push_back(place.rm_so < 0 ? "" : text.substr(place.rm_so, place.rm_eo - place.rm_so));
  variables.set_array("BASH_REMATCH", std::move(groups));
  return Truth::of(matches);
}

std::string strip_pattern(const std::string& text, std::string_view operation,
                          const std::string& pattern, Budget& budget) {
  const Matcher matcher(text, pattern, budget);
  if (!matcher.can_tell()) return hole_from(text + pattern);
  const bool longest = operation.size() == 2;
  if (operation[0] == '#') return text.substr(matcher.length(0, longest).value_or(0));
  return text.substr(0, text.size() - matcher.length(std::nullopt, longest).value_or(0));
}

std::string replace_pattern(const std::string& text, std::string_view operation,
                            const std::string& pattern, const std::string& other, Budget& budget) {
  const Matcher matcher(text, pattern, budget);
  if (!matcher.can_tell()) return hole_from(text + pattern);
  if (operation == "/#") {
    const std::optional<size_t> length = matcher.length(0, true);
    return length ? other + text.substr(*length) : text;
  }
  if (operation == "/%") {
    const std::optional<size_t> length = matcher.length(std::nullopt, true);
    return length ? text.substr(0, text.size() - *length) + other : text;
  }
  if (text.empty() && !pattern.empty()) return matcher.length(0, true) ? other : text;
  std::string edited;
  for (size_t at = 0; at < text.size();) {
    const size_t length = matcher.length(at, true).value_or(0);
    edited += length == 0 ? std::string_view(text).substr(at, 1) : other;
    at += std::max<size_t>(length, 1);
    budget.require_room(edited.size());
    if (length > 0 && operation == "/") return edited + text.substr(at);
  }
  return edited;
}

Words expand_braces(const std::string& word, Budget& budget) {
  Words words = {""};
  std::string_view rest = word;
  while (!rest.empty()) {
    const size_t close = rest.find('}');
    const size_t open = rest.rfind('{', close);
    const bool is_pair = close != std::string_view::npos && open != std::string_view::npos;
    const Words items =
        is_pair ? brace_items(rest.substr(open + 1, close - open - 1), budget) : Words();
    const size_t length = close == std::string_view::npos ? rest.size() : close + 1;
    const std::string before(rest.substr(0, items.empty() ? length : open));
    const Words ends = items.empty() ? Words{""} : items;
    const size_t bytes = (bytes_of(words) + words.size() * before.size()) * ends.size() +
                         bytes_of(ends) * words.size();
    budget.require_room(bytes);
    budget.scan(bytes);
    Words longer;
    for (const std::string& start : words) {
      for (const std::string& end : ends) longer.emplace_back(start).append(before).append(end);
    }
    words = std::move(longer);
    rest.remove_prefix(length);
  }
  std::erase(words, "");
  return words;
}

}  // namespace meshwright::shell
