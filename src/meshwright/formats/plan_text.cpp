#include "meshwright/formats/plan_text.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/environment.h"
#include "meshwright/parallel/rules.h"
#include "meshwright/search/layouts.h"
#include "meshwright/tasks/changes.h"
#include "meshwright/tasks/describe.h"

namespace meshwright {
namespace {

std::string one_decimal(double value) {
  return fmt::format("{:.1f}", value);
}

Page::Row plan_row(const Setting& setting, const Plan& plan, const std::string& label) {
  const Strategy& strategy = plan.strategy;
  const Prediction& prediction = plan.prediction;
  Page::Row row = {label};
  for (const int size : {strategy.tp, strategy.cp, strategy.pp, strategy.vpp})
    row.push_back(std::to_string(size));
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

/// A long list of modules in the last cell goes on in rows of its own, to stay within the page.
void append_wrapped(Page::Row row, std::vector<Page::Row>& rows) {
  constexpr size_t kLongestCell = 21;
  while (row.back().size() > kLongestCell) {
    const size_t space = row.back().rfind(' ', kLongestCell);
    Page::Row rest(row.size());
    rest.back() = row.back().substr(space + 1);
    row.back().resize(space);
    rows.push_back(std::exchange(row, std::move(rest)));
  }
  rows.push_back(std::move(row));
}

Page::Row memory_row(const Setting& setting, const Strategy& strategy, const RankMemory& memory) {
  int layers = 0;
  for (size_t stage = memory.pp_rank; stage < strategy.layout.size(); stage += strategy.pp) {
    layers += strategy.layout[stage].decoders;
  }
  Page::Row row = {std::to_string(memory.pp_rank), std::to_string(layers)};
  for (const double gib :
       {memory.weights_gib, memory.gradients_gib, memory.optimizer_gib, memory.activations_gib,
        memory.logits_gib, memory.reserve_gib, needed_gib(memory),
        setting.cluster.device.memory_gib - needed_gib(memory)}) {
    row.push_back(one_decimal(gib));
  }
  return row;
}

/// Each flag with its values, shell-quoted.
std::vector<std::string> quoted_flags(const std::vector<std::string>& words) {
  std::vector<std::string> flags;
  for (const std::string& word : words) {
    if (flags.empty() || word.starts_with("--")) {
      flags.push_back(shell_quote(word));
    } else {
      flags.back() += " " + shell_quote(word);
    }
  }
  return flags;
}

}  // namespace

std::string describe_placement(const Setting& setting) {
  const Cluster& cluster = setting.cluster;
  return fmt::format("{} on {} x {} ({})", setting.model.name, with_commas(cluster.size()),
                     cluster.device.name, counted(cluster.nodes, "node"));
}

std::string describe_speed(const Prediction& prediction) {
  return fmt::format("{} a step, {} tokens/s, {:.1f}% MFU", format_seconds(prediction.step_seconds),
                     format_quantity(prediction.tokens_per_second), 100 * prediction.mfu);
}

std::string describe_job(const Setting& setting) {
  const Job& job = setting.job;
  const auto active = static_cast<double>(count_active_parameters(setting.model));
  return fmt::format(
      "{} parameters{}; {} of {} a step; {}, {}{}.",
      format_quantity(static_cast<double>(count_parameters(setting.model))),
      setting.model.experts ? fmt::format(" ({} active)", format_quantity(active)) : "",
      counted(job.global_batch_size, "sequence"), counted(job.seq_length, "token"),
      name_of(job.precision), job.optimizer == Optimizer::muon ? "Muon" : "Adam",
      job.swap_optimizer ? " with swap" : "");
}

void print_plans(Page& page, const Setting& setting, const std::vector<Plan>& plans,
                 const std::vector<std::string>& labels) {
  Page::Row header = {"", "TP", "CP", "PP", "VPP"};
  if (setting.model.experts) header.insert(header.end(), {"EP", "ETP"});
  header.insert(header.end(), {"DP", "MBS", "step", "tok/s/dev", "MFU", "GiB", "recompute"});
  std::vector<Page::Row> rows = {header};
  for (size_t index = 0; index < plans.size(); ++index) {
    append_wrapped(plan_row(setting, plans[index], labels[index]), rows);
  }
  page.table(rows, "l" + std::string(header.size() - 2, 'r') + "l");
}

std::vector<TimePart> time_parts(const Prediction& prediction, bool trains) {
  std::vector<TimePart> parts{{"compute", "The model's own arithmetic", prediction.compute_seconds},
                              {"exposed communication", "What overlap does not hide",
                               prediction.exposed_communication_seconds}};
  if (trains) {
    parts.push_back({"pipeline bubble", "Waiting for other stages", prediction.bubble_seconds});
    parts.push_back({"optimizer", "The weight update", prediction.optimizer_seconds});
  } else {
    parts.push_back({"waiting", "For the host, and for other stages", prediction.bubble_seconds});
  }
  return parts;
}

void print_time(Page& page, const Prediction& prediction, bool trains) {
  constexpr double kBarLength = 50;
  page.heading("Where a step's time goes");
  for (const TimePart& part : time_parts(prediction, trains)) {
    const double share = prediction.step_seconds > 0 ? part.seconds / prediction.step_seconds : 0;
    const std::string bar(std::lround(std::clamp(share, 0.0, 1.0) * kBarLength), '#');
    page.line(fmt::format("  {:<22}{:>9}{:>5.0f}%{}{}", part.name, format_seconds(part.seconds),
                          100 * share, bar.empty() ? "" : "  ", bar));
  }
}

void print_memory(Page& page, const Setting& setting, const Plan& plan) {
  constexpr size_t kMostRanksShown = 8;
  const std::vector<RankMemory>& ranks = plan.prediction.memory_by_rank;
  page.heading(fmt::format("Where memory goes, in GiB of the device's {:.1f}",
                           setting.cluster.device.memory_gib));
  std::vector<Page::Row> rows = {{"pp rank", "layers", "weights", "gradients", "optimizer",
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
  page.table(rows, "rrrrrrrrrrl");
  if (const auto most = plan.prediction.max_routing_imbalance; most && *most > 0) {
    page.line(*most >= plan.strategy.ep
                  ? "  It fits at any routing imbalance."
                  : fmt::format("  It fits up to a routing imbalance of {:g}.", *most));
  }
  if (setting.job.swap_optimizer) {
    page.line(fmt::format(
        "  Swap frees {:.1f} GiB of a device, and takes {:.1f} GiB of a node's host memory.",
        plan.prediction.swapped_gib, plan.prediction.host_memory_gib));
  }
}

void print_cautions(Page& page, const Setting& setting, const Plan& plan) {
  if (const auto risk = describe_skew_risk(setting, plan.prediction))
    page.paragraph(*risk, Tone::caution);
  if (plan.model_gaps.empty()) return;
  page.paragraph(kModelGapsWarning, Tone::caution);
  for (const std::string& gap : plan.model_gaps) page.entry("  -", gap, 4);
}

std::vector<std::string> needed_exports(const Setting& setting, const Plan& plan) {
  // A mask that changes nothing could only override the one that a scheduler sets.
  const bool is_plain = !setting.cluster.device.node.order_matters() &&
                        plan.device_order.back() + 1 == std::ssize(plan.device_order);
  std::map<std::string, std::string> needed = plan.environment;
  if (is_plain) {
    for (const auto& [name, value] :
         device_environment(setting.cluster.device.vendor, plan.device_order))
      needed.erase(name);
  }
  return export_lines(needed);
}

void print_launch(Page& page, const Setting& setting, const Plan& plan) {
  const Job& job = setting.job;
  page.list("Before you launch", plan.launch_notes);
  if (const std::vector<std::string> exports = needed_exports(setting, plan); !exports.empty()) {
    page.heading("Environment");
    for (const std::string& line : exports) page.line("  " + line);
  }
  if (job.framework == Framework::pytorch) {
    page.heading(fmt::format("To run it with {}", framework_version(job.framework)));
    page.line(
        "  Save it with --output plan.json, and pass that file to meshwright.parallel.apply_plan.");
    return;
  }
  for (const auto& [name, text] : plan.files) {
    page.heading("Save this as " + name);
    for (const std::string_view line : split(trim(text), '\n')) page.line("  " + std::string(line));
  }
  page.heading(fmt::format("Flags for {}", framework_version(job.framework)));
  for (const std::string& line : shell_lines(plan.megatron_args)) page.line("  " + line);
}

std::vector<std::string> shell_lines(const std::vector<std::string>& words) {
  constexpr size_t kLineLength = Page::kWidth - 4;
  std::vector<std::string> lines;
  for (const std::string& flag : quoted_flags(words)) {
    if (!lines.empty() && lines.back().size() + 1 + flag.size() <= kLineLength) {
      lines.back() += " " + flag;
    } else {
      if (!lines.empty()) lines.back() += " \\";
      lines.push_back(flag);
    }
  }
  return lines;
}

}  // namespace meshwright
