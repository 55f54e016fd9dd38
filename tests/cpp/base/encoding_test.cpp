#include "meshwright/base/encoding.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "support/errors.h"

namespace meshwright {
namespace {

using namespace std::string_literals;
using testing::refuses;

TEST(Encoding, FollowsTheByteOrderMark) {
  const DecodingWarnings warnings;
  EXPECT_EQ(decode_text("\uFEFFx\r\ny\rz\u00A0\uFEFF\u663E", "f"), "x\ny\nz \u663E");
  EXPECT_EQ(decode_text("\xFF\xFEx\0\r\0\n\0\xE9\0"s, "f"), "x\n\u00E9");
  EXPECT_EQ(decode_text("\xFE\xFF\0x\xD8\x3D\xDE\x00"s, "f"), "x\U0001F600");
  EXPECT_EQ(decode_text("\xFF\xFE\0\0\0\xF6\x01\0"s, "f"), "\U0001F600");
  EXPECT_EQ(decode_text("\0\0\xFE\xFF\0\x01\xF6\0"s, "f"), "\U0001F600");
  EXPECT_EQ(decode_text("", "f"), "");
  EXPECT_TRUE(warnings.all().empty());
}

TEST(Encoding, WarnsOnceOfEachFileInWhichItReplacedBytes) {
  const DecodingWarnings warnings;
  EXPECT_EQ(decode_text("a\rb\r\ncaf\xE9\n\xFF", "run.sh"), "a\nb\ncaf\uFFFD\n\uFFFD");
  decode_text("a\rb\r\ncaf\xE9\n\xFF", "run.sh");
  {
    const DecodingWarnings inner;
    decode_text("\xE9", "inner.sh");
    EXPECT_EQ(inner.all().size(), 1U);
  }
  EXPECT_EQ(decode_text("cut \xE6\x98", "log"), "cut \uFFFD");
  ASSERT_EQ(warnings.all().size(), 2U);
  EXPECT_TRUE(
      warnings.all()[0].starts_with("run.sh has bytes that are not UTF-8, first on line 3"));
}

TEST(Encoding, NamesWhyItCannotRead) {
  EXPECT_TRUE(refuses([] { decode_text("abc\0def"s, "weights.bin"); }, {"weights.bin", "text"}));
  EXPECT_TRUE(refuses([] { decode_text("{\0}\0"s, "f"); }, {"UTF-16 without a byte-order mark"}));
  EXPECT_TRUE(refuses([] { decode_text("\xFF\xFE\n\0x"s, "f"); }, {"not UTF-16 from line 2"}));
  EXPECT_TRUE(refuses([] { decode_text("\xFE\xFF\xD8\x3D\0x"s, "f"); }, {"not UTF-16"}));
  EXPECT_TRUE(refuses([] { decode_text("\0\0\xFE\xFF\0\x11\0\0"s, "f"); }, {"not UTF-32"}));
}

TEST(Encoding, GivesValidTextOrAnErrorForAnyBytes) {
  EXPECT_TRUE(rc::check([](const std::vector<char>& bytes) {
    const auto mark = *rc::gen::element(""s, "\xFF\xFE"s, "\xFE\xFF"s, "\0\0\xFE\xFF"s);
    try {
      const std::string text = decode_text(mark + std::string(bytes.begin(), bytes.end()), "f");
      RC_ASSERT(valid_utf8(text) == text);
      RC_ASSERT(text.find_first_of("\r\0"s) == std::string::npos);
    } catch (const Error& error) {
      RC_ASSERT(error.message().starts_with("f "));
    }
  }));
}

}  // namespace
}  // namespace meshwright
