#include "meshwright/commands/calibrate_inputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/calibrate/kernel_tables.h"
#include "meshwright/calibrate/nccl_tests.h"
#include "meshwright/calibrate/run_table.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/commands/plan_file.h"
#include "meshwright/frameworks/launch_file.h"
#include "meshwright/frameworks/megatron/read/log.h"
#include "meshwright/tasks/launch.h"
#include "meshwright/tasks/simulate.h"

namespace meshwright {
namespace {

Cluster given_node(const CalibrateCommand& command, std::vector<std::string>* warnings = nullptr) {
  if (command.cluster.device.empty()) {
    throw Error("the measurements do not say which device they are of",
                "name the one to start from with --device, such as --device h100-sxm");
  }
  ClusterRequest request = command.cluster;
  request.nodes = 1;
  request.devices.reset();
  return resolve_cluster(request, warnings);
}

Run read_planned_run(const CalibrateCommand& command) {
  if (command.plan.empty() || !command.step_seconds) {
    throw Error("--plan and --step-seconds go together: a job, and the time that one step took",
                "give both");
  }
  require_real_in(*command.step_seconds, 1e-4, 1e6, "--step-seconds");
  const SavedPlan saved = load_plan(command.plan);
  const SimulateResult checked = simulate(saved.setting, saved.plan.strategy);
  return {.setting = checked.setting,
          .strategy = checked.plan.strategy,
          .step_seconds = command.step_seconds};
}

Launch read_whole_log(std::string_view text, const std::string& file, const Device& device) {
  try {
    return read_launch(text, file, {.usual_framework = usual_framework(device)});
  } catch (const Error& error) {
    if (error.fix().find("--") == std::string::npos) throw;
    // That fix is an option of check.
    throw Error(fmt::format("{}: {}", file, error.message()),
                "give the log from its argument dump until some iterations have run, or describe "
                "the job in a run table");
  }
}

Run read_logged_run(std::string_view text, const std::string& file, const CalibrateCommand& command,
                    Words& warnings) {
  Cluster cluster = given_node(command);
  const Launch launch = read_whole_log(text, file, cluster.device);
  if (!launch.measured.step_seconds && !launch.measured.step_remark.empty()) {
    throw Error(fmt::format("{} gives no step time: {}", file, launch.measured.step_remark),
                "give a log that ends with some iterations at the full batch size");
  }
  if (!launch.measured.step_seconds || !launch.world_size) {
    throw Error(fmt::format("{} must hold world_size and an `elapsed time per iteration`", file),
                "give the log from its argument dump until some iterations have run");
  }
  cluster = with_devices(cluster, *launch.world_size);
  const PlacedLaunch placed = place_launch(launch, cluster);
  if (!placed.setting_is_valid || !placed.strategy_is_valid) throw Error(placed.problems.front());
  // The fit would attribute to the device whatever is treated as something else.
  for (const std::string& warning : launch.warnings)
    warnings.push_back(fmt::format("{}: {}", file, warning));
  for (const std::string& said : launch.assumptions) {
    if (said.starts_with("The log")) warnings.push_back(fmt::format("{}: {}", file, said));
  }
  for (const auto& part : launch.unmodelled) {
    warnings.push_back(fmt::format(
        "{}: {} is not modelled, so its time is attributed to the device", file, part.name));
  }
  return {.setting = placed.setting,
          .strategy = placed.strategy,
          .step_seconds = launch.measured.step_seconds};
}

/// Warns if `stated` names a built-in kind of device, such as H100, and not that of `device`.
void warn_of_another_device(const std::string& subject, const std::string& stated,
                            const Device& device, MeasurementSet& into) {
  const auto mentions = [&](const std::string& name) {
    return to_lower(stated).find(to_lower(split(name, '-').front())) != std::string::npos;
  };
  if (mentions(device.name) || std::ranges::none_of(built_in_devices(), mentions)) return;
  into.warnings.push_back(fmt::format("{} of {}, but the device that is fitted is {} (--device)",
                                      subject, excerpt(stated), device.name));
}

void read_measurement_file(const std::string& file, const CalibrateCommand& command,
                           MeasurementSet& into) {
  const std::string text = read_log_or_text_file(file);
  if (holds_argument_dump(text)) {
    into.runs.push_back(read_logged_run(text, file, command, into.warnings));
  } else if (is_kernel_table(text)) {
    read_kernel_table(text, file, into);
  } else if (is_run_table(text)) {
    read_run_table(text, file, "", into);
  } else if (is_nccl_tests_output(text)) {
    read_nccl_tests(text, file, command.collective, into);
    warn_of_another_device(file + " is", nccl_tests_card(text), given_node(command).device, into);
  } else {
    throw Error(fmt::format("{} is not a run table, a Megatron log with its argument dump, "
                            "nccl-tests output or a CSV table of kernel times",
                            file),
                "docs/calibrate.md shows each form");
  }
}

/// Calls `visit` with each list of rows, and a function that gives a row's device.
template <class Visit>
void for_each_list(MeasurementSet& set, Visit visit) {
  const auto own = [](const auto& row) { return row.device; };
  visit(set.runs, [](const Run& run) { return run.setting.cluster.device.name; });
  visit(set.collectives, own);
  visit(set.products, own);
  visit(set.attention, own);
}

/// The device to start from. Rows of other devices are dropped from `set`.
Device choose_device(CalibrateCommand command, MeasurementSet& set) {
  std::set<std::string> named;
  for_each_list(set, [&](const auto& rows, auto device_of) {
    for (const auto& row : rows) named.insert(to_lower(device_of(row)));
  });
  named.erase("");
  if (command.cluster.device.empty() && named.size() > 1) {
    throw Error(fmt::format("the measurements are of several devices: {}",
                            join({named.begin(), named.end()}, ", ")),
                "choose one with --device");
  }
  if (command.cluster.device.empty() && !set.runs.empty())
    return host_device(set.runs.front().setting.cluster);
  if (command.cluster.device.empty() && !named.empty()) command.cluster.device = *named.begin();
  Device device = given_node(command, &set.warnings).device;

  if (named.size() == 1)
    warn_of_another_device("the measurements are", *named.begin(), device, set);
  if (named.size() > 1) {
    size_t dropped = 0;
    for_each_list(set, [&](auto& rows, auto device_of) {
      dropped += std::erase_if(rows, [&](const auto& row) {
        return !device_of(row).empty() && !same_name(device_of(row), device.name);
      });
    });
    set.warnings.push_back(fmt::format("left out {} of other devices than {}",
                                       counted(static_cast<int64_t>(dropped), "row"), device.name));
  }
  // The runs keep their own nodes and network, on the device that was asked for.
  for (Run& run : set.runs) {
    Device placed = device;
    placed.node = run.setting.cluster.device.node;
    placed.interconnect.inter_node_gbps = run.setting.cluster.device.interconnect.inter_node_gbps;
    run.setting.cluster.device = placed;
    require_valid(run.setting);
  }
  return device;
}

}  // namespace

CalibrationInputs read_calibration_inputs(const CalibrateCommand& command) {
  MeasurementSet measurements;
  if (!command.plan.empty() || command.step_seconds) {
    measurements.runs.push_back(read_planned_run(command));
  } else if (command.files.empty()) {
    throw Error("there are no measurements to fit to",
                "give a FILE, or --plan plan.json --step-seconds X");
  }
  for (const std::string& file : command.files) read_measurement_file(file, command, measurements);
  Device start = choose_device(command, measurements);
  return {std::move(measurements), std::move(start)};
}

}  // namespace meshwright
