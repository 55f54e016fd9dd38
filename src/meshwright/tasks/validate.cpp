#include "meshwright/tasks/validate.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "meshwright/calibrate/run_fit.h"

namespace meshwright {
namespace {

/// The name without a depth such as "-12L", so that a model's cut-down versions are left out with
/// it.
std::string base_model(const Run& run) {
  const std::string& name = run.setting.model.name;
  const size_t dash = name.rfind('-');
  const bool has_depth = dash != std::string::npos && name.ends_with('L') &&
                         name.find_first_not_of("0123456789", dash + 1) == name.size() - 1;
  return has_depth ? name.substr(0, dash) : name;
}

RunConstants fit_without(const std::vector<Run>& runs, const std::optional<std::string>& model) {
  std::vector<const Run*> kept;
  for (const Run& run : runs) {
    if (can_fit_to(run) && base_model(run) != model) kept.push_back(&run);
  }
  RunConstants constants(runs);
  constants.fit_to(kept);
  return constants;
}

std::vector<Prediction> predict_left_out(const std::vector<Run>& runs,
                                         const RunConstants& from_all) {
  std::set<std::string> models;
  for (const Run& run : runs) {
    if (can_fit_to(run)) models.insert(base_model(run));
  }
  std::map<std::string, std::shared_future<RunConstants>> fits;
  std::vector<std::shared_future<RunConstants>> started;
  const size_t at_once = std::max(1U, std::thread::hardware_concurrency());
  for (const std::string& model : models) {
    if (started.size() >= at_once) started[started.size() - at_once].wait();
    fits[model] =
        started.emplace_back(std::async(std::launch::async, fit_without, std::cref(runs), model));
  }
  std::vector<Prediction> predictions;
  predictions.reserve(runs.size());
  for (const Run& run : runs) {
    const auto fit = fits.find(base_model(run));
    predictions.push_back((fit == fits.end() ? from_all : fit->second.get()).predict(run));
  }
  return predictions;
}

using ErrorsByName = std::map<std::string, std::vector<double>>;

std::vector<ErrorSummary> summarize_each(const ErrorsByName& groups) {
  std::vector<ErrorSummary> summaries;
  for (const auto& [name, errors] : groups) summaries.push_back(summarize_errors(name, errors));
  return summaries;
}

std::vector<SweepSummary> summarize_sweeps(const std::vector<Run>& runs,
                                           const std::vector<Prediction>& predictions) {
  // The predicted and the measured tokens a second of each run.
  std::map<std::string, std::vector<std::pair<double, double>>> sweeps;
  for (size_t i = 0; i < runs.size(); ++i) {
    const std::optional<double> measured = runs[i].step_seconds;
    if (runs[i].sweep.empty() || !measured) continue;
    const double rate = predictions[i].tokens_per_second;
    sweeps[runs[i].sweep].emplace_back(rate, rate * predictions[i].step_seconds / *measured);
  }
  constexpr int kLeastRuns = 6;
  std::vector<SweepSummary> summaries;
  for (const auto& [name, rates] : sweeps) {
    if (std::ssize(rates) < kLeastRuns) continue;
    const double chosen = std::ranges::max(rates, {}, &std::pair<double, double>::first).second;
    const double best = std::ranges::max(rates, {}, &std::pair<double, double>::second).second;
    summaries.push_back({name, static_cast<int>(rates.size()), 1 - chosen / best});
  }
  return summaries;
}

ValidationSummary summarize(const std::vector<Run>& runs,
                            const std::vector<Prediction>& predictions) {
  ValidationSummary summary;
  ErrorsByName by_grade;
  ErrorsByName by_device;
  ErrorsByName by_family;
  std::vector<double> memory;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    const Prediction& prediction = predictions[i];
    if (run.out_of_memory) {
      ++summary.out_of_memory;
      summary.out_of_memory_and_predicted += prediction.fits ? 0 : 1;
    } else if (run.step_seconds || run.peak_memory_gib) {
      ++summary.ran;
      summary.ran_and_predicted_to_fit += prediction.fits ? 1 : 0;
    }
    if (run.peak_memory_gib)
      memory.push_back(prediction.peak_memory_gib / *run.peak_memory_gib - 1);
    if (!run.step_seconds) continue;
    const double error = prediction.step_seconds / *run.step_seconds - 1;
    by_grade[run.grade].push_back(error);
    if (!run.family.empty()) by_family[run.family].push_back(error);
    if (can_fit_to(run)) by_device[run.setting.cluster.device.name].push_back(error);
  }
  summary.by_grade = summarize_each(by_grade);
  summary.by_device = summarize_each(by_device);
  summary.by_family = summarize_each(by_family);
  summary.memory = summarize_errors("peak memory", memory);
  summary.sweeps = summarize_sweeps(runs, predictions);
  return summary;
}

}  // namespace

ErrorSummary summarize_errors(std::string name, const std::vector<double>& errors) {
  ErrorSummary summary{std::move(name), static_cast<int>(errors.size())};
  for (const double error : errors) {
    summary.mean_error += std::abs(error) / summary.runs;
    summary.worst_error = std::max(summary.worst_error, std::abs(error));
    summary.bias += error / summary.runs;
  }
  return summary;
}

ValidateResult validate(const std::vector<Run>& runs, bool leave_models_out) {
  ValidateResult result;
  std::vector<Prediction> predictions;
  if (leave_models_out) {
    const RunConstants from_all = fit_without(runs, std::nullopt);
    result.fitted = from_all.list();
    predictions = predict_left_out(runs, from_all);
  } else {
    for (const Run& run : runs) predictions.push_back(predict_run(run, run.setting.cluster));
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    result.runs.push_back({runs[i].id, predictions[i].step_seconds, predictions[i].peak_memory_gib,
                           predictions[i].fits, runs[i].step_seconds, runs[i].peak_memory_gib});
  }
  result.summary = summarize(runs, predictions);
  return result;
}

}  // namespace meshwright
