#include "meshwright/frameworks/quirks.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/profiles.h"

namespace meshwright {
namespace {

Words quirks_in(std::string_view text, const Words& inherited) {
  const Json json = Json::parse(text, "profile");
  return read_quirks(JsonField(json, "profile"), inherited);
}

TEST(Quirks, AProfileAddsToThoseOfItsBaseAndDropsSome) {
  EXPECT_EQ(quirks_in(R"({"quirks": ["no KDA", "no --swiglu"], "without_quirks": ["dist_muon"]})",
                      {"dist_muon", "no float8"}),
            (Words{"no float8", "no KDA", "no --swiglu"}));
}

TEST(Quirks, ANameThatWouldDoNothingIsRefused) {
  for (const char* text : {R"({"quirks": ["no KAD"]})", R"({"quirks": ["no --swigloo"]})",
                           R"({"without_quirks": ["no KDA"]})"}) {
    EXPECT_THROW(quirks_in(text, {"dist_muon"}), Error) << text;
  }
}

TEST(Quirks, EachIsOfSomeProfile) {
  for (const std::string_view quirk : kQuirks) {
    EXPECT_TRUE(std::ranges::any_of(all_profiles(), [&](const Profile& profile) {
      return std::ranges::count(profile.quirks, quirk) > 0;
    })) << quirk;
  }
}

}  // namespace
}  // namespace meshwright
