#include "meshwright/tasks/simulate.h"

#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/predict/training_step.h"
#include "meshwright/search/layouts.h"
#include "meshwright/search/space.h"
#include "meshwright/tasks/describe.h"
#include "meshwright/tasks/engines.h"

namespace meshwright {
namespace {

/// Says what was filled in, where that is more than the plainest value.
std::vector<std::string> describe_defaults(const StrategyChoices& choices,
                                           const Strategy& strategy) {
  std::vector<std::string> switches;
  const auto note = [&](std::optional<bool> given, bool is_on, const char* name) {
    if (!given && is_on) switches.emplace_back(name);
  };
  const bool has_replicas = strategy.dp * strategy.cp > 1;
  note(choices.sequence_parallel, strategy.sequence_parallel, "sequence parallelism");
  note(choices.distributed_optimizer, strategy.distributed_optimizer && has_replicas,
       "the distributed optimizer");
  note(choices.overlap_tp, strategy.overlap.tp, "TP overlap");
  note(choices.overlap_grad_reduce, strategy.overlap.grad_reduce && has_replicas,
       "overlapped gradient reduction");
  note(choices.overlap_param_gather, strategy.overlap.param_gather && has_replicas,
       "overlapped parameter gathers");
  note(choices.overlap_p2p, strategy.overlap.p2p, "overlapped pipeline transfers");

  std::vector<std::string> notes;
  if (!switches.empty())
    notes.push_back("Not given, and taken as on: " + join(switches, ", ") + ".");
  if (!choices.layout && choices.stage_sizes == StageSizes{} && strategy.pp > 1) {
    notes.emplace_back("No layout was given, so the layers are spread by what they cost.");
  }
  return notes;
}

SimulateResult simulate_choices(Setting setting, const StrategyChoices& choices,
                                std::vector<std::string> warnings, const SimulateOptions& options) {
  SimulateResult result = {.setting = std::move(setting), .warnings = std::move(warnings)};
  apply_options(options, result);
  settle_job(result.setting, result.warnings);
  const auto& [model, cluster, job] = result.setting;
  // A schedule that the framework lacks is still worth a prediction: is it worth porting?
  Profile profile = profile_of(job);
  if (choices.schedule && !is_one_f_one_b({.schedule = *choices.schedule}) &&
      !profile.can.has(*choices.schedule)) {
    profile.can.schedules.push_back(*choices.schedule);
    result.warnings.push_back(fmt::format(
        "{} has no {} schedule. This is what it would take with one, and no launch is written.",
        profile.title, name_of(*choices.schedule)));
  }
  const Space space(Rules(model, cluster, job, profile), choices);
  Strategy strategy = space.stated_strategy();
  Estimator estimator = space.estimator();
  if (strategy.layout.empty()) strategy.layout = fastest_layout(space, estimator, strategy);

  result.plan = make_plan(result.setting, estimator, strategy, estimator.predict(strategy));
  const TrainingStep step(model, cluster, job, space.profile(), strategy,
                          estimator.device_order(strategy));
  if (result.engine == Engine::links) {
    run_programs(write_programs(step), options, result);
  } else {
    result.report = count_traffic(step);
  }
  result.assumptions = list_assumptions(result.setting, estimator, strategy);
  append(result.assumptions, describe_defaults(choices, strategy));
  describe_options(options, result);
  append(result.warnings, list_warnings(result.setting));
  append(result.warnings, space.layout_warnings(strategy.pp));
  if (auto risk = describe_skew_risk(result.setting, result.plan.prediction))
    result.warnings.push_back(std::move(*risk));
  if (!result.plan.prediction.fits) {
    result.problem = {
        "the job does not fit: " + describe_overflow(result.setting, result.plan.prediction),
        "use more recompute, TP, PP or nodes; meshwright plan finds what fits"};
  }
  return result;
}

}  // namespace

SimulateResult simulate(const JobRequest& request, const SimulateOptions& options) {
  std::vector<std::string> warnings;
  Setting setting = resolve_setting(request, &warnings);
  return simulate_choices(std::move(setting), request.choices, std::move(warnings), options);
}

SimulateResult simulate(const Setting& setting, const Strategy& strategy,
                        const SimulateOptions& options) {
  require_valid(setting);
  return simulate_choices(setting, choices_of(strategy), {}, options);
}

}  // namespace meshwright
