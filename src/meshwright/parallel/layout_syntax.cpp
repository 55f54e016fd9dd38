#include "meshwright/parallel/layout_syntax.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <span>

#include <fmt/format.h>
#include <utf8.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

/// Room for the deepest model with a stage for every layer, several times over.
constexpr size_t kLongestLayout = size_t{16} * limits::kLayers;

/// Python reads the digits of every script. These are the ones that a Chinese keyboard types too.
constexpr std::array kDigitZeros = {U'0', U'\uFF10'};

/// One character, which remembers its place in the user's string through every rewriting.
struct Glyph {
  char32_t code = 0;
  int position = 0;

  bool is(char letter) const { return code == static_cast<char32_t>(letter); }

  std::string text() const {
    std::string bytes;
    utf8::append(code, std::back_inserter(bytes));
    return bytes;
  }

  std::optional<size_t> digit() const {
    for (const char32_t zero : kDigitZeros) {
      if (code >= zero && code < zero + 10) return code - zero;
    }
    return std::nullopt;
  }
};
using Glyphs = std::vector<Glyph>;

/// A `*N`.
struct Repeat {
  size_t count = 0;
  size_t end = 0;
};

class LayoutExpander {
 public:
  explicit LayoutExpander(std::string_view text) : text_(valid_utf8(text)) {}

  std::vector<std::string> stages() const {
    std::vector<std::string> stages(1);
    for (const Glyph& glyph : repeat_letters(repeat_groups(without_commas()))) {
      if (glyph.is('|')) {
        stages.emplace_back();
      } else if (glyph.is('E') || glyph.is('t') || glyph.is('m') || glyph.is('L')) {
        stages.back() += static_cast<char>(glyph.code);
      } else {
        refuse(glyph);
      }
    }
    return stages;
  }

 private:
  Glyphs without_commas() const {
    Glyphs glyphs;
    int position = 0;
    for (auto next = text_.begin(); next != text_.end(); ++position) {
      const Glyph glyph{utf8::next(next, text_.end()), position};
      if (!glyph.is(',')) append(glyphs, {&glyph, 1}, 1);
    }
    return glyphs;
  }

  static std::optional<Repeat> repeat_at(const Glyphs& glyphs, size_t star) {
    if (star >= glyphs.size() || !glyphs[star].is('*')) return std::nullopt;
    Repeat repeat{0, star + 1};
    for (; repeat.end < glyphs.size(); ++repeat.end) {
      const std::optional<size_t> digit = glyphs[repeat.end].digit();
      if (!digit) break;
      repeat.count = std::min(repeat.count * 10 + *digit, kLongestLayout + 1);
    }
    return repeat.end > star + 1 ? std::optional(repeat) : std::nullopt;
  }

  Glyphs repeat_groups(const Glyphs& glyphs) const {
    Glyphs result;
    size_t close = 0;
    std::optional<Repeat> repeat;
    for (size_t at = 0; at < glyphs.size();) {
      if (close <= at) {
        for (close = at + 1; close < glyphs.size() && !glyphs[close].is(')');) ++close;
        repeat = repeat_at(glyphs, close + 1);
      }
      if (glyphs[at].is('(') && repeat && close > at + 1) {
        append(result, {&glyphs[at + 1], close - at - 1}, repeat->count);
        at = repeat->end;
      } else {
        append(result, {&glyphs[at++], 1}, 1);
      }
    }
    return result;
  }

  Glyphs repeat_letters(const Glyphs& glyphs) const {
    Glyphs result;
    for (size_t at = 0; at < glyphs.size();) {
      const Repeat repeat = repeat_at(glyphs, at + 1).value_or(Repeat{1, at + 1});
      append(result, {&glyphs[at], 1}, repeat.count);
      at = repeat.end;
    }
    return result;
  }

  void append(Glyphs& result, std::span<const Glyph> piece, size_t count) const {
    if (result.size() + piece.size() * count > kLongestLayout) {
      throw LayoutSyntaxError(
          {fmt::format("layout {} grows past the limit of {} layers and stages at character {}",
                       excerpt(text_), with_commas(kLongestLayout), piece[0].position + 1),
           "use a smaller count after *"},
          piece[0].position);
    }
    for (size_t copy = 0; copy < count; ++copy) {
      result.insert(result.end(), piece.begin(), piece.end());
    }
  }

  [[noreturn]] void refuse(const Glyph& glyph) const {
    std::string fix = "use E (embedding), t (decoder), m (MTP) and L (loss), with | between stages";
    if (glyph.is('(') || glyph.is(')')) {
      fix = "a group needs a count and cannot hold another group: write it like (tt|)*3";
    } else if (glyph.is('*') || glyph.digit()) {
      fix = "one count follows the letter or group that it repeats: write it like t*3 or (tt|)*3";
    }
    throw LayoutSyntaxError({fmt::format("layout {} has the invalid character {} at position {}",
                                         excerpt(text_), excerpt(glyph.text()), glyph.position + 1),
                             fix},
                            glyph.position);
  }

  std::string text_;
};

std::string shorten_stage(std::string_view letters) {
  std::string text;
  while (!letters.empty()) {
    const size_t run = std::min(letters.find_first_not_of(letters[0]), letters.size());
    text += run < 3 ? std::string(run, letters[0]) : fmt::format("{}*{}", letters[0], run);
    letters.remove_prefix(run);
  }
  return text;
}

}  // namespace

std::string clean_layout(std::string_view text) {
  std::string cleaned;
  for (const std::string_view word : split_words(text)) cleaned += word;
  std::erase(cleaned, '\\');
  cleaned.erase(0, cleaned.find_first_not_of("'\""));
  cleaned.erase(cleaned.find_last_not_of("'\"") + 1);
  return cleaned;
}

std::vector<std::string> expand_layout(std::string_view text) {
  return LayoutExpander(text).stages();
}

std::string shorten_layout(const std::vector<std::string>& stages) {
  if (stages.empty()) return {};
  std::string text;
  const size_t last = stages.size() - 1;
  for (size_t first = 0, end = 1; first < last; first = end++) {
    while (end < last && stages[end] == stages[first]) ++end;
    const std::string stage = shorten_stage(stages[first]) + "|";
    const std::string grouped = fmt::format("({})*{}", stage, end - first);
    if (grouped.size() <= stage.size() * (end - first)) {
      text += grouped;
    } else {
      for (size_t copy = first; copy < end; ++copy) text += stage;
    }
  }
  return text + shorten_stage(stages[last]);
}

}  // namespace meshwright
