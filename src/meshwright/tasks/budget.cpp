#include "meshwright/tasks/budget.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/predict/failures.h"
#include "meshwright/tasks/cluster_sizes.h"
#include "meshwright/tasks/saved_state.h"

namespace meshwright {
namespace {

constexpr double kDaySeconds = 86400;
constexpr int64_t kMostTokens = 1'000'000'000'000'000;

/// Llama 3 405B: 419 unexpected interruptions in 54 days on 16,384 H100s (arXiv:2407.21783).
constexpr double kUsualFailureRate = 0.47;
/// The storage of that run sustained 2 TB/s, which is 1 GB/s for each of its 2,048 hosts.
constexpr double kStorageBytesPerSecond = 2e12;
constexpr double kHostStorageBytesPerSecond = 1e9;
/// To notice a failure, replace the host and start the processes. Our assumption.
constexpr double kRelaunchSeconds = 600;

void fill_training(Plan& plan, const Setting& setting, const Budget& budget) {
  if (!plan.prediction.fits) return;
  plan.training = estimate_training(setting, plan.prediction, budget);
  require_an_end(*plan.training, setting.cluster);
}

}  // namespace

void require_valid(const Budget& budget) {
  if (!budget.tokens) {
    if (budget == Budget{}) return;
    throw Error("a price, a failure rate and the times to save and restart need a run's length",
                "add --tokens, such as --tokens 2t");
  }
  require_count_in(*budget.tokens, 1, kMostTokens, "--tokens");
  require_real_in(budget.price_per_device_hour.value_or(0), 0, 1e9, "--price-per-device-hour");
  require_real_in(budget.failures_per_1000_device_days.value_or(0), 0, 1000,
                  "--failures-per-1000-device-days");
  require_real_in(budget.checkpoint_seconds.value_or(0), 0, kDaySeconds, "--checkpoint-seconds");
  require_real_in(budget.restart_seconds.value_or(0), 0, kDaySeconds, "--restart-seconds");
}

Training estimate_training(const Setting& setting, const Prediction& prediction,
                           const Budget& budget) {
  const int devices = setting.cluster.size();
  const int64_t tokens = budget.tokens.value_or(1);
  const int64_t step_tokens = int64_t{setting.job.seq_length} * setting.job.global_batch_size;
  const SavedState state = saved_state(setting.model, setting.job);
  const double bandwidth =
      std::min(kStorageBytesPerSecond, kHostStorageBytesPerSecond * setting.cluster.hosts());
  const double rate = budget.failures_per_1000_device_days.value_or(kUsualFailureRate);
  const FailingRun run = {
      .steps = (tokens + step_tokens - 1) / step_tokens,
      .step_seconds = prediction.step_seconds,
      .save_seconds = budget.checkpoint_seconds.value_or(state.written_bytes / bandwidth),
      .restart_seconds =
          budget.restart_seconds.value_or(kRelaunchSeconds + state.read_bytes / bandwidth),
      .failures_per_second = rate / 1000 * devices / kDaySeconds};
  const int64_t interval = best_interval(run);
  const double seconds = expected_seconds(run, interval);

  Training training = {
      .days = seconds / kDaySeconds,
      .device_hours = seconds / 3600 * devices,
      .goodput = static_cast<double>(run.steps) * run.step_seconds / seconds,
      .checkpoint_interval_seconds = static_cast<double>(interval) * run.step_seconds,
      .checkpoint_interval_steps = interval,
      .checkpoint_seconds = run.save_seconds,
      .checkpoint_gib = state.written_bytes / kGiB,
      .restart_seconds = run.restart_seconds,
      .failures = seconds * run.failures_per_second,
      .tokens = tokens,
      .steps = run.steps};
  if (budget.price_per_device_hour)
    training.cost = *budget.price_per_device_hour * training.device_hours;
  for (const double step_seconds : prediction.step_seconds_range) {
    FailingRun other = run;
    other.step_seconds = step_seconds;
    training.days_range.push_back(expected_seconds(other, best_interval(other)) / kDaySeconds);
  }
  // Where a failure undoes nearly all work, the figures mean nothing and may overflow.
  constexpr double kLeastGoodput = 1e-6;
  if (training.goodput < kLeastGoodput) training.goodput = 0;
  return training;
}

void require_an_end(const Training& training, const Cluster& cluster) {
  if (training.goodput > 0) return;
  throw Error(fmt::format("the run would never end, since its {} devices fail far more often than "
                          "it can restart, take a step and save",
                          with_commas(cluster.size())),
              "check --failures-per-1000-device-days, --restart-seconds and --checkpoint-seconds");
}

std::vector<std::string> budget_assumptions(const Budget& budget) {
  std::vector<std::string> lines;
  if (!budget.failures_per_1000_device_days) {
    lines.push_back(
        fmt::format("The job fails {:g} times in 1,000 device days, as Llama 3 405B did on H100s "
                    "(--failures-per-1000-device-days).",
                    kUsualFailureRate));
  }
  if (!budget.checkpoint_seconds) {
    lines.push_back(
        fmt::format("A save stops training while each node writes its share at {:g} GB/s "
                    "(--checkpoint-seconds).",
                    kHostStorageBytesPerSecond / 1e9));
  }
  if (!budget.restart_seconds) {
    lines.push_back(fmt::format(
        "A restart takes {:g} minutes and the time to read the checkpoint, with a spare node at "
        "hand (--restart-seconds).",
        kRelaunchSeconds / 60));
  }
  lines.emplace_back(
      "Days and cost leave out queueing, evaluation, spare nodes, the first start and the last "
      "save.");
  return lines;
}

void add_training(PlanResult& result, const Budget& budget) {
  require_valid(budget);
  if (!budget.tokens) return;
  const Setting& setting = result.setting;
  for (Plan& one : result.plans) fill_training(one, setting, budget);
  if (auto& part = result.fewer_nodes) fill_training(part->plan, part->setting, budget);
  if (result.shortfall) {
    for (WayToFit& way : result.shortfall->ways)
      fill_training(way.plan, {setting.model, setting.cluster, way.job}, budget);
  }
  append(result.assumptions, budget_assumptions(budget));
}

void add_training(SimulateResult& result, const Budget& budget) {
  require_valid(budget);
  if (!budget.tokens) return;
  if (result.inference) {
    throw Error("--tokens is the length of a training run, but --phase asks for inference",
                "use --new-tokens and --cached-tokens");
  }
  fill_training(result.plan, result.setting, budget);
  append(result.assumptions, budget_assumptions(budget));
}

void add_training(CheckResult& result, const Budget& budget) {
  require_valid(budget);
  if (!budget.tokens) return;
  const Setting& setting = result.setting;
  if (result.current) fill_training(*result.current, setting, budget);
  if (result.best) fill_training(*result.best, setting, budget);
  const auto fill_fix = [&](Fix& fix) {
    const bool is_resized = fix.nodes != setting.cluster.hosts();
    fill_training(fix.plan, is_resized ? on_nodes(setting, fix.nodes) : setting, budget);
  };
  for (Fix& fix : result.fixes) fill_fix(fix);
  if (result.more_nodes) fill_fix(*result.more_nodes);
  append(result.assumptions, budget_assumptions(budget));
}

}  // namespace meshwright
