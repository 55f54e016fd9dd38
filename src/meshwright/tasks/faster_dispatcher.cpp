#include "meshwright/tasks/faster_dispatcher.h"

#include <fmt/format.h>

#include "meshwright/tasks/describe.h"

namespace meshwright {

std::optional<std::string> suggest_dispatcher(const Setting& setting, const Plan& plan) {
  if (plan.strategy.ep == 1 || is_flex(setting.job.dispatcher) ||
      setting.cluster.device.vendor != Vendor::nvidia)
    return std::nullopt;
  constexpr double kWorthSaying = 0.97;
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

}  // namespace meshwright
