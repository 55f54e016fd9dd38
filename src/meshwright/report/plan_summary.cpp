#include "meshwright/report/plan_summary.h"

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/environment.h"

namespace meshwright {
namespace {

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

std::string describe_setting(const Setting& setting) {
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

std::vector<std::string> shell_lines(const std::vector<std::string>& words) {
  constexpr size_t kLineLength = 96;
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
