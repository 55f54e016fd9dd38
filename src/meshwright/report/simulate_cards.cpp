#include "meshwright/report/simulate_cards.h"

#include <algorithm>

#include "meshwright/report/axes.h"
#include "meshwright/report/simulate_summary.h"

namespace meshwright::report {
namespace {

/// The first row is the header.
Html plain_table(const std::vector<TableRow>& rows) {
  Html header;
  for (const std::string& cell : rows.front()) header += html("<th>{}</th>", cell);
  Html body;
  for (size_t row = 1; row < rows.size(); ++row) {
    Html cells;
    for (const std::string& cell : rows[row]) cells += html("<td>{}</td>", cell);
    body += html("<tr>{}</tr>", cells);
  }
  return html(R"(<div class="scroll"><table class="plain"><tr>{}</tr>{}</table></div>)", header,
              body);
}

Html speedup_chart(const std::vector<CpSweepRow>& sweep) {
  constexpr double kPitch = 30;
  constexpr double kBar = 20;
  const double height = kPitch * static_cast<double>(sweep.size());
  const Scale scale{0, std::ranges::max(sweep, {}, &CpSweepRow::speedup).speedup};
  Html marks = horizontal_axis(scale, height, "speed-up; grey does not fit") +
               html(R"(<text class="left" x="-8" y="-12">CP</text>)");
  double middle = kPitch / 2;
  for (const CpSweepRow& row : sweep) {
    marks += html(R"(<rect class="{}" width="{:.2f}%" y="{}" height="{}"/>)"
                  R"(<text class="left" x="-8" y="{}">{}</text>)",
                  row.prediction.fits ? "c0" : "idle", scale.percent(row.speedup),
                  middle - kBar / 2, kBar, middle, row.cp);
    middle += kPitch;
  }
  return chart(height, "The speed-up of each row of the table", marks);
}

}  // namespace

Html sweep_card(const SimulateResult& result) {
  if (result.cp_sweep.empty()) return {};
  return card("By context-parallel size", describe_sweep(result.cp_sweep),
              html(R"(<div class="ranking">{}{}</div>)", plain_table(sweep_table(result)),
                   speedup_chart(result.cp_sweep)),
              /*wide=*/true);
}

Html traffic_cards(const SimulateResult& result) {
  const StepReport& report = result.report;
  if (report.traffic.empty()) return {};
  const bool has_links = !report.busiest_links.empty();
  Html cards = card("Bytes sent by all ranks", describe_traffic(report),
                    plain_table(traffic_table(report)), /*wide=*/!has_links);
  if (has_links) {
    cards += card("Busiest links", describe_contention(report),
                  plain_table(busiest_links_table(result)));
  }
  return cards;
}

}  // namespace meshwright::report
