#include "meshwright/report/trace.h"

#include <cmath>
#include <iterator>

#include <fmt/format.h>

#include "meshwright/base/json.h"
#include "meshwright/base/units.h"

namespace meshwright {
namespace {

/// Viewers count whole nanoseconds, and hide a span that rounding makes overlap the one before.
double trace_nanoseconds(double seconds) {
  return std::round(seconds * kGiga);
}

}  // namespace

std::string trace_json(const std::vector<engine::Track>& tracks, std::string_view title) {
  std::string events;
  const auto out = std::back_inserter(events);
  int thread = 0;
  int chip = engine::kNone;
  for (const engine::Track& track : tracks) {
    // Process 0 is the kernel's idle task to Perfetto.
    const std::string where = fmt::format(R"("pid":{},"tid":{})", track.chip + 1, ++thread);
    const auto name = [&](std::string_view what, const std::string& text) {
      fmt::format_to(out, R"(,{}{{"ph":"M",{},"name":"{}_name","args":{{"name":{}}}}})", '\n',
                     where, what, Json(text).dump());
    };
    if (track.chip != chip) {
      chip = track.chip;
      name("process", fmt::format("rank {} on device {}", track.chip, track.device));
    }
    name("thread", track.stream);
    for (const engine::Span& span : track.spans) {
      const double start = trace_nanoseconds(span.start_seconds);
      const double length = trace_nanoseconds(span.end_seconds) - start;
      fmt::format_to(out, R"(,{}{{"ph":"X",{},"name":{},"ts":{:.3f},"dur":{:.3f}}})", '\n', where,
                     Json(span.name).dump(), start / 1000, length / 1000);
    }
  }
  if (!events.empty()) events.erase(0, 1);
  return fmt::format(R"({{"displayTimeUnit":"ms","otherData":{{"job":{}}},"traceEvents":[{}]}}{})",
                     Json(title).dump(), events, '\n');
}

}  // namespace meshwright
