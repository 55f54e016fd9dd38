#include "meshwright/report/size_report.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "meshwright/report/axes.h"
#include "meshwright/report/job_page.h"
#include "meshwright/report/plan_summary.h"
#include "meshwright/report/size_summary.h"
#include "meshwright/report/training_summary.h"

namespace meshwright {
namespace report {
namespace {

constexpr double kSizeChartHeight = 220;

double cost_or_hours(const SizedPlan& option) {
  const Training training = training_on(option);
  return training.cost > 0.0 ? training.cost.value_or(0) : training.device_hours;
}

/// Each size takes about half the days of the one before, so the axis is logarithmic.
Scale log_days_scale(const SizeResult& result) {
  constexpr double kMargin = 0.15;
  const double shortest = training_on(result.options.back()).days;
  const double longest = training_on(result.options.front()).days;
  return {std::log10(std::min(shortest, result.deadline_days.value_or(shortest))) - kMargin,
          std::log10(std::max(longest, result.deadline_days.value_or(longest))) + kMargin};
}

Html days_axis(const Scale& across, std::optional<double> deadline) {
  Html marks;
  for (auto power = static_cast<int>(std::floor(across.least)); power <= across.most; ++power) {
    for (const int digit : {1, 3}) {
      const double days = digit * std::pow(10, power);
      const double at = across.percent(std::log10(days));
      if (at < 0 || at > 100) continue;
      marks += html(R"(<line class="grid" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)"
                    R"(<text class="middle" x="{0:.2f}%" y="100%" dy="12">{1:g}</text>)",
                    at, days);
    }
  }
  if (deadline) {
    marks += html(R"(<line class="limit" x1="{0:.2f}%" x2="{0:.2f}%" y1="-4" y2="100%"/>)"
                  R"(<text class="limit middle" x="{0:.2f}%" y="-12">deadline</text>)",
                  across.percent(std::log10(*deadline)));
  }
  return marks + html(R"(<text class="middle" x="50%" y="100%" dy="28">days</text>)");
}

Html days_against_cost(const SizeResult& result) {
  const Scale across = log_days_scale(result);
  const Scale up = {
      0, 1.15 * cost_or_hours(*std::ranges::max_element(result.options, {}, cost_or_hours))};
  Html marks = days_axis(across, result.deadline_days);
  for (const double value : up.ticks()) {
    marks += html(R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                  R"(<text class="left" x="-8" y="{0:.2f}%">{1}</text>)",
                  100 - up.percent(value),
                  value < 1000 ? fmt::format("{:g}", value) : format_quantity(value));
  }
  marks += html(R"(<text x="-40" y="-12">{}</text>)",
                training_on(result.options.front()).cost > 0.0 ? "cost" : "device hours");
  bool is_above = true;
  for (const SizedPlan& option : result.options) {
    marks += html(
        R"(<g class="point" aria-current="{0}"><circle cx="{1:.2f}%" cy="{2:.2f}%" r="5"/></g>)"
        R"(<text class="middle" x="{1:.2f}%" y="{2:.2f}%" dy="{3}">{4}</text>)",
        is_chosen(result, option) ? "true" : "false",
        across.percent(std::log10(training_on(option).days)),
        100 - up.percent(cost_or_hours(option)), is_above ? -14 : 15,
        option.setting.cluster.hosts());
    is_above = !is_above;  // So that neighbours' labels do not meet.
  }
  return chart(kSizeChartHeight, "Days against cost, with the nodes of each size", marks);
}

Html sizes_card(const SizeResult& result) {
  const std::vector<TableRow> table = size_table(result);
  Html header;
  for (const std::string& title : table.front()) header += html("<th>{}</th>", title);
  Html rows;
  for (size_t index = 0; index < result.options.size(); ++index) {
    Html cells;
    for (const std::string& cell : table[index + 1]) cells += html("<td>{}</td>", cell);
    rows += html(R"(<tr aria-current="{}">{}</tr>)",
                 is_chosen(result, result.options[index]) ? "true" : "false", cells);
  }
  const std::string remark = result.chosen ? "The rest of this page is for the size with a star."
                                           : size_table_remark(result);
  return card(
      "Days against cost", "Each dot has its number of nodes. " + remark,
      html(R"(<div class="ranking stacked">{}<div class="scroll"><table><thead><tr>{}</tr></thead>)"
           R"(<tbody>{}</tbody></table></div></div>)",
           days_against_cost(result), header, rows),
      /*wide=*/true);
}

}  // namespace
}  // namespace report

std::string html_report(const SizeResult& result) {
  const Setting& setting = result.setting;
  report::JobPage page{
      .verdict = {.command = "size",
                  .answer = "Sizes",
                  .title = setting.model.name + " on " + setting.cluster.device.name,
                  .summary = describe_job(setting)},
      .warnings = result.warnings,
      .assumptions = result.assumptions};
  if (result.problem) {
    page.verdict.tone = Tone::bad;
    page.verdict.answer = "No size";
    page.problems = {*result.problem};
  } else if (result.chosen) {
    page.verdict.answer = "Cheapest that meets the deadline";
    page.verdict.title = describe_setting(setting);
    page.alternatives = {{.setting = setting, .plan = result.chosen->plan}};
  }
  if (auto risk = describe_deadline_risk(result))
    page.warnings.insert(page.warnings.begin(), std::move(*risk));
  if (!result.options.empty()) page.overview = report::sizes_card(result);
  return report::job_document(std::move(page));
}

}  // namespace meshwright
