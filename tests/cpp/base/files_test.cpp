#include "meshwright/base/files.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace meshwright {
namespace {

using testing::refuses;

TEST(Files, NamesAFileThatCannotBeRead) {
  EXPECT_TRUE(refuses([] { read_text_file("no/such.json"); }, {"no/such.json", "No such file"}));
  EXPECT_TRUE(refuses([] { read_text_file(MESHWRIGHT_ROOT); }, {"Is a directory"}));
}

TEST(Files, NamesAFileThatCannotBeWritten) {
  EXPECT_TRUE(refuses([] { write_text_file("no/such.json", ""); }, {"no/such.json", "No such"}));
  EXPECT_TRUE(refuses([] { write_text_file("/dev/full", "x"); }, {"free some space"}));
  EXPECT_TRUE(refuses([] { write_text_file("-", ""); }, {"cannot be -", "--json"}));
}

}  // namespace
}  // namespace meshwright
