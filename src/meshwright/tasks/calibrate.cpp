#include "meshwright/tasks/calibrate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/calibrate/far_off.h"
#include "meshwright/calibrate/range_fit.h"
#include "meshwright/calibrate/run_fit.h"
#include "meshwright/cluster/collective_timer.h"
#include "meshwright/cluster/device_figures.h"
#include "meshwright/cluster/request.h"
#include "meshwright/workload/blocks/core_attention.h"
#include "meshwright/workload/kernel_timer.h"

namespace meshwright {
namespace {

/// One kind of measurement, and what it may move.
struct FitStage {
  std::string name;
  Evidence evidence;
  double noise;
  /// The log of predicted over measured, for each measurement.
  std::function<std::vector<double>(const Device&)> errors;
  /// Where its measurements are fitted in parts, each with its own figures: the parts, in order.
  std::vector<FitStage> parts;
  bool moves_quantized_rates = false;
};

template <class Row, class Predict>
auto log_errors(const std::vector<Row>& rows, Predict predict) {
  return [&rows, predict](const Device& device) {
    std::vector<double> errors;
    errors.reserve(rows.size());
    for (const Row& row : rows) errors.push_back(std::log(predict(device, row) / row.seconds));
    return errors;
  };
}

double predict_gemm(const Device& device, const ProductTime& row) {
  const KernelTimer kernels(device);
  const NumberFormat format = row.format();
  const double seconds = kernels.seconds(product_operator("", row.m, row.n, row.k, 1, format));
  if (!is_quantized(format)) return seconds;
  // A lone quantized GEMM is timed with the cast of its input.
  return seconds + kernels.seconds(
                       memory_operator("", (kActivationBytes + bytes_of(format)) * row.m * row.k));
}

double predict_attention(const Device& device, const AttentionTime& row) {
  const double depth = row.head_dim + (row.v_head_dim > 0 ? row.v_head_dim : row.head_dim);
  const double token_bytes = 1.0 * row.batch * row.seq_length * depth * kActivationBytes;
  Operator op = attention_operator("", 1.0 * row.batch * row.heads, row.seq_length,
                                   mean_keys(row.seq_length, row.window), depth,
                                   token_bytes * (row.heads + row.kv_heads));
  op.efficiency = attention_shape_speed(device, depth, row.seq_length, row.window);
  return KernelTimer(device).seconds(op);
}

std::vector<double> collective_errors(const Device& device,
                                      const std::vector<CollectiveTime>& rows) {
  std::map<std::pair<int, int>, CollectiveTimer> timers;
  std::vector<double> errors;
  for (const CollectiveTime& row : rows) {
    const auto [timer, is_new] = timers.try_emplace({row.ranks, row.nodes});
    if (is_new) {
      const int per_node = row.ranks / row.nodes;
      std::vector<int> devices(row.ranks);
      for (int rank = 0; rank < row.ranks; ++rank) {
        devices[rank] = rank / per_node * device.node.size() + rank % per_node;
      }
      timer->second = CollectiveTimer(with_hosts({.device = device}, row.nodes), devices);
    }
    errors.push_back(std::log(timer->second.seconds(row.collective, row.bytes) / row.seconds));
  }
  return errors;
}

/// Each run keeps its own nodes and network, and takes the device's fitted constants.
std::vector<double> run_errors(Device device, const std::vector<Run>& runs) {
  std::vector<double> errors;
  for (const Run& run : runs) {
    if (!can_fit_to(run)) continue;
    Cluster cluster = run.setting.cluster;
    for (const DeviceFigure& figure : device_figures()) {
      if (figure.evidence != Evidence::data_sheet) figure.in(cluster.device) = figure.in(device);
    }
    errors.push_back(
        std::log(predict_run(run, cluster).step_seconds / run.step_seconds.value_or(0)));
  }
  return errors;
}

/// How far a figure may plausibly be from its start, as a log; 0 if the stage leaves it alone.
double spread_of(const DeviceFigure& figure, const FitStage& stage) {
  const Evidence evidence = stage.evidence;
  const bool is_quantized_rate = figure.key.starts_with("fp");
  if (evidence == Evidence::gemm_times && is_quantized_rate != stage.moves_quantized_rates)
    return 0;
  if (figure.evidence == evidence) return evidence == Evidence::training_runs ? 0.25 : 0.5;
  // A whole run sees every efficiency, but can hardly tell them apart.
  if (evidence != Evidence::training_runs || !figure.key.ends_with("efficiency")) return 0;
  return figure.key == "gemm_efficiency" ? 0 : figure.key == "network_efficiency" ? 0.2 : 0.1;
}

ErrorSummary summarize_logs(const std::string& name, std::vector<double> errors) {
  for (double& error : errors) error = std::expm1(error);
  return summarize_errors(name, errors);
}

void fit_figures(const FitStage& stage, CalibrateResult& result) {
  const size_t measurements = stage.errors(result.device).size();
  if (measurements == 0) return;
  std::vector<const DeviceFigure*> figures;
  std::vector<Unknown> unknowns;
  for (const DeviceFigure& figure : device_figures()) {
    const double value = figure.in(result.device);
    const double spread = spread_of(figure, stage);
    if (spread == 0 || value == 0) continue;
    figures.push_back(&figure);
    unknowns.push_back({value, value, spread, figure.least, figure.most});
  }
  Device trial = result.device;
  const auto errors_at = [&](const std::vector<double>& values) {
    for (size_t i = 0; i < values.size(); ++i) figures[i]->in(trial) = values[i];
    return stage.errors(trial);
  };
  fit(unknowns, {errors_at, std::vector(measurements, stage.noise)});

  constexpr double kLeastChange = 0.002;
  for (size_t i = 0; i < unknowns.size(); ++i) {
    if (std::abs(std::log(unknowns[i].value / unknowns[i].prior)) < kLeastChange) continue;
    const std::string key(figures[i]->key);
    figures[i]->in(result.device) = unknowns[i].value;
    result.device.sources[key] = "fitted to " + stage.name;
    const auto earlier = std::ranges::find(result.fitted, key, &FittedConstant::name);
    if (earlier == result.fitted.end()) {
      result.fitted.push_back({key, unknowns[i].prior, unknowns[i].value});
    } else {
      earlier->after = unknowns[i].value;
    }
  }
}

/// The fit weighs large errors more than their mean does, so the mean can rise.
void warn_if_worse(const CalibrationErrors& errors, CalibrateResult& result) {
  constexpr double kLeastShownRise = 0.001;
  if (errors.after.mean_error < errors.before.mean_error + kLeastShownRise) return;
  result.warnings.push_back(fmt::format(
      "the fit raised the mean error of the {} from {:.1f}% to {:.1f}%; keep the "
      "device as it was, or measure more rows",
      errors.after.name, 100 * errors.before.mean_error, 100 * errors.after.mean_error));
}

void fit_stage(const FitStage& stage, CalibrateResult& result) {
  const std::vector<double> before = stage.errors(result.device);
  if (before.empty()) return;
  if (stage.parts.empty()) fit_figures(stage, result);
  for (const FitStage& part : stage.parts) fit_figures(part, result);
  const std::vector<double> after = stage.errors(result.device);
  require_plausible({stage.name, stage.evidence, before, after}, result.device.name,
                    result.warnings);
  result.errors.push_back({summarize_logs(stage.name, before), summarize_logs(stage.name, after)});
  warn_if_worse(result.errors.back(), result);
}

void require_possible(const Device& device, const MeasurementSet& measurements) {
  for (const CollectiveTime& row : measurements.collectives) {
    if (row.ranks < 2 || row.ranks % row.nodes != 0 || row.ranks / row.nodes > device.node.size()) {
      throw Error(fmt::format("a collective needs 2 or more ranks, spread evenly over nodes of {} "
                              "devices, but one has {} ranks on {} nodes",
                              device.node.size(), row.ranks, row.nodes),
                  "leave those rows out, or set --devices-per-node");
    }
  }
  for (const ProductTime& row : measurements.products) {
    const NumberFormat format = row.format();
    if (!is_quantized(format) || has_gemms(device, format)) continue;
    const char* peak = format == NumberFormat::nvfp4 ? "fp4_tflops" : "fp8_tflops";
    const bool has_peak = device.*row_of(format).peak_tflops > 0;
    throw Error(fmt::format("there are {} GEMMs, but {} has no {}", row_of(format).name,
                            device.name, has_peak ? "kernels for them" : peak),
                fmt::format("leave those rows out, or add {} to the device file",
                            has_peak ? "the right compute_capability" : peak));
  }
}

void record_accuracy(const Device& start, const MeasurementSet& measurements,
                     CalibrateResult& result) {
  if (std::ranges::none_of(measurements.runs, can_fit_to)) {
    constexpr std::string_view kOutdated = ", before its kernels or links were calibrated";
    if (start.accuracy.runs > 0 && !start.accuracy.method.ends_with(kOutdated))
      result.device.accuracy.method += kOutdated;
    return;
  }
  TraitNames traits;
  for (const Run& run : measurements.runs) {
    if (can_fit_to(run)) traits.merge(calibrated_traits(run));
  }
  const CalibrationErrors& runs = result.errors.back();
  result.device.accuracy = {
      runs.after.runs,
      runs.after.mean_error,
      runs.after.worst_error,
      fmt::format("run{} that it was fitted to", runs.after.runs == 1 ? "" : "s"),
      {traits.begin(), traits.end()}};
}

}  // namespace

CalibrateResult calibrate(const Device& start, const MeasurementSet& measurements) {
  require_possible(start, measurements);
  // Repeated kernels and collectives scatter by some percent; a step time averages that out.
  const auto product_stage = [](const std::vector<ProductTime>& rows, bool quantized) {
    return FitStage{"kernel times of products",
                    Evidence::gemm_times,
                    0.05,
                    log_errors(rows, predict_gemm),
                    {},
                    quantized};
  };
  // A slow kernel that casts a GEMM's input says nothing of the memory's rate, so quantized
  // GEMMs move only their own efficiency.
  std::vector<ProductTime> plain;
  std::vector<ProductTime> quantized;
  for (const ProductTime& row : measurements.products)
    (is_quantized(row.format()) ? quantized : plain).push_back(row);
  FitStage products = product_stage(measurements.products, false);
  products.parts = {product_stage(plain, false), product_stage(quantized, true)};
  const std::vector<FitStage> stages = {
      products,
      {"kernel times of attention", Evidence::attention_times, 0.05,
       log_errors(measurements.attention, predict_attention)},
      {"times of collectives", Evidence::collective_times, 0.05,
       [&](const Device& device) { return collective_errors(device, measurements.collectives); }},
      {"step times", Evidence::training_runs, 0.01,
       [&](const Device& device) { return run_errors(device, measurements.runs); }},
  };
  CalibrateResult result{.device = start, .warnings = measurements.warnings};
  for (const FitStage& stage : stages) fit_stage(stage, result);
  if (result.errors.empty()) {
    throw Error(fmt::format("there is no measured time of {} to fit to", start.name),
                "give runs of grade A or B with step_seconds, or nccl-tests output");
  }
  record_accuracy(start, measurements, result);
  return result;
}

}  // namespace meshwright
