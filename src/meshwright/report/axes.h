#pragma once

#include <string_view>
#include <vector>

#include "meshwright/report/html.h"

// Charts are SVG with percentages across and pixels down. So they stretch to any screen, while
// their text keeps its size.
namespace meshwright::report {

struct Scale {
  double least = 0;
  double most = 1;

  double percent(double value) const { return 100 * (value - least) / (most - least); }
  /// Up to about five round values.
  std::vector<double> ticks() const;
};

/// The rows of a chart with one for each pipeline rank.
struct RankRows {
  explicit RankRows(int count);

  int ranks;
  double pitch;  ///< Pixels from one row to the next.

  double height() const { return ranks * pitch; }
  double top(int rank) const { return rank * pitch + (pitch - thickness()) / 2; }
  double thickness() const;
  bool has_room_for_text() const;
  /// As many of the ranks' numbers as fit, left of the chart.
  Html labels() const;
};

/// Upright grid lines, with their values below.
Html horizontal_axis(const Scale& scale, double height, std::string_view title);
/// A dashed upright line at a device's memory.
Html memory_limit(const Scale& scale, double height, double gib);
/// `description` is read out in place of the picture.
Html chart(double height, std::string_view description, const Html& marks);

}  // namespace meshwright::report
