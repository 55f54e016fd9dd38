#include <algorithm>

#include "meshwright/base/text.h"

namespace meshwright {
namespace {

constexpr size_t kUnrelated = 100;

bool is_numeral(char letter) {
  return letter >= '0' && letter <= '9';
}

/// Counts letters that are added, left out, replaced, or swapped with their neighbour.
size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::vector<size_t>> table(left.size() + 1, std::vector<size_t>(right.size() + 1));
  for (size_t i = 0; i <= left.size(); ++i) {
    for (size_t j = 0; j <= right.size(); ++j) {
      size_t& distance = table[i][j];
      distance = i + j;
      if (i == 0 || j == 0) continue;
      distance = std::min({table[i - 1][j] + 1, table[i][j - 1] + 1,
                           table[i - 1][j - 1] + (left[i - 1] == right[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1])
        distance = std::min(distance, table[i - 2][j - 2] + 1);
    }
  }
  return table.back().back();
}

std::string without_repeats(std::string_view text) {
  std::string kept(text);
  kept.erase(std::unique(kept.begin(), kept.end()), kept.end());
  return kept;
}

/// In a number or a short part, such as the b and the 200 of b200, each character tells things
/// apart, so only a swap or a doubled letter is taken for a typo.
size_t typos_in_part(std::string_view typed, std::string_view known) {
  constexpr size_t kWord = 4;
  constexpr size_t kLongWord = 8;
  const size_t distance = edit_distance(typed, known);
  const size_t length = std::max(typed.size(), known.size());
  const bool is_swap = distance == 1 && std::ranges::is_permutation(typed, known);
  bool is_typo = distance <= (length < kLongWord ? 1 : 2);
  if (is_numeral(known[0]) || is_numeral(typed[0])) {
    is_typo = is_swap;
  } else if (length < kWord) {
    is_typo = (is_swap && length > 2) || without_repeats(typed) == known;
  }
  return distance == 0 || is_typo ? distance : kUnrelated;
}

size_t typos(const Words& typed, const Words& known) {
  if (join(typed, "") == join(known, "")) return 0;
  if (typed.size() != known.size()) return kUnrelated;
  size_t total = 0;
  for (size_t at = 0; at < typed.size(); ++at) total += typos_in_part(typed[at], known[at]);
  return total;
}

/// A number is never completed: h20 is no h200, and glm-4 no glm-4.5.
bool is_cut_short(std::string_view word, std::string_view name) {
  if (word.size() < 3 || !same_name(word, name.substr(0, word.size()))) return false;
  const std::string_view rest = name.substr(word.size());
  return rest.empty() || !(is_numeral(rest[0]) || rest[0] == '.');
}

}  // namespace

Words name_parts(std::string_view name) {
  Words parts;
  bool is_open = false;
  for (const char letter : to_lower(name)) {
    const bool is_kept = is_numeral(letter) || (letter >= 'a' && letter <= 'z');
    if (is_kept && (!is_open || is_numeral(letter) != is_numeral(parts.back()[0])))
      parts.emplace_back();
    if (is_kept) parts.back() += letter;
    is_open = is_kept;
  }
  return parts;
}

std::string nearest_name(std::string_view word, const std::vector<std::string>& names) {
  constexpr size_t kLongestName = 100;
  constexpr size_t kMostTypos = 2;
  if (word.empty() || word.size() > kLongestName) return {};
  const Words typed = name_parts(word);
  std::string nearest;
  size_t fewest = kMostTypos + 1;
  Words completions;
  for (const std::string& name : names) {
    if (is_cut_short(word, name)) completions.push_back(name);
    const size_t count = typos(typed, name_parts(name));
    if (count < fewest) {
      fewest = count;
      nearest = name;
    }
  }
  return nearest.empty() && completions.size() == 1 ? completions.front() : nearest;
}

std::string suggest_name(std::string_view word, const std::vector<std::string>& names) {
  const std::string nearest = nearest_name(word, names);
  return nearest.empty() ? "use one of " + join(names, ", ") : "did you mean " + nearest + "?";
}

}  // namespace meshwright
