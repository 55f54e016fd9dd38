#include "meshwright/base/members.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"

namespace meshwright {

void refuse_misspelt_keys(const JsonField& object, const std::vector<std::string>& absent,
                          const std::vector<std::string>& present) {
  if (absent.empty()) return;
  for (const std::string& key : object.keys()) {
    if (std::ranges::any_of(present,
                            [&](const std::string& known) { return same_name(known, trim(key)); }))
      continue;
    // Between short keys, such as tp and cp, one letter is all the difference.
    constexpr size_t kShortestToSuspect = 5;
    const std::string meant = key.size() < kShortestToSuspect ? "" : nearest_name(key, absent);
    if (meant.size() < kShortestToSuspect) continue;
    throw Error(fmt::format("{} has the unknown key {}", object.where(), excerpt(key)),
                fmt::format("did you mean {}?", meant));
  }
}

}  // namespace meshwright
