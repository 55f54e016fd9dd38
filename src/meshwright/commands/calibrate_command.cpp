#include "meshwright/commands/calibrate_command.h"

#include <fmt/format.h>

#include "meshwright/base/files.h"
#include "meshwright/base/numbers.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/commands/calibrate_inputs.h"

namespace meshwright {

Options options_of(CalibrateCommand& command) {
  Options options(
      "calibrate",
      "Fit a device file to your own measurements, for --device. Its constants stay near "
      "the built-in ones where the measurements say little.",
      "meshwright plan gpt2 --device h20 --nodes 1 --seq-length 1k --global-batch-size 512 "
      "--output plan.json && meshwright calibrate --plan plan.json --step-seconds 0.8 "
      "--output device.json");
  options
      .add("files", command.files,
           "Run tables, Megatron logs, nccl-tests output, or CSV tables of kernel times.")
      .path()
      .positional();
  options.add("plan", command.plan, "A plan that you ran, with --step-seconds.").path();
  options.add("step-seconds", command.step_seconds, "The time that one step of that plan took.");
  options.add("output", command.output, "Where to write the device file.").output();
  options.add("collective", command.collective,
              "What nccl-tests timed, if its output does not say.");
  options.begin_section("The device to start from, where the measurements do not name it");
  options.add("device", command.cluster.device, "A built-in device or a device file.")
      .path("NAME|FILE");
  options.add("devices-per-node", command.cluster.devices_per_node, "If not as in its usual node.");
  options.add("nvlink-domain", command.cluster.nvlink_domain,
              "The devices that one switch joins, if not as usual.");
  options.add("topology", command.cluster.topology, "The node's links, if not the usual ones.")
      .path();
  options.add("inter-node-gbps", command.cluster.inter_node_gbps,
              "Gbit/s of network for each device.");
  return options;
}

CalibrateResult run(const CalibrateCommand& command) {
  const auto [measurements, start] = read_calibration_inputs(command);
  CalibrateResult result = calibrate(start, measurements);
  if (command.output.empty()) {
    result.warnings.emplace_back("no device file was written; add --output device.json");
  } else {
    write_text_file(command.output, device_to_json(result.device).dump(true) + "\n");
  }
  return result;
}

void list_fields(Fields& fields, const CalibrationErrors& errors) {
  fields.name("CalibrationErrors", "The errors on one kind of measurement, around the fit.");
  fields.add("before", errors.before, "The errors with the device as it was given.");
  fields.add("after", errors.after, "The errors with the fitted device.");
}

void list_fields(Fields& fields, const CalibrateResult& result) {
  fields.name("CalibrateResult", "The constants that a fit moved, and the errors around it.");
  fields.add("device", result.device.name, "The name of the fitted device.");
  fields.add("fitted", result.fitted, "The constants that the measurements moved.");
  fields.add("errors", result.errors,
             "One entry for each kind of measurement, such as step times.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
}

void print(Terminal& terminal, const CalibrateResult& result) {
  terminal.paragraph(fmt::format("Calibrated {}: {} moved.", result.device.name,
                                 counted(std::ssize(result.fitted), "constant")),
                     Tone::strong);
  terminal.blank();
  std::vector<TableRow> rows = {
      {"measurements", "rows", "mean error before", "after", "worst after"}};
  for (const CalibrationErrors& errors : result.errors) {
    rows.push_back({errors.before.name, with_commas(errors.before.runs),
                    format_percent(errors.before.mean_error),
                    format_percent(errors.after.mean_error),
                    format_percent(errors.after.worst_error)});
  }
  terminal.table(rows, "lrrrr");
  if (result.fitted.empty()) return;
  terminal.blank();
  print_constants(terminal, result.fitted, "before", "after");
}

}  // namespace meshwright
