#include "meshwright/base/json.h"

#include <cmath>

#include <gtest/gtest.h>

#include "support/errors.h"

namespace meshwright {
namespace {

using testing::refuses;

TEST(Json, WritesWhatItRead) {
  const std::string text = R"({"b":[1,2.5,3.0,null],"a":{"x":"NaN, \"q\" ]"},"c":true,"d":[]})";
  const Json value = Json::parse(text, "f");
  EXPECT_EQ(value.dump(), text);
  EXPECT_EQ(Json::parse(value.dump(true), "f").dump(), text);
}

TEST(Json, RefusesToListMoreKeysThanTheLimit) {
  Json::Object members;
  for (int key = 0; key < 8192; ++key) members.emplace_back(std::to_string(key), key);
  const Json most = members;
  EXPECT_EQ(JsonField(most, "f").keys().size(), 8192U);
  members.emplace_back("one more", 0);
  const Json more = members;
  EXPECT_TRUE(refuses([&] { JsonField(more, "f").keys(); }, {"at most 8,192 keys"}));
}

TEST(Json, ReadsPythonWordsCommentsAndTrailingCommas) {
  const Json value = Json::parse("{\"a\": [0, -Infinity, NaN,], // it's\n \"b\": True, }", "f");
  EXPECT_EQ(value.dump(), R"({"a":[0,null,null],"b":true})");
  EXPECT_TRUE(refuses([&] { JsonField(value, "f")["a"].items()[1].real(-1e9, 0); },
                      {"f: a[1]", "finite", "-inf"}));
}

TEST(Json, KeepsEachNonFiniteNumberApartFromNullsAndHugeNumbers) {
  const Json value = Json::parse(
      R"([null, NaN, "null NaN", /* None */ Infinity, None, -Infinity, 1.6e308, -1.7e308])", "f");
  const Json::Array& items = *value.get_if<Json::Array>();
  EXPECT_EQ(value.dump(), R"([null,null,"null NaN",null,null,null,1.6e+308,-1.7e+308])");
  EXPECT_TRUE(items[0].is_null() && items[4].is_null());
  EXPECT_TRUE(std::isnan(*items[1].get_if<double>()));
  EXPECT_EQ(*items[3].get_if<double>(), HUGE_VAL);
  EXPECT_EQ(*items[5].get_if<double>(), -HUGE_VAL);
  for (const char* text : {"[1NaN]", "[NaN0]", "[--Infinity]", "{NaN: 1}", "[nullNaN]"}) {
    EXPECT_TRUE(refuses([&] { Json::parse(text, "f"); }, {"not valid JSON"})) << text;
  }
}

TEST(Json, NamesThePlaceOfAFault) {
  EXPECT_TRUE(refuses([] { Json::parse("{\n\"a\": }", "c.json"); }, {"c.json", "line 2"}));
  EXPECT_TRUE(refuses([] { Json::parse(std::string(100000, '['), "c.json"); }, {"nests deeper"}));
  const Json value = Json::parse(R"({"text": {"Size": "4k", "heads": 0}})", "c.json");
  const JsonField text = JsonField(value, "c.json")["text"];
  EXPECT_EQ(text["size"].count(1, 8192), 4096);
  EXPECT_TRUE(refuses([&] { text["heads"].count(1, 8); }, {"c.json: text.heads", "but is 0"}));
  EXPECT_TRUE(refuses([&] { text["vocab"]; }, {"\"vocab\"", "required"}));
  EXPECT_TRUE(refuses([&] { text.allow_only({"size", "head"}); }, {"did you mean head?"}));
}

}  // namespace
}  // namespace meshwright
