#include "meshwright/frameworks/launch_script.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "meshwright/cluster/environment.h"
#include "meshwright/frameworks/host_groups.h"
#include "meshwright/parallel/sharding.h"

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

std::vector<std::string> needed_exports(const Setting& setting, const Plan& plan) {
  // A mask that changes nothing could only override the one that a scheduler sets.
  const bool is_plain =
      !setting.cluster.device.node.order_matters() &&
      (plan.device_order.empty() || plan.device_order.back() + 1 == std::ssize(plan.device_order));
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

std::string local_ranks_word(const Cluster& cluster, int times) {
  const int usual = ranks_per_host(cluster);
  const int last = cluster.hosts() - 1;
  const int on_last = cluster.size() - last * usual;
  if (on_last == usual) return std::to_string(times * usual);
  return fmt::format("\"$((${{NODE_RANK:?}} == {} ? {} : {}))\"", last, times * on_last,
                     times * usual);
}

std::string torchrun_command(const Cluster& cluster) {
  const std::string ranks = local_ranks_word(cluster);
  if (cluster.hosts() == 1) return "torchrun --standalone --nproc-per-node " + ranks;
  return fmt::format(
      "torchrun --nnodes {} --nproc-per-node {} --node-rank \"${{NODE_RANK:?}}\" \\\n"
      "  --master-addr \"${{MASTER_ADDR:?}}\" --master-port \"${{MASTER_PORT:-29500}}\"",
      cluster.hosts(), ranks);
}

void add_launch_script(const Setting& setting, std::string_view command, Plan& plan) {
  std::string text = "#!/bin/sh\n";
  if (setting.cluster.hosts() > 1)
    text +=
        "# Run it on each node, with NODE_RANK from 0 and the address of node 0 in MASTER_ADDR.\n";
  text += "set -e\nhere=$(dirname \"$0\")\n";
  for (const std::string& line : needed_exports(setting, plan)) text += line + "\n";
  if (offloaded_share(setting.job) > 0) {
    text += fmt::format(
        "# The hosts update the weights, and the launcher would give each rank one thread.\n"
        "export OMP_NUM_THREADS=\"${{OMP_NUM_THREADS:-$((($(nproc) - 1) / {} + 1))}}\"\n",
        ranks_per_host(setting.cluster));
  }
  text += fmt::format("{} \\\n", command);
  // The script may be run from any folder, so it finds the other files beside itself.
  for (std::string line :
       shell_lines(plan.arguments.empty() ? plan.megatron_args : plan.arguments)) {
    for (const auto& [name, contents] : plan.files) {
      if (const size_t at = line.find(" " + name); at != std::string::npos)
        line.replace(at + 1, name.size(), fmt::format("\"$here/{}\"", name));
    }
    text += fmt::format("  {}{}\n", line, line.ends_with('\\') ? "" : " \"$@\"");
  }
  plan.files[kLaunchScript] = std::move(text);
}

}  // namespace meshwright
