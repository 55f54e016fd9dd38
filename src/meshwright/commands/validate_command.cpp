#include "meshwright/commands/validate_command.h"

#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/calibrate/run_table.h"

namespace meshwright {

Options options_of(ValidateCommand& command) {
  Options options("validate", "Predict each run of a table, and compare with what was measured.",
                  R"(echo '{"model": "gpt2", "hardware": {"device": "h20"}, "world": 8, )"
                  R"("seq": 1024, "micro_batch": 8, "global_batch": 512, "step_seconds": 0.8}')"
                  " | meshwright validate -");
  options.add("runs", command.files, "Run tables, one JSON object a line.")
      .path("RUNS")
      .positional()
      .required();
  options
      .add("device", command.device, "A device, such as a calibrated one, in place of each row's.")
      .path("NAME|FILE");
  options.add("leave-models-out", command.leave_models_out,
              "Predict each model with constants fitted anew to the other models' runs alone.");
  options.add("leave-sources-out", command.leave_sources_out,
              "The same for each source: the error to expect on a cluster that is new to the fit.");
  options
      .add("write-ranges", command.write_ranges,
           "With --leave-sources-out, save the widths of ranges that the errors give.")
      .output();
  return options;
}

ValidateResult run(const ValidateCommand& command) {
  if (command.leave_models_out && command.leave_sources_out) {
    throw Error("--leave-models-out and --leave-sources-out are two different tests",
                "give one of them at a time");
  }
  if (!command.write_ranges.empty() && !command.leave_sources_out) {
    throw Error("--write-ranges saves the errors of sources that were left out",
                "add --leave-sources-out");
  }
  MeasurementSet measurements;
  for (const std::string& file : command.files) {
    read_run_table(read_text_file(file), file, command.device, measurements);
  }
  ValidateResult result = command.leave_sources_out
                              ? validate(measurements.runs, LeftOut::sources)
                              : validate(measurements.runs, command.leave_models_out);
  result.warnings = measurements.warnings;
  if (!command.write_ranges.empty())
    write_text_file(command.write_ranges, result.range_widths + "\n");
  return result;
}

void list_fields(Fields& fields, const FittedConstant& constant) {
  fields.name("FittedConstant", "A constant before and after a fit.");
  fields.add("name", constant.name);
  fields.add("before", constant.before);
  fields.add("after", constant.after);
}

void list_fields(Fields& fields, const ErrorSummary& errors) {
  fields.name("ErrorSummary", "Errors as fractions of the measured values.");
  fields.add("name", errors.name);
  fields.add("runs", errors.runs);
  fields.add("mean_error", errors.mean_error);
  fields.add("worst_error", errors.worst_error);
  fields.add("bias", errors.bias);
}

void list_fields(Fields& fields, const PredictedRun& run) {
  fields.name("PredictedRun", "A run's prediction, beside what was measured.");
  fields.add("id", run.id);
  fields.add("step_seconds", run.step_seconds);
  fields.add("step_seconds_range", run.step_seconds_range);
  fields.add("peak_memory_gib", run.peak_memory_gib);
  fields.add("fits", run.fits);
  fields.add("measured_step_seconds", run.measured_step_seconds);
  fields.add("measured_peak_memory_gib", run.measured_peak_memory_gib);
}

void list_fields(Fields& fields, const SweepSummary& sweep) {
  fields.name("SweepSummary", "How far behind a sweep's best run the one ranked first was.");
  fields.add("name", sweep.name);
  fields.add("runs", sweep.runs);
  fields.add("loss", sweep.loss);
}

void list_fields(Fields& fields, const RangeSummary& ranges) {
  fields.name("RangeSummary", "The share of times in their range, and its median high over low.");
  fields.add("held", ranges.held);
  fields.add("median_ratio", ranges.median_ratio);
}

void list_fields(Fields& fields, const ValidationSummary& summary) {
  fields.name("ValidationSummary", "The errors over a table of runs.");
  fields.add("by_grade", summary.by_grade);
  fields.add("by_device", summary.by_device);
  fields.add("by_family", summary.by_family);
  fields.add("memory", summary.memory);
  fields.add("ran", summary.ran);
  fields.add("ran_and_predicted_to_fit", summary.ran_and_predicted_to_fit);
  fields.add("out_of_memory", summary.out_of_memory);
  fields.add("out_of_memory_and_predicted", summary.out_of_memory_and_predicted);
  fields.add("sweeps", summary.sweeps);
  fields.add("overall", summary.overall);
  fields.add("superseded", summary.superseded);
  fields.add("ranges", summary.ranges);
}

void list_fields(Fields& fields, const ValidateResult& result) {
  fields.name("ValidateResult", "Predictions for a table of runs, and their errors.");
  fields.add("runs", result.runs);
  fields.add("summary", result.summary);
  fields.add("fitted", result.fitted);
  fields.add("warnings", result.warnings);
  fields.add("left_out", result.left_out);
}

}  // namespace meshwright
