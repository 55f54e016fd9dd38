#include "meshwright/frameworks/planning.h"

#include <algorithm>

#include "meshwright/cluster/environment.h"
#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/host_groups.h"
#include "meshwright/search/search.h"

namespace meshwright {

void settle_job(Setting& setting, Words& warnings) {
  if (const auto settle = code_of(setting.job.framework).settle_job) settle(setting, warnings);
}

void write_launch(const Setting& setting, Plan& plan) {
  const Vendor vendor = setting.cluster.device.vendor;
  // Local ranks and their mask are those of one host, also where a domain has many.
  std::vector<int>& on_host = plan.device_order;
  on_host.resize(std::min<size_t>(on_host.size(), ranks_per_host(setting.cluster)));
  plan.environment = device_environment(vendor, on_host);
  plan.launch_notes = environment_notes(vendor, on_host);
  append(plan.launch_notes, host_group_notes(setting.cluster, plan.strategy));
  if (!profile_of(setting.job).can.has(named_schedule(plan.strategy))) return;
  if (const auto write = code_of(setting.job.framework).write_launch)
    write(setting, profile_of(setting.job), plan);
}

Plan make_plan(const Setting& setting, Estimator& estimator, Strategy strategy,
               Prediction prediction) {
  Plan plan = {.strategy = std::move(strategy)};
  plan.prediction = estimator.complete(plan.strategy, std::move(prediction));
  plan.device_order = setting.cluster.device.node.ids_at(estimator.device_order(plan.strategy));
  write_launch(setting, plan);
  return plan;
}

std::optional<Plan> first_plan(const Setting& setting, const StrategyChoices& choices,
                               int threads) {
  const Space space = space_of(setting, choices);
  SearchResult found =
      search(space, space.branches().legal, {.threads = threads, .breaks_ties = true});
  if (found.best.empty()) return std::nullopt;
  Estimator estimator = estimator_of(setting);
  Candidate& best = found.best.front();
  return make_plan(setting, estimator, std::move(best.strategy), std::move(best.prediction));
}

}  // namespace meshwright
