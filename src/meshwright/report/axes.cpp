#include "meshwright/report/axes.h"

#include <algorithm>
#include <cmath>

namespace meshwright::report {
namespace {

constexpr double kLineOfText = 14;

}  // namespace

std::vector<double> Scale::ticks() const {
  const double least_step = (most - least) / 5;
  const double power = std::pow(10, std::floor(std::log10(least_step)));
  double step = 10 * power;
  for (const double multiple : {5, 2, 1}) {
    if (multiple * power >= least_step) step = multiple * power;
  }
  std::vector<double> values;
  const double first = std::ceil(least / step);
  for (int index = 0; (first + index) * step <= most; ++index)
    values.push_back((first + index) * step);
  return values;
}

RankRows::RankRows(int count) : ranks(count) {
  constexpr double kWidestPitch = 44;
  constexpr double kMostHeight = 320;
  constexpr double kUsualHeight = 176;
  pitch =
      std::min(std::clamp(kUsualHeight / ranks, kLineOfText, kWidestPitch), kMostHeight / ranks);
}

double RankRows::thickness() const {
  return 0.8 * pitch;
}

bool RankRows::has_room_for_text() const {
  return pitch >= kLineOfText;
}

Html RankRows::labels() const {
  int stride = 1;
  while (stride * pitch < kLineOfText) stride *= 2;
  Html text;
  for (int rank = 0; rank < ranks; rank += stride) {
    text += html(R"(<text class="left" x="-8" y="{:.1f}">{}</text>)", (rank + 0.5) * pitch, rank);
  }
  return text + html(R"(<text class="left" x="-8" y="-12">rank</text>)");
}

Html horizontal_axis(const Scale& scale, double height, std::string_view title) {
  Html axis;
  for (const double value : scale.ticks()) {
    axis += html(R"(<line class="grid" x1="{0:.2f}%" x2="{0:.2f}%" y2="{1:.0f}"/>)"
                 R"(<text class="middle" x="{0:.2f}%" y="{1:.0f}" dy="12">{2:.5g}</text>)",
                 scale.percent(value), height, value);
  }
  return axis + html(R"(<text class="middle" x="50%" y="{:.0f}" dy="28">{}</text>)", height, title);
}

Html memory_limit(const Scale& scale, double height, double gib) {
  const double at = scale.percent(gib);
  return html(R"(<line class="limit" x1="{0:.2f}%" x2="{0:.2f}%" y1="-4" y2="{1:.0f}"/>)"
              R"(<text class="limit{2}" x="{0:.2f}%" y="-12">device: {3:.1f} GiB</text>)",
              at, height, at > 50 ? " left" : "", gib);
}

Html chart(double height, std::string_view description, const Html& marks) {
  return html(
      R"(<div class="chart"><svg height="{:.0f}" role="img" aria-label="{}">{}</svg></div>)",
      height, description, marks);
}

}  // namespace meshwright::report
