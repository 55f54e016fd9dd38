#include "meshwright/report/size_summary.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/report/plan_summary.h"
#include "meshwright/report/training_summary.h"

namespace meshwright {
namespace {

std::string describe_split(const Strategy& strategy) {
  std::string text;
  for (const auto& [name, size] :
       {std::pair{"TP", strategy.tp}, std::pair{"CP", strategy.cp}, std::pair{"PP", strategy.pp},
        std::pair{"EP", strategy.ep}, std::pair{"ETP", strategy.etp}}) {
    if (size > 1) text += fmt::format("{}{} ", name, size);
  }
  return text + fmt::format("DP{}", strategy.dp);
}

bool has_price(const SizeResult& result) {
  return training_on(result.options.front()).cost.has_value();
}

}  // namespace

Training training_on(const SizedPlan& option) {
  return option.plan.training.value_or(Training{});
}

bool is_chosen(const SizeResult& result, const SizedPlan& option) {
  return result.chosen && option.setting.cluster == result.chosen->setting.cluster;
}

std::string describe_sizes(const SizeResult& result) {
  const Setting& setting = result.setting;
  if (result.chosen) {
    return fmt::format("Cheapest within {:g} day{}: {}. {}", result.deadline_days.value_or(0),
                       result.deadline_days == 1 ? "" : "s", describe_setting(setting),
                       describe_training(training_on(*result.chosen)));
  }
  const Training smallest = training_on(result.options.front());
  if (result.options.size() == 1) {
    return fmt::format("One size is worth having: {}. {}", describe_setting(setting),
                       describe_training(smallest));
  }
  return fmt::format("{} tokens of {} on {} take from {} down to {} days. --days X chooses a size.",
                     format_quantity(static_cast<double>(smallest.tokens)), setting.model.name,
                     setting.cluster.device.name, format_days(smallest.days),
                     format_days(training_on(result.options.back()).days));
}

std::optional<std::string> describe_deadline_risk(const SizeResult& result) {
  const auto is_safe = [&](const SizedPlan& option) {
    const Training training = training_on(option);
    return training.days_range.empty() || training.days_range.back() <= result.deadline_days;
  };
  if (!result.chosen || is_safe(*result.chosen)) return std::nullopt;
  const auto safe = std::ranges::find_if(result.options, is_safe);
  return "At the slow end of its range it misses the deadline" +
         (safe == result.options.end()
              ? std::string(", as every listed size does.")
              : fmt::format("; --nodes {} meets it even there.", safe->setting.cluster.hosts()));
}

std::vector<TableRow> size_table(const SizeResult& result) {
  std::vector<TableRow> rows = {{"", "nodes", "devices", "days", "likely", "device hours"}};
  if (has_price(result)) rows[0].emplace_back("cost");
  rows[0].insert(rows[0].end(), {"goodput", "MFU", "split"});
  for (const SizedPlan& option : result.options) {
    const Cluster& cluster = option.setting.cluster;
    const Training training = training_on(option);
    TableRow row = {is_chosen(result, option) ? "*" : "", with_commas(cluster.hosts()),
                    with_commas(cluster.size()),          format_days(training.days),
                    format_days_range(training),          format_amount(training.device_hours)};
    if (training.cost) row.push_back(format_amount(*training.cost));
    row.insert(row.end(), {fmt::format("{:.1f}%", 100 * training.goodput),
                           fmt::format("{:.1f}%", 100 * option.plan.prediction.mfu),
                           describe_split(option.plan.strategy)});
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string size_table_remark(const SizeResult& result) {
  return fmt::format(
      "For the flags, run meshwright plan with the same job and --nodes {}. It "
      "searches further than most rows did, and may find a faster split.{}",
      result.chosen ? std::to_string(result.setting.cluster.hosts()) : "N",
      has_price(result) ? "" : " --price-per-device-hour X adds the cost.");
}

}  // namespace meshwright
