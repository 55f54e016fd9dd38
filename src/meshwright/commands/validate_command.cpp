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
  fields.add(
      "name", constant.name,
      "The name of the constant. A device's constants have the names and units of a device file.");
  fields.add("before", constant.before, "Its value before the fit.");
  fields.add("after", constant.after, "Its value after the fit.");
}

void list_fields(Fields& fields, const ErrorSummary& errors) {
  fields.name("ErrorSummary", "Errors as fractions of the measured values.");
  fields.add("name", errors.name, "The set of measurements, such as a device or a grade.");
  fields.add("runs", errors.runs, "The number of measurements.");
  fields.add("mean_error", errors.mean_error, "The mean absolute error; 0.05 is 5%.");
  fields.add("worst_error", errors.worst_error, "The largest absolute error, as a fraction.");
  fields.add("bias", errors.bias,
             "The mean signed error, as a fraction. Above 0, predictions are too high.");
}

void list_fields(Fields& fields, const PredictedRun& run) {
  fields.name("PredictedRun", "A run's prediction, beside what was measured.");
  fields.add("id", run.id, "The run's id in the table.");
  fields.add("step_seconds", run.step_seconds, "The predicted step time, in seconds.");
  fields.add("step_seconds_range", run.step_seconds_range,
             "The low and high ends of its range, in seconds.");
  fields.add("peak_memory_gib", run.peak_memory_gib,
             "The predicted peak of allocated memory, in GiB.");
  fields.add("fits", run.fits, "Whether the run is predicted to fit.");
  fields.add("measured_step_seconds", run.measured_step_seconds,
             "The measured step time, in seconds.");
  fields.add("measured_peak_memory_gib", run.measured_peak_memory_gib,
             "The measured peak of allocated memory, in GiB.");
}

void list_fields(Fields& fields, const SweepSummary& sweep) {
  fields.name("SweepSummary", "How far behind a sweep's best run the one ranked first was.");
  fields.add("name", sweep.name,
             "The name of the sweep, a set of runs that differ only in strategy.");
  fields.add("runs", sweep.runs, "The number of its runs.");
  fields.add("loss", sweep.loss,
             "The share of the best run's tokens a second that is lost by choosing the run that we "
             "rank first.");
}

void list_fields(Fields& fields, const RangeSummary& ranges) {
  fields.name("RangeSummary", "The share of times in their range, and its median high over low.");
  fields.add("held", ranges.held, "The share of measured step times that lie in their range.");
  fields.add("median_ratio", ranges.median_ratio,
             "The median of a range's high end divided by its low end.");
}

void list_fields(Fields& fields, const ValidationSummary& summary) {
  fields.name("ValidationSummary", "The errors over a table of runs.");
  fields.add("by_grade", summary.by_grade,
             "Errors of the step time for each grade of evidence, A to C.");
  fields.add("by_device", summary.by_device,
             "Errors of the step time for each device, over grades A and B.");
  fields.add("by_family", summary.by_family,
             "Errors of the step time for each family that the table names.");
  fields.add("memory", summary.memory, "Errors of the peak memory.");
  fields.add("ran", summary.ran, "The number of runs that did not run out of memory.");
  fields.add("ran_and_predicted_to_fit", summary.ran_and_predicted_to_fit,
             "How many of those are predicted to fit.");
  fields.add("out_of_memory", summary.out_of_memory, "The number of runs that ran out of memory.");
  fields.add("out_of_memory_and_predicted", summary.out_of_memory_and_predicted,
             "How many of those are predicted not to fit.");
  fields.add("sweeps", summary.sweeps, "How well each sweep of six or more runs was ranked.");
  fields.add("overall", summary.overall, "Errors of the step time over grades A and B.");
  fields.add("superseded", summary.superseded,
             "Errors of the runs that were repeated under later software. The other summaries of "
             "step times omit them.");
  fields.add("ranges", summary.ranges, "How well the ranges held the runs of overall.");
}

void list_fields(Fields& fields, const ValidateResult& result) {
  fields.name("ValidateResult", "Predictions for a table of runs, and their errors.");
  fields.add("runs", result.runs, "The prediction for each run, in the table's order.");
  fields.add("summary", result.summary, "The errors over the whole table.");
  fields.add("fitted", result.fitted,
             "If runs were left out, the constants of a fit to all of the runs.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
  fields.add("left_out", result.left_out, "What the fit behind each prediction has not seen.");
}

}  // namespace meshwright
