#include "meshwright/base/encoding.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include <fmt/format.h>
#include <utf8.h>

#include "meshwright/base/error.h"

namespace meshwright {
namespace {

using namespace std::string_view_literals;

thread_local DecodingWarnings* innermost_warnings = nullptr;

struct WideEncoding {
  std::string_view name;
  std::string_view mark;  ///< It is one code unit long.
  bool is_big_endian;
};

// The first mark begins with the third, so the order matters.
constexpr auto kWideEncodings = std::to_array<WideEncoding>({
    {"UTF-32", "\xFF\xFE\0\0"sv, false},
    {"UTF-32", "\0\0\xFE\xFF"sv, true},
    {"UTF-16", "\xFF\xFE", false},
    {"UTF-16", "\xFE\xFF", true},
});

/// What editors and web pages leave in text, and what stands for it.
constexpr auto kPlainForms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\r\n", "\n"},
    {"\r", "\n"},
    {"\u00A0", " "},
    {"\uFEFF", ""},
});

std::ptrdiff_t last_line_of(std::string_view text) {
  return std::ranges::count(text, '\n') + 1;
}

std::string from_wide(std::string_view bytes, const WideEncoding& encoding,
                      std::string_view source) {
  const size_t width = encoding.mark.size();
  std::u32string units(bytes.size() / width, 0);
  for (size_t at = 0; at < units.size() * width; ++at) {
    const size_t place = encoding.is_big_endian ? width - 1 - at % width : at % width;
    units[at / width] |= char32_t{static_cast<unsigned char>(bytes[at])} << (8 * place);
  }
  std::string text;
  const auto damaged = [&] {
    return Error(fmt::format("{} begins with the byte-order mark of {}, but is not {} from line {}",
                             source, encoding.name, encoding.name, last_line_of(text)),
                 "check that the file is whole, and save it as UTF-8");
  };
  try {
    if (width == 2) {
      utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
    } else {
      utf8::utf32to8(units.begin(), units.end(), std::back_inserter(text));
    }
  } catch (const utf8::exception&) {
    throw damaged();
  }
  if (bytes.size() % width != 0) throw damaged();
  return text;
}

}  // namespace

std::string in_plain_forms(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    const auto form = std::ranges::find_if(
        kPlainForms, [&](const auto& entry) { return text.starts_with(entry.first); });
    const bool is_plain = form == kPlainForms.end();
    plain += is_plain ? text.substr(0, 1) : form->second;
    text.remove_prefix(is_plain ? 1 : form->first.size());
  }
  return plain;
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(text));
  return text;
}

std::string decode_text(std::string_view bytes, std::string_view source) {
  return in_plain_forms(decode_text_as_saved(bytes, source));
}

std::string decode_text_as_saved(std::string_view bytes, std::string_view source) {
  const auto wide = std::ranges::find_if(
      kWideEncodings, [&](const WideEncoding& known) { return bytes.starts_with(known.mark); });
  std::string text =
      wide == kWideEncodings.end() ? std::string(bytes) : from_wide(bytes, *wide, source);
  if (text.find('\0') != std::string::npos) {
    throw Error(fmt::format("{} holds a zero byte, so it is not text, or is UTF-16 without a "
                            "byte-order mark",
                            source),
                "give a text file, saved as UTF-8");
  }
  const auto invalid = utf8::find_invalid(text.begin(), text.end());
  if (invalid == text.end()) return text;

  if (innermost_warnings != nullptr) {
    std::vector<std::string>& warnings = innermost_warnings->warnings_;
    std::string warning = fmt::format(
        "{} has bytes that are not UTF-8, first on line {}, and they were read as \uFFFD; save it "
        "as UTF-8",
        valid_utf8(source), last_line_of(in_plain_forms({text.begin(), invalid})));
    // A command may read one file several times.
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(std::move(warning));
  }
  return valid_utf8(text);
}

DecodingWarnings::DecodingWarnings() : outer_(std::exchange(innermost_warnings, this)) {}

DecodingWarnings::~DecodingWarnings() {
  innermost_warnings = outer_;
}

std::vector<std::string> DecodingWarnings::followed_by(
    const std::vector<std::string>& others) const {
  std::vector<std::string> both = warnings_;
  both.insert(both.end(), others.begin(), others.end());
  return both;
}

}  // namespace meshwright
