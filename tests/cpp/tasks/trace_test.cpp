#include "meshwright/report/trace.h"

#include <gtest/gtest.h>

#include "meshwright/base/json.h"

namespace meshwright {
namespace {

TEST(Trace, HasATrackForEachStreamAndKeepsNamesAsText) {
  const std::string odd = "</script><b>\"\\\n";
  const Json file = Json::parse(
      trace_json(
          {{0, 3, "compute", {{odd, 0.5, 0.75, 0}}}, {0, 3, "tp", {{"all-gather", 1, 2, 1}}}}, odd),
      "trace");
  const JsonField trace(file, "trace");
  EXPECT_EQ(trace["otherData"]["job"].text(), odd);
  const std::vector<JsonField> events = trace["traceEvents"].items();
  ASSERT_EQ(events.size(), 5U);
  EXPECT_EQ(events[0]["args"]["name"].text(), "rank 0 on device 3");
  EXPECT_EQ(events[2]["name"].text(), odd);
  EXPECT_EQ(events[2]["ts"].real(0, 1e9), 500'000);
  EXPECT_EQ(events[2]["dur"].real(0, 1e9), 250'000);
  EXPECT_EQ(events[3]["args"]["name"].text(), "tp");
  EXPECT_NE(events[4]["tid"].count(0, 9), events[2]["tid"].count(0, 9));
}

}  // namespace
}  // namespace meshwright
