#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshwright {

using Words = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

/// Every piece between separators, empty ones too. The views point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The runs of characters between white space. The views point into `text`.
std::vector<std::string_view> split_words(std::string_view text);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// `text` in double quotes for a message: shortened, with control characters made visible.
std::string excerpt(std::string_view text);
/// `word` as one word of a POSIX shell command; quoted only where it has to be.
std::string shell_quote(std::string_view word);

/// Whether two names agree but for letter case, and dashes against underscores.
bool same_name(std::string_view left, std::string_view right);
/// The runs of letters and the runs of digits, in lower case: "Qwen3-8B" is qwen, 3, 8 and b.
Words name_parts(std::string_view name);
/// The name that `word` is a typo for or is cut short from, or "". It is never the name of another
/// thing: not h800 for b300, nor deepseek-v2 for deepseek-v3.2.
std::string nearest_name(std::string_view word, const std::vector<std::string>& names);
/// A fix for an unknown name: "did you mean X?" where one is close, else the list of choices.
std::string suggest_name(std::string_view word, const std::vector<std::string>& names);

/// `1,2 3` as three words.
Words split_at_commas(const Words& words);

inline void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

}  // namespace meshwright
