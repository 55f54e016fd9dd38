#include "meshwright/shell/slurm.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"

namespace meshwright::shell {
namespace {

using BatchOptions = std::map<std::string_view, std::string_view>;

constexpr std::string_view kDirective = "#SBATCH";

/// The options that are read, each with its short form.
constexpr auto kBatchOptions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"--nodes", "-N"},
    {"--ntasks", "-n"},
    {"--ntasks-per-node", "--tasks-per-node"},
    {"--gpus", "-G"},
    {"--gpus-per-node", ""},
    {"--gpus-per-task", ""},
    {"--gres", ""},
    {"--cpus-per-task", "-c"},
    {"--job-name", "-J"},
});

void add_batch_options(std::string_view line, BatchOptions& options) {
  const std::vector<std::string_view> words = split_words(line.substr(0, line.find('#')));
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool is_long = word->starts_with("--");
    const std::string_view name = word->substr(0, is_long ? word->find('=') : 2);
    const auto known = std::ranges::find_if(kBatchOptions, [&](const auto& option) {
      return option.first == name || option.second == name;
    });
    if (known == kBatchOptions.end()) continue;
    std::string_view value = word->substr(std::min(name.size() + (is_long ? 1 : 0), word->size()));
    if (*word == name && word + 1 != words.end()) value = *++word;
    if (value.size() > 1 && is_one_of(value[0], "\"'")) value = value.substr(1, value.size() - 2);
    options[known->first] = value;
  }
}

std::optional<int> batch_count(std::string_view value, std::string_view option, int most) {
  if (!is_digits(value)) return std::nullopt;
  const int64_t count = to_count(value).value_or(INT64_MAX);
  if (count == 0) return std::nullopt;
  require_count_in(count, 1, most, fmt::format("{} {}", kDirective, option));
  return static_cast<int>(count);
}

/// The 4 of `4` or `h100:4`.
std::string_view after_type(std::string_view value) {
  return value.substr(value.rfind(':') + 1);
}

/// The 8 of `--gres=gpu:a100:8,nvme:1`.
std::string_view devices_of_gres(std::string_view resources) {
  for (const std::string_view resource : split(resources, ',')) {
    const std::string_view kind = resource.substr(0, resource.find(':'));
    if (kind != "gpu" && kind != "npu" && kind != "dcu") continue;
    return is_digits(after_type(resource)) ? after_type(resource) : kind == resource ? "1" : "";
  }
  return "";
}

std::optional<int> whole_quotient(std::optional<int> total, std::optional<int> parts) {
  return total && parts && *total % *parts == 0 ? std::optional(*total / *parts) : std::nullopt;
}

void settle_sizes(BatchOptions& options, BatchRequest& request) {
  const auto count = [&](std::string_view option, int most) {
    return batch_count(after_type(options[option]), option, most);
  };
  const std::string_view nodes = options["--nodes"];
  request.nodes = batch_count(nodes.substr(0, nodes.find('-')), "--nodes", limits::kDevices);
  request.cpus_per_task = count("--cpus-per-task", limits::kDevices);
  request.tasks_per_node = count("--ntasks-per-node", limits::kDevices);
  const std::optional<int> tasks = count("--ntasks", limits::kDevices);
  const std::optional<int> devices = count("--gpus", limits::kDevices);
  if (!request.nodes) request.nodes = whole_quotient(tasks, request.tasks_per_node);
  if (!request.tasks_per_node) request.tasks_per_node = whole_quotient(tasks, request.nodes);

  std::optional<int>& per_node = request.devices_per_node;
  per_node = count("--gpus-per-node", limits::kDevicesPerNode);
  if (!per_node)
    per_node = batch_count(devices_of_gres(options["--gres"]), "--gres", limits::kDevicesPerNode);
  if (!per_node) per_node = whole_quotient(devices, request.nodes);
  const std::optional<int> per_task = count("--gpus-per-task", limits::kDevicesPerNode);
  if (!per_node && per_task && request.tasks_per_node)
    per_node = *per_task * *request.tasks_per_node;
  if (per_node) require_count_in(*per_node, 1, limits::kDevicesPerNode, "#SBATCH's GPUs on a node");
  if (!request.nodes) request.nodes = whole_quotient(devices, per_node);
}

}  // namespace

BatchRequest read_batch_request(std::string_view script) {
  BatchRequest request;
  if (script.find(kDirective) == std::string_view::npos) return request;
  BatchOptions options;
  bool is_past_head = false;
  int number = 0;
  for (const std::string_view line : split(script, '\n')) {
    ++number;
    is_past_head = is_past_head || !(trim(line).empty() || trim(line).starts_with('#'));
    // Those of a here-document are another script's.
    if (is_past_head && line.find("<<") != std::string_view::npos) break;
    if (!line.starts_with(kDirective)) continue;
    BatchOptions late;
    add_batch_options(line.substr(kDirective.size()), is_past_head ? late : options);
    request.is_batch = request.is_batch || !is_past_head;
    late.erase("--job-name");
    if (!late.empty() && request.ignored_line == 0) request.ignored_line = number;
  }
  settle_sizes(options, request);
  request.job_name = options["--job-name"];
  return request;
}

void export_slurm_variables(const BatchRequest& request, Variables& variables) {
  const auto give = [&](std::initializer_list<const char*> names, const std::string& value) {
    for (const char* name : names) variables.provide(name, value);
  };
  const auto give_count = [&](std::initializer_list<const char*> names, std::optional<int> count,
                              std::optional<int> times = 1) {
    if (count && times) give(names, std::to_string(int64_t{*count} * *times));
  };
  give_count({"SLURM_NNODES", "SLURM_JOB_NUM_NODES"}, request.nodes);
  give_count({"SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"}, request.devices_per_node);
  give_count({"SLURM_GPUS"}, request.devices_per_node, request.nodes);
  give_count({"SLURM_NTASKS_PER_NODE"}, request.tasks_per_node);
  give_count({"SLURM_NTASKS", "SLURM_NPROCS"}, request.tasks_per_node, request.nodes);
  give_count({"SLURM_CPUS_PER_TASK"}, request.cpus_per_task);
  if (!request.is_batch) return;
  give({"SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID"}, "0");
  // These are set, to what only the scheduler knows.
  give({"SLURM_JOB_ID", "SLURM_JOBID"}, "1" + unknown_hole("SLURM_JOB_ID"));
  give({"SLURM_JOB_NODELIST", "SLURM_NODELIST"}, "node" + unknown_hole("SLURM_JOB_NODELIST"));
  give({"SLURM_SUBMIT_DIR"}, variables.text("PWD"));
  if (!request.job_name.empty()) give({"SLURM_JOB_NAME"}, request.job_name);
}

}  // namespace meshwright::shell
