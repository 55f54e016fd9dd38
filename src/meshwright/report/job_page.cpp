#include "meshwright/report/job_page.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/repair/changes.h"
#include "meshwright/report/node_card.h"
#include "meshwright/report/plan_summary.h"
#include "meshwright/report/sharding_summary.h"
#include "meshwright/report/training_summary.h"

namespace meshwright::report {
namespace {

/// Each adds up to about 200 kB to the page.
constexpr size_t kMostAlternatives = 20;

Html job_tiles(const Alternative& alternative) {
  constexpr double kSecondsInADay = 86400;
  const Prediction& prediction = alternative.plan.prediction;
  const Cluster& cluster = alternative.setting.cluster;
  const double days = 1e12 / prediction.tokens_per_second / kSecondsInADay;
  const std::string time = format_seconds(prediction.step_seconds);
  const std::string whole_days =
      days < 100 ? fmt::format("{:.1f}", days) : with_commas(std::llround(days));
  const std::string range = format_range(prediction);
  return tile(alternative.trains() ? "Step time" : "Latency", time,
              range.empty() ? "" : "likely " + range) +
         tile("Tokens a second", format_quantity(prediction.tokens_per_second),
              with_commas(std::llround(prediction.tokens_per_second /
                                       alternative.plan.strategy.world_size())) +
                  " on each device" +
                  (alternative.trains() && !alternative.plan.training
                       ? "; " + whole_days + " days for 1T"
                       : "")) +
         tile("MFU", fmt::format("{:.1f}%", 100 * prediction.mfu),
              fmt::format("{:.0f} TFLOP/s a device{}", prediction.tflops_per_device,
                          alternative.trains() ? ", as Megatron logs it" : "")) +
         tile("Memory", fmt::format("{:.1f} GiB", alternative.needed_gib()),
              fmt::format("of {:.1f}, with the reserve", cluster.device.memory_gib),
              /*alarming=*/!prediction.fits);
}

Html length_tile(const Training& run) {
  const bool in_hours = run.days < 1;
  const auto number = [&](double days) { return format_days(in_hours ? 24 * days : days); };
  const std::vector<double>& range = run.days_range;
  return tile(
      format_quantity(static_cast<double>(run.tokens)) + " tokens take",
      number(run.days) + (in_hours ? " hours" : " days"),
      range.empty() ? "" : "likely " + number(range.front()) + " to " + number(range.back()));
}

Html training_tiles(const Plan& plan) {
  if (!plan.training) return {};
  const Training& run = *plan.training;
  const std::string hours = format_amount(run.device_hours);
  const bool saves = run.checkpoint_interval_steps < run.steps;
  return html(R"(<div class="tiles">{}{}{}{}</div>)", length_tile(run),
              run.cost ? tile("Cost", format_amount(*run.cost), "for " + hours + " device hours")
                       : tile("Device hours", hours, ""),
              tile("Goodput", fmt::format("{:.1f}%", 100 * run.goodput),
                   fmt::format("{:.1f} failures expected", run.failures)),
              tile(saves ? "Steps between saves" : "Steps, with one save at the end",
                   with_commas(run.checkpoint_interval_steps),
                   "a save takes " + format_seconds(run.checkpoint_seconds)));
}

Html strategy_chips(const Alternative& alternative) {
  const Strategy& strategy = alternative.plan.strategy;
  Html chips;
  const auto add = [&chips](std::string_view name, const auto& value) {
    chips += html("<li>{} <b>{}</b></li>", name, value);
  };
  const Job& job = alternative.setting.job;
  if (alternative.trains()) add("Framework", name_of(job.framework));
  add("TP", strategy.tp);
  add("CP", strategy.cp);
  add("PP", strategy.pp);
  if (strategy.vpp > 1) add("VPP", strategy.vpp);
  if (strategy.schedule != PipelineSchedule::one_f_one_b)
    add("Schedule", name_of(strategy.schedule));
  if (strategy.micro_batch_group_size > 0)
    add("Micro-batch group", strategy.micro_batch_group_size);
  if (alternative.setting.model.experts) {
    add("EP", strategy.ep);
    add("Expert TP", strategy.etp);
  }
  add("DP", strategy.dp);
  if (alternative.trains()) {
    if (is_sharding_notable(job, strategy)) add("Sharding", describe_sharding(job, strategy));
    add("Micro-batch", strategy.micro_batch);
    add("Recompute", describe_recompute(strategy));
  }
  if (strategy.pp > 1) add("Layout", html("<code>{}</code>", format_layout(strategy.layout)));
  return html(R"(<ul class="chips">{}</ul>)", chips);
}

std::string network_remark(const RankGroups& rank_groups, const std::vector<GroupLinks>& on_node) {
  using enum GroupKind;
  std::vector<std::string> names;
  for (const GroupKind kind : {tp, cp, ep, dp, pp}) {
    const int size = rank_groups.group_size(kind);
    if (size > 1 && std::ranges::count(on_node, kind, &GroupLinks::kind) == 0) {
      names.push_back(fmt::format("{} ({} ranks)", name_of(kind), with_commas(size)));
    }
  }
  if (names.empty()) return "";
  return "This is the first node. Groups with one rank a node use only the network: " +
         join(names, ", ") + ".";
}

Html first_node_card(const Alternative& alternative, size_t index) {
  const Topology& node = alternative.setting.cluster.device.node;
  std::vector<int> order = alternative.plan.device_order;
  if (alternative.setting.cluster.hosts_per_domain > 1) {
    // The picture is of a whole domain, whose hosts follow each other.
    order.resize(std::min(node.size(), alternative.plan.strategy.world_size()));
    std::iota(order.begin(), order.end(), 0);
  }
  std::vector<int> positions = order;
  for (int& id : positions) id = node.position_of(id);
  const RankGroups rank_groups(alternative.plan.strategy);
  std::vector<GroupLinks> groups = describe_groups(node, rank_groups, 0, positions);
  if (!alternative.setting.model.experts) {
    constexpr std::array kExpertKinds{GroupKind::etp, GroupKind::etp_ep, GroupKind::edp};
    std::erase_if(groups, [&](const GroupLinks& group) {
      return std::ranges::count(kExpertKinds, group.kind) > 0;
    });
  }
  return node_card(node, 0, {{"", order, groups}}, fmt::format("group{}", index),
                   network_remark(rank_groups, groups));
}

Html launch_card(const Alternative& alternative) {
  const Setting& setting = alternative.setting;
  const Plan& plan = alternative.plan;
  if (!plan.prediction.fits || !alternative.trains()) return {};
  const std::vector<std::string> exports = needed_exports(setting, plan);
  Html body =
      exports.empty() || has_launch_script(plan) ? Html() : code_block("Environment", exports);
  std::vector<std::string> notes = plan.launch_notes;
  for (const auto& [name, text] : plan.files) body += file_block(name, text);
  if (const Profile& profile = profile_of(setting.job); !profile.how_to_run.empty()) {
    notes.push_back(profile.how_to_run);
  } else if (!plan.megatron_args.empty()) {
    body += code_block(fmt::format("Flags for {}", profile_of(setting.job).title),
                       shell_lines(plan.megatron_args));
  }
  return card("Launch", "", body + bullet_list(notes), /*wide=*/true);
}

Html problem_card(const std::vector<Problem>& problems) {
  Html entries;
  for (const Problem& problem : problems) {
    entries += html(R"(<div class="problem"><p><b>Why:</b> {}</p><p><b>Fix:</b> {}</p></div>)",
                    prose(problem.message), prose(problem.fix));
  }
  return entries.empty() ? entries : card("What is wrong", "", entries, /*wide=*/true);
}

}  // namespace

std::string job_document(JobPage page) {
  if (page.alternatives.size() > kMostAlternatives) {
    page.ranking_title +=
        fmt::format(" (the first {} of {})", kMostAlternatives, page.alternatives.size());
    page.alternatives.resize(kMostAlternatives);
  }
  Html headlines;
  Html details;
  for (size_t index = 0; index < page.alternatives.size(); ++index) {
    const Alternative& one = page.alternatives[index];
    const Html shown = shown_for(plan_key(index), index == 0);
    const Html note = one.note.empty() ? Html() : html(R"(<p class="note">{}</p>)", one.note);
    headlines += html(R"(<div class="view"{}>{}<div class="tiles">{}</div>{}</div>)", shown,
                      note + training_tiles(one.plan), job_tiles(one), strategy_chips(one));
    const bool has_pipeline = one.trains() && one.plan.strategy.pp > 1;
    details += html(R"(<div class="view"{}>{}{}{}{}{}{}</div>)", shown, time_card(one),
                    memory_card(one), has_pipeline ? timeline_card(one) : Html(), one.more,
                    first_node_card(one, index), launch_card(one));
  }
  Html body = problem_card(page.problems);
  if (!page.alternatives.empty() && !page.alternatives[0].plan.model_gaps.empty()) {
    body += card("Not quite this model", model_gaps_warning(page.alternatives[0].plan),
                 bullet_list(page.alternatives[0].plan.model_gaps), /*wide=*/true);
  }
  body += headlines;
  if (page.alternatives.size() > 1)
    body += ranking_card(page.alternatives, page.ranking_title, page.ranking_remark);
  body += page.overview + details;
  if (!page.assumptions.empty())
    body += card("Assumptions", "", bullet_list(page.assumptions), /*wide=*/true);
  page.verdict.warnings = std::move(page.warnings);
  return document(page.verdict, body);
}

}  // namespace meshwright::report
