#include <algorithm>
#include <cctype>

#include "meshwright/base/text.h"
#include "meshwright/model/hub.h"

namespace meshwright {

bool is_hub_id(std::string_view name) {
  const auto is_word_letter = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  const auto is_part = [&](std::string_view part) {
    constexpr size_t kLongest = 96;
    return !part.empty() && part.size() <= kLongest && is_word_letter(part.front()) &&
           is_word_letter(part.back()) && std::ranges::all_of(part, [&](char letter) {
             return is_word_letter(letter) || letter == '-' || letter == '.';
           });
  };
  const std::vector<std::string_view> parts = split(name, '/');
  return parts.size() == 2 && std::ranges::all_of(parts, is_part) &&
         !to_lower(name).ends_with(".json");
}

}  // namespace meshwright
