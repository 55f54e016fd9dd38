#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "meshwright/base/text.h"

// The words of a command line: flags, keys and paths.

namespace meshwright {

inline bool is_flag_word(std::string_view word) {
  return word.starts_with("--") && word != "--";
}

inline bool names_python_file(std::string_view word) {
  return word.ends_with(".py") && !is_flag_word(word);
}

/// What follows the last slash.
inline std::string_view file_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

inline std::string with_underscores(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

/// Whether `name` is among `names`, which have spaces between them.
inline bool is_listed(std::string_view names, std::string_view name) {
  return std::ranges::count(split_words(names), name) > 0;
}

inline void add_once(Words& words, std::string word) {
  if (std::ranges::count(words, word) == 0) words.push_back(std::move(word));
}

}  // namespace meshwright
