#include "meshwright/tasks/plan.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/search/search.h"
#include "meshwright/tasks/cluster_sizes.h"
#include "meshwright/tasks/describe.h"
#include "meshwright/tasks/faster_options.h"
#include "meshwright/tasks/shortfall.h"

namespace meshwright {
namespace {

constexpr int kMostPlans = 10000;

std::vector<Rejection> list_rejections(const Branches& branches, const SearchResult& found) {
  std::vector<Rejection> rejections = {{"slower", found.too_slow}, {"too large", found.too_large}};
  for (const auto& [rule, count] : branches.refused) {
    rejections.push_back({fmt::format("refused, since {}", rule), count});
  }
  std::erase_if(rejections, [](const Rejection& rejection) { return rejection.count == 0; });
  std::ranges::stable_sort(rejections, std::greater{}, &Rejection::count);
  return rejections;
}

void note_faster_options(const Setting& setting, const PlanRequest& request, Plan& best) {
  if (!request.dispatcher) {
    if (auto advice = suggest_dispatcher(setting, best))
      best.launch_notes.push_back(std::move(*advice));
  }
  if (auto advice = suggest_whole_step_graph(setting, request.choices, best))
    best.launch_notes.push_back(std::move(*advice));
}

/// A rack's 72 devices seldom divide a model or a batch, so a round share of each is tried too.
PlanResult plan_with_idle_devices(const Setting& setting, const PlanRequest& request) {
  const std::optional<Cluster> fewer = in_round_shares(setting.cluster);
  if (!fewer) return plan(setting, request);
  const Setting part = {setting.model, *fewer, setting.job};
  const auto can_split = [&](const Setting& one) {
    return !space_of(one, request.choices).branches().problem;
  };
  if (!can_split(part)) return plan(setting, request);
  PlanResult best = plan(part, request);
  if (can_split(setting)) {
    PlanResult whole = plan(setting, request);
    const auto seconds = [](const PlanResult& result) {
      return result.plans.front().prediction.step_seconds;
    };
    if (best.plans.empty() || (!whole.plans.empty() && seconds(whole) <= seconds(best)))
      return whole;
  }
  best.warnings.push_back(
      fmt::format("the plans use {} of the {} devices and leave the others idle, since no plan on "
                  "all of them is as fast; launch with {} hosts",
                  fewer->size(), setting.cluster.size(), fewer->hosts()));
  return best;
}

}  // namespace

PlanResult plan(const PlanRequest& request) {
  std::vector<std::string> warnings;
  PlanResult result = plan_with_idle_devices(resolve_setting(request, &warnings), request);
  append(result.warnings, warnings);
  result.fewer_nodes = find_fewer_nodes(result, request);
  if (result.problem && result.fewer_nodes) {
    const SizedPlan& part = *result.fewer_nodes;
    std::string fix = fmt::format("use --nodes {}, the fastest part of this cluster ({} s a step)",
                                  part.setting.cluster.hosts(),
                                  rounded_figure(part.plan.prediction.step_seconds));
    // A shortfall's advice is for a cluster that is too small, which this one is not.
    result.problem->fix = result.shortfall ? std::move(fix) : fix + ", or " + result.problem->fix;
  }
  return result;
}

PlanResult plan(const Setting& given, const PlanRequest& request) {
  require_valid(given);
  require_count_in(request.top, 1, kMostPlans, "--top");
  require_valid_threads(request.threads);
  PlanResult result = {.setting = given, .warnings = list_warnings(given)};
  settle_job(result.setting, result.warnings);
  const Setting& setting = result.setting;
  const Space space = space_of(setting, request.choices);
  Branches branches = space.branches();
  if (branches.problem && request.choices != StrategyChoices{}) throw Error(*branches.problem);
  const SearchResult found =
      search(space, std::move(branches.legal),
             {request.top, request.exhaustive, request.threads, /*breaks_ties=*/true});
  result.candidates = found.scored;
  result.rejections = list_rejections(branches, found);
  if (branches.problem) {
    result.problem = {"no way to split the job suits this cluster: " + branches.problem->message,
                      branches.problem->fix};
    return result;
  }

  Estimator estimator = estimator_of(setting);
  for (const Candidate& candidate : found.best) {
    result.plans.push_back(make_plan(setting, estimator, candidate.strategy, candidate.prediction));
  }
  if (!result.plans.empty()) note_faster_options(setting, request, result.plans.front());
  const Candidate& first = found.leanest ? *found.leanest : found.best.front();
  result.assumptions = list_assumptions(setting, estimator, first.strategy);
  if (const std::string room = describe_room(setting); !room.empty())
    result.assumptions.push_back("Plans must " + room + ".");
  append(result.warnings, space.layout_warnings(first.strategy.pp));
  if (found.leanest) {
    explain_shortfall(make_plan(setting, estimator, first.strategy, first.prediction), estimator,
                      request, result);
  }
  return result;
}

}  // namespace meshwright
