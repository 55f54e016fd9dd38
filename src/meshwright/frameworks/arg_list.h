#pragma once

#include <string>
#include <vector>

#include <fmt/format.h>

namespace meshwright {

/// The words of a command line, added a flag at a time.
struct ArgList {
  std::vector<std::string> words;

  template <class... Values>
  void add(const char* flag, const Values&... values) {
    words.emplace_back(flag);
    (words.push_back(fmt::to_string(values)), ...);
  }

  template <class... Values>
  void add_if(bool wanted, const char* flag, const Values&... values) {
    if (wanted) add(flag, values...);
  }
};

}  // namespace meshwright
