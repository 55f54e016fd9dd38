#include "meshwright/tasks/faster_options.h"

#include <fmt/format.h>

#include "meshwright/search/fast_paths.h"
#include "meshwright/tasks/describe.h"

namespace meshwright {
namespace {

constexpr double kWorthSaying = 0.97;

}  // namespace

std::optional<std::string> suggest_dispatcher(const Setting& setting, const Plan& plan) {
  if (plan.strategy.ep == 1 || is_flex(setting.job.dispatcher) ||
      setting.cluster.device.vendor != Vendor::nvidia)
    return std::nullopt;
  double seconds_to_beat = kWorthSaying * plan.prediction.step_seconds;
  std::optional<std::string> advice;
  Setting other = setting;
  for (const Dispatcher dispatcher : {Dispatcher::deepep, Dispatcher::hybridep}) {
    other.job.dispatcher = dispatcher;
    const Rules rules = rules_of(other);
    if (!rules.job_problems().empty() || !rules.accepts(plan.strategy)) continue;
    const Prediction prediction = estimator_of(other).predict(plan.strategy);
    if (!prediction.fits || prediction.step_seconds >= seconds_to_beat) continue;
    seconds_to_beat = prediction.step_seconds;
    advice = fmt::format(
        "With --moe-token-dispatcher-type {}, which is installed apart, this plan would take "
        "{} s a step. If you have it, plan again with that option.",
        name_of(dispatcher), rounded_figure(seconds_to_beat));
  }
  return advice;
}

std::optional<std::string> suggest_whole_step_graph(const Setting& setting,
                                                    const StrategyChoices& choices,
                                                    const Plan& plan) {
  const Rules rules = rules_of(setting);
  if (!tries_graphs(rules, choices)) return std::nullopt;
  Strategy captured = plan.strategy;
  captured.cuda_graphs = true;
  captured.cuda_graph_modules = {GraphScope::full_iteration};
  if (!rules.accepts(captured)) return std::nullopt;
  const Prediction prediction = estimator_of(setting).predict(captured);
  if (!prediction.fits || prediction.step_seconds >= kWorthSaying * plan.prediction.step_seconds)
    return std::nullopt;
  return fmt::format(
      "With --cuda-graph-modules full_iteration this plan would take {} s a step, and another may "
      "be faster still. It is not the default, since it turns off the check for NaN{}. To use it, "
      "plan again with that option.",
      rounded_figure(prediction.step_seconds),
      setting.model.experts && !setting.job.pad_experts ? " and can drop tokens" : "");
}

}  // namespace meshwright
