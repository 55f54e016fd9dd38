#include "meshwright/base/text.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

namespace meshwright {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\r\f\v";

char lower_letter(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

char fold_letter(char letter) {
  return letter == '_' ? '-' : lower_letter(letter);
}

bool is_continuation_byte(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : left) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (fold_letter(letter) == fold_letter(right[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kWhiteSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kWhiteSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = lower_letter(letter);
  return lowered;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  size_t start = text.find_first_not_of(kWhiteSpace);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(kWhiteSpace, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(kWhiteSpace, end);
  }
  return words;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  return fmt::format("{}", fmt::join(pieces, separator));
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 120;
  size_t length = std::min(text.size(), kLongest);
  while (length > 0 && length < text.size() && is_continuation_byte(text[length])) --length;
  std::string shown = "\"";
  for (const char letter : text.substr(0, length)) {
    const auto code = static_cast<unsigned char>(letter);
    shown += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return shown + (length < text.size() ? "...\"" : "\"");
}

std::string shell_quote(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

bool same_name(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, fold_letter, fold_letter);
}

std::string nearest_name(std::string_view word, const std::vector<std::string>& names) {
  constexpr size_t kLongestName = 100;
  if (word.empty() || word.size() > kLongestName) return {};
  std::string nearest;
  size_t least = 2 * std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& name : names) {
    // A name cut short ("h100" for "h100-sxm") ranks just ahead of one wrong letter.
    const bool is_prefix = word.size() >= 3 && same_name(word, name.substr(0, word.size()));
    const size_t distance = std::min(2 * edit_distance(word, name), is_prefix ? 1 : SIZE_MAX);
    if (distance < least) {
      least = distance;
      nearest = name;
    }
  }
  return nearest;
}

std::string suggest_name(std::string_view word, const std::vector<std::string>& names) {
  const std::string nearest = nearest_name(word, names);
  return nearest.empty() ? "use one of " + join(names, ", ") : "did you mean " + nearest + "?";
}

Words split_at_commas(const Words& words) {
  std::string text = join(words, " ");
  std::ranges::replace(text, ',', ' ');
  const std::vector<std::string_view> pieces = split_words(text);
  return {pieces.begin(), pieces.end()};
}

}  // namespace meshwright
