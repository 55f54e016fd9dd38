#include "meshwright/commands/plan_text.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/repair/changes.h"
#include "meshwright/report/sharding_summary.h"
#include "meshwright/report/training_summary.h"
#include "meshwright/tasks/describe.h"

namespace meshwright {
namespace {

std::string one_decimal(double value) {
  return fmt::format("{:.1f}", value);
}

void print_launch_script(Terminal& terminal, const Job& job, const Plan& plan) {
  Words names;
  for (const auto& [name, text] : plan.files) names.push_back(name);
  terminal.heading("To run it with " + profile_of(job).title);
  terminal.entry("",
                 fmt::format("--write-launch FOLDER writes {}. Start it with {}:",
                             join(names, ", "), kLaunchScript),
                 2);
  for (const std::string_view line : split(trim(plan.files.at(kLaunchScript)), '\n'))
    terminal.line("  " + std::string(line));
}

TableRow plan_row(const Setting& setting, const Plan& plan, const std::string& label) {
  const Strategy& strategy = plan.strategy;
  const Prediction& prediction = plan.prediction;
  TableRow row = {label};
  for (const int size : {strategy.tp, strategy.cp, strategy.pp, strategy.vpp})
    row.push_back(std::to_string(size));
  if (!is_one_f_one_b(strategy))
    row.back() = fmt::format("{} {}", name_of(strategy.schedule), strategy.vpp);
  if (setting.model.experts)
    row.insert(row.end(), {std::to_string(strategy.ep), std::to_string(strategy.etp)});
  row.insert(row.end(),
             {std::to_string(strategy.dp), std::to_string(strategy.micro_batch),
              format_seconds(prediction.step_seconds),
              with_commas(std::llround(prediction.tokens_per_second / strategy.world_size())),
              one_decimal(100 * prediction.mfu) + "%",
              one_decimal(prediction.peak_memory_gib + prediction.reserve_gib),
              describe_recompute(strategy)});
  return row;
}

/// A long list of modules in the last cell goes on in rows of its own, to stay within a line.
void append_wrapped(TableRow row, std::vector<TableRow>& rows) {
  constexpr size_t kLongestCell = 21;
  while (row.back().size() > kLongestCell) {
    const size_t space = row.back().rfind(' ', kLongestCell);
    TableRow rest(row.size());
    rest.back() = row.back().substr(space + 1);
    row.back().resize(space);
    rows.push_back(std::exchange(row, std::move(rest)));
  }
  rows.push_back(std::move(row));
}

/// The first plan's run in words, and a row for each if there are several.
void print_training(Terminal& terminal, const std::vector<Plan>& plans,
                    const std::vector<std::string>& labels) {
  if (plans.empty()) return;
  const std::optional<Training>& first = plans.front().training;
  if (!first) return;
  terminal.blank();
  terminal.entry("", describe_training(*first) + " " + describe_checkpoints(*first), 2);
  if (plans.size() == 1) return;
  std::vector<TableRow> rows = {{"", "days", "device hours"}};
  if (first->cost) rows[0].emplace_back("cost");
  for (size_t index = 0; index < plans.size(); ++index) {
    const std::optional<Training>& training = plans[index].training;
    if (!training) continue;
    rows.push_back(
        {labels[index], format_days(training->days), format_amount(training->device_hours)});
    if (training->cost) rows.back().push_back(format_amount(*training->cost));
  }
  terminal.table(rows, "l" + std::string(rows[0].size() - 1, 'r'));
}

TableRow memory_row(const Setting& setting, const Strategy& strategy, const RankMemory& memory) {
  int layers = 0;
  for (int stage = 0; stage < std::ssize(strategy.layout); ++stage) {
    if (rank_of_stage(strategy, stage) == memory.pp_rank) layers += strategy.layout[stage].decoders;
  }
  TableRow row = {std::to_string(memory.pp_rank), std::to_string(layers)};
  for (const double gib :
       {memory.weights_gib, memory.gradients_gib, memory.optimizer_gib, memory.activations_gib,
        memory.logits_gib, memory.reserve_gib, needed_gib(memory),
        setting.cluster.device.memory_gib - needed_gib(memory)}) {
    row.push_back(one_decimal(gib));
  }
  return row;
}

}  // namespace

void print_plans(Terminal& terminal, const Setting& setting, const std::vector<Plan>& plans,
                 const std::vector<std::string>& labels) {
  TableRow header = {"", "TP", "CP", "PP", "VPP"};
  if (setting.model.experts) header.insert(header.end(), {"EP", "ETP"});
  header.insert(header.end(), {"DP", "MBS", "step", "tok/s/dev", "MFU", "GiB", "recompute"});
  const bool has_sharding = std::ranges::any_of(plans, [&](const Plan& plan) {
    return report::is_sharding_notable(setting.job, plan.strategy);
  });
  if (has_sharding) header.insert(header.end() - 1, "sharding");
  std::vector<TableRow> rows = {header};
  for (size_t index = 0; index < plans.size(); ++index) {
    TableRow row = plan_row(setting, plans[index], labels[index]);
    if (has_sharding)
      row.insert(row.end() - 1, report::describe_sharding(setting.job, plans[index].strategy));
    append_wrapped(std::move(row), rows);
  }
  terminal.table(rows, "l" + std::string(header.size() - 2, 'r') + "l");
  print_training(terminal, plans, labels);
}

void print_why_and_fix(Terminal& terminal, const Problem& problem) {
  terminal.entry("Why:", problem.message, 5);
  terminal.entry("Fix:", problem.fix, 5);
}

void print_time(Terminal& terminal, const Prediction& prediction, bool trains) {
  constexpr double kBarLength = 50;
  terminal.heading("Where a step's time goes");
  const auto print_part = [&](const TimePart& part, const std::string& indent, char mark) {
    const double share = prediction.step_seconds > 0 ? part.seconds / prediction.step_seconds : 0;
    const std::string bar(std::lround(std::clamp(share, 0.0, 1.0) * kBarLength), mark);
    terminal.line(fmt::format("  {:<22}{:>9}{:>5.0f}%{}{}", indent + part.name,
                              format_seconds(part.seconds), 100 * share, bar.empty() ? "" : "  ",
                              bar));
  };
  const std::vector<TimePart> parts = time_parts(prediction, trains);
  print_part(parts.front(), "", '#');
  for (const TimePart& part : compute_parts(prediction)) print_part(part, "  ", '-');
  for (const TimePart& part : std::span(parts).subspan(1)) print_part(part, "", '#');
}

void print_memory(Terminal& terminal, const Setting& setting, const Plan& plan) {
  constexpr size_t kMostRanksShown = 8;
  const std::vector<RankMemory>& ranks = plan.prediction.memory_by_rank;
  terminal.heading(fmt::format("Where memory goes, in GiB of the device's {:.1f}",
                               setting.cluster.device.memory_gib));
  std::vector<TableRow> rows = {{"pp rank", "layers", "weights", "gradients", "optimizer",
                                 "activations", "logits", "reserve", "total", "free"}};
  const auto fullest = std::ranges::max_element(ranks, {}, needed_gib);
  for (auto rank = ranks.begin(); rank != ranks.end(); ++rank) {
    const bool is_at_an_end = rank - ranks.begin() < 2 || ranks.end() - rank <= 2;
    if (ranks.size() <= kMostRanksShown || is_at_an_end || rank == fullest) {
      rows.push_back(memory_row(setting, plan.strategy, *rank));
      if (rank == fullest && ranks.size() > 1) rows.back().emplace_back("fullest");
    } else if (rows.back().size() > 1) {
      rows.push_back({"..."});
    }
  }
  terminal.table(rows, "rrrrrrrrrrl");
  if (const auto most = plan.prediction.max_routing_imbalance; most && *most > 0) {
    terminal.line(*most >= plan.strategy.ep
                      ? "  It fits at any routing imbalance."
                      : fmt::format("  It fits up to a routing imbalance of {:g}.", *most));
  }
  if (setting.job.swap_optimizer) {
    terminal.line(fmt::format(
        "  Swap frees {:.1f} GiB of a device, and takes {:.1f} GiB of a node's host memory.",
        plan.prediction.swapped_gib, plan.prediction.host_memory_gib));
  } else if (plan.prediction.host_memory_gib > 0) {
    terminal.line(fmt::format("  Offload takes {:.1f} GiB of a node's host memory.",
                              plan.prediction.host_memory_gib));
  }
}

void print_cautions(Terminal& terminal, const Setting& setting, const Plan& plan) {
  if (const auto risk = describe_skew_risk(setting, plan.prediction))
    terminal.paragraph(*risk, Tone::caution);
  if (plan.model_gaps.empty()) return;
  terminal.paragraph(model_gaps_warning(plan), Tone::caution);
  for (const std::string& gap : plan.model_gaps) terminal.entry("  -", gap, 4);
}

void print_launch(Terminal& terminal, const Setting& setting, const Plan& plan) {
  const Job& job = setting.job;
  terminal.list("Before you launch", plan.launch_notes);
  // Megatron's users have scripts of their own, and want the flags.
  if (has_launch_script(plan) && !plan.arguments.empty())
    return print_launch_script(terminal, job, plan);
  if (const std::vector<std::string> exports = needed_exports(setting, plan); !exports.empty()) {
    terminal.heading("Environment");
    for (const std::string& line : exports) terminal.line("  " + line);
  }
  if (!profile_of(job).can.has(named_schedule(plan.strategy))) return;
  if (const Profile& profile = profile_of(job); !profile.how_to_run.empty()) {
    terminal.heading("To run it with " + profile.title);
    terminal.line("  " + profile.how_to_run);
    return;
  }
  for (const auto& [name, text] : plan.files) {
    if (name == kLaunchScript) continue;
    terminal.heading("Save this as " + name);
    for (const std::string_view line : split(trim(text), '\n'))
      terminal.line("  " + std::string(line));
  }
  terminal.heading(fmt::format("Flags for {}", profile_of(job).title));
  for (const std::string& line : shell_lines(plan.megatron_args)) terminal.line("  " + line);
}

}  // namespace meshwright
