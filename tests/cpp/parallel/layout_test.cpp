#include "meshwright/parallel/layout.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "meshwright/parallel/layout_syntax.h"
#include "support/errors.h"

namespace meshwright {
namespace {

using testing::refuses;

TEST(Layout, ExpandsAsMegatronRewrites) {
  using Letters = std::vector<std::string>;
  EXPECT_EQ(expand_layout("E(t*2|)*2,m||L"), (Letters{"Ett", "tt", "m", "", "L"}));
  EXPECT_EQ(expand_layout("(t)*2*3"), Letters{"tttt"});
  EXPECT_EQ(expand_layout("t*1,0x*0"), Letters{std::string(10, 't')});
  EXPECT_EQ(expand_layout("t*\uFF13"), Letters{"ttt"});
}

TEST(Layout, PointsAtTheCharacterInTheUsersString) {
  EXPECT_TRUE(refuses([] { expand_layout("E,t*12|(tx|)*3L"); }, {"\"x\" at position 10"}));
  EXPECT_TRUE(refuses([] { expand_layout("E(tt)|L"); }, {"\"(\" at position 2", "needs a count"}));
  EXPECT_TRUE(refuses([] { expand_layout("Et*2*3L"); }, {"\"*\" at position 5", "one count"}));
  EXPECT_TRUE(refuses([] { expand_layout("t*\uFF13\uFF5CL"); }, {"\"\uFF5C\" at position 4"}));
  EXPECT_TRUE(refuses([] { expand_layout("t*1\u0663"); }, {"\"\u0663\" at position 4"}));
  EXPECT_TRUE(refuses([] { expand_layout("Et\xE9|L"); }, {"\"\uFFFD\" at position 3"}));
}

TEST(Layout, RefusesHugeCountsWithoutExpandingThem) {
  for (const char* text : {"t*999999999", "(t*9999|)*9999", "t*99999999999999999999999999"}) {
    EXPECT_TRUE(refuses([&] { expand_layout(text); }, {"limit"}));
  }
}

TEST(Layout, PrintsTheShortForm) {
  EXPECT_EQ(format_layout(parse_stages("Ettt|(t*2|)*29,m|L", 16, 61, 1)), "Et*3|(tt|)*29m|L");
  EXPECT_EQ(format_layout(parse_stages("E|t|t|L", 4, 2, 0)), "E|t|t|L");
}

TEST(Layout, ReadsBackWhatItPrints) {
  EXPECT_TRUE(rc::check([] {
    const int count = *rc::gen::inRange(1, 40);
    Stages stages(count);
    int layers = 0;
    for (Stage& stage : stages) layers += stage.decoders = *rc::gen::element(0, 2, 2, 2, 11);
    stages.front().embedding = stages.back().loss = true;
    stages.back().mtp = *rc::gen::inRange(0, 4);
    RC_ASSERT(parse_stages(format_layout(stages), count, layers, stages.back().mtp) == stages);
  }));
}

TEST(Layout, WarnsOfAnEmptyStageEvenWhereItIsRefused) {
  std::vector<std::string> warnings;
  EXPECT_TRUE(refuses([&] { parse_stages("Et|(tt|)*29|L", 16, 61, 0, &warnings); },
                      {"59 found, 61 expected", "add 2 t"}));
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(warnings[0].starts_with("stage 30 (pp rank 14, vpp rank 1) is empty"));
}

}  // namespace
}  // namespace meshwright
