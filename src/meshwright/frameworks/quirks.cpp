#include "meshwright/frameworks/quirks.h"

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/known_flags.h"

namespace meshwright {
namespace {

bool is_known_quirk(const std::string& name) {
  constexpr std::string_view kLacks = "no --";
  return std::ranges::count(kQuirks, name) > 0 ||
         (name.starts_with(kLacks) &&
          find_flag(FlagOwner::megatron, name.substr(kLacks.size())) != nullptr);
}

std::vector<JsonField> listed_under(const JsonField& profile, const char* key) {
  const std::optional<JsonField> list = profile.find(key);
  return list ? list->items() : std::vector<JsonField>();
}

}  // namespace

Words read_quirks(const JsonField& profile, Words inherited) {
  for (const JsonField& dropped : listed_under(profile, "without_quirks")) {
    if (std::erase(inherited, dropped.text()) > 0) continue;
    throw Error(fmt::format("{} is {}, which is no quirk of its base", dropped.where(),
                            excerpt(dropped.text())),
                suggest_name(dropped.text(), inherited));
  }
  for (const JsonField& added : listed_under(profile, "quirks")) {
    if (!is_known_quirk(added.text())) {
      throw Error(
          fmt::format("{} is {}, which no code asks about", added.where(), excerpt(added.text())),
          suggest_name(added.text(), {kQuirks.begin(), kQuirks.end()}));
    }
    inherited.push_back(added.text());
  }
  return inherited;
}

}  // namespace meshwright
