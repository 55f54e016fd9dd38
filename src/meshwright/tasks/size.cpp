#include "meshwright/tasks/size.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/search/leanest.h"
#include "meshwright/tasks/cluster_sizes.h"
#include "meshwright/tasks/describe.h"

namespace meshwright {
namespace {

/// Beyond the largest published training cluster, unless --max-nodes says otherwise.
constexpr int kUsualMostDevices = 1 << 17;
/// A larger size is worth having if it takes at most this share of the days of the one before,
constexpr double kWorthwhileDays = 0.9;
/// and at most this many times the device hours of the cheapest. A deadline overrules both.
constexpr double kWorthwhileCost = 2;
/// The search ends at this many times the nodes of the last size that was worth having.
constexpr int kFruitlessGrowth = 3;
/// No further full search starts once this many strategies are scored: about a CPU second.
constexpr int64_t kScoredInFull = 15000;

const Training& training_of(const SizedPlan& option) {
  return option.plan.training.value();  // NOLINT(bugprone-unchecked-optional-access)
}

bool meets(const SizedPlan& option, std::optional<double> days) {
  return days && training_of(option).days <= *days;
}

/// The cheapest of those that meet the deadline, or null.
SizedPlan* choose_size(std::vector<SizedPlan>& options, std::optional<double> days) {
  SizedPlan* chosen = nullptr;
  for (SizedPlan& option : options) {
    if (meets(option, days) &&
        (chosen == nullptr || training_of(option).device_hours < training_of(*chosen).device_hours))
      chosen = &option;
  }
  return chosen;
}

bool is_worth_having(const SizedPlan& next, std::vector<SizedPlan>& smaller,
                     std::optional<double> days) {
  const Training& training = training_of(next);
  if (training.goodput == 0) return false;
  if (smaller.empty()) return true;
  const double days_before = training_of(smaller.back()).days;
  if (training.days >= days_before) return false;
  const SizedPlan* chosen = choose_size(smaller, days);
  if (meets(next, days) &&
      (chosen == nullptr || training.device_hours < training_of(*chosen).device_hours))
    return true;
  if (training.days > kWorthwhileDays * days_before) return false;
  if (days && chosen == nullptr) return true;
  return std::ranges::all_of(smaller, [&](const SizedPlan& other) {
    return training.device_hours <= kWorthwhileCost * training_of(other).device_hours;
  });
}

SizedPlan with_training(Setting setting, Plan found, const Budget& budget) {
  found.training = estimate_training(setting, found.prediction, budget);
  return {std::move(setting), std::move(found)};
}

/// Whether so many nodes might be the first to meet the deadline, going by the size before.
bool is_near_deadline(int nodes, const SizedPlan& before, std::optional<double> days) {
  constexpr double kMostGainInEfficiency = 1.1;
  return days && !meets(before, days) &&
         training_of(before).days * before.setting.cluster.hosts() <=
             kMostGainInEfficiency * nodes * *days;
}

/// Round counts. Just below --max-nodes, an awkward one may be all that meets the deadline.
std::vector<int> candidate_sizes(const Setting& job, const SizeRequest& request, int most_nodes) {
  const std::vector<int> round =
      node_counts(job, request.choices, most_nodes, OddFactors::of_the_batch);
  std::set<int> counts(round.begin(), round.end());
  if (request.max_nodes) {
    counts.insert(most_nodes);
    for (const int nodes : node_counts(job, request.choices, most_nodes, OddFactors::any)) {
      if (2 * nodes > most_nodes) counts.insert(nodes);
    }
  }
  return {counts.begin(), counts.end()};
}

/// A quick plan for each size, from the smallest that fits until more nodes stop paying.
std::vector<SizedPlan> sweep_sizes(const Setting& job, const SizeRequest& request, int most_nodes) {
  // Experts make each size many times slower to search.
  const std::vector<int> coarse = node_counts(
      job, request.choices, most_nodes, job.model.experts ? OddFactors::none : OddFactors::three);
  std::vector<SizedPlan> tried;
  std::vector<SizedPlan> worthwhile;
  for (const int nodes : candidate_sizes(job, request, most_nodes)) {
    const SizedPlan* before = worthwhile.empty() ? nullptr : &worthwhile.back();
    if (before != nullptr && nodes > kFruitlessGrowth * before->setting.cluster.hosts()) break;
    if (before != nullptr && !std::ranges::binary_search(coarse, nodes) &&
        nodes != request.max_nodes && !is_near_deadline(nodes, *before, request.days))
      continue;
    Setting setting = on_nodes(job, nodes);
    if (tried.empty() && !anything_fits(space_of(setting, request.choices))) continue;
    std::optional<Plan> found = quick_plan(setting, request.choices,
                                           before != nullptr ? before->plan.strategy : Strategy{});
    if (!found) continue;
    tried.push_back(with_training(std::move(setting), std::move(*found), request.budget));
    if (training_of(tried.back()).goodput == 0) break;  // More devices would fail still more often.
    if (is_worth_having(tried.back(), worthwhile, request.days)) worthwhile.push_back(tried.back());
  }
  return tried;
}

/// The size that the answer rests on: the chosen, the fastest if that is late, or the cheapest.
SizedPlan& decisive_size(std::vector<SizedPlan>& sizes, std::optional<double> days) {
  if (SizedPlan* chosen = choose_size(sizes, days)) return *chosen;
  return *std::ranges::min_element(sizes, {}, [&](const SizedPlan& size) {
    return days ? training_of(size).days : training_of(size).device_hours;
  });
}

/// A local search can miss a distant split, so each size tries those that a full search found.
void try_splits(const std::vector<Plan>& plans, const SizeRequest& request, SizedPlan& size) {
  for (const Plan& other : plans) {
    const Strategy& split = other.strategy;
    StrategyChoices pinned = request.choices;
    pinned.tp = split.tp;
    pinned.cp = split.cp;
    pinned.pp = split.pp;
    pinned.ep = split.ep;
    pinned.etp = split.etp;
    if (auto found = quick_plan(size.setting, pinned, split, size.plan.prediction.step_seconds))
      size = with_training(size.setting, std::move(*found), request.budget);
  }
}

/// Gives the decisive size the plan that plan() would. That can make another size decisive, which
/// is searched in turn while searches are cheap.
void search_decisive_sizes(const SizeRequest& request, std::vector<SizedPlan>& sizes) {
  PlanRequest search;
  static_cast<JobRequest&>(search) = request;
  search.threads = request.threads;
  std::set<int> searched;
  for (int64_t scored = 0; scored < kScoredInFull;) {
    SizedPlan& size = decisive_size(sizes, request.days);
    if (!searched.insert(size.setting.cluster.hosts()).second) return;
    PlanResult result = plan(size.setting, search);
    if (result.plans.empty()) return;
    scored += result.candidates;
    SizedPlan full = with_training(size.setting, result.plans.front(), request.budget);
    for (SizedPlan& other : sizes) {
      if (searched.size() == 1 && &other != &size) try_splits(result.plans, request, other);
    }
    // Of plans that tie, plan() puts first the simplest, which may be a little slower.
    if (meets(full, request.days) || !meets(size, request.days)) size = std::move(full);
  }
}

/// Why no size can be split, unless one can. Of the sizes that hold the pinned ones, the smallest
/// has the fewest faults besides.
std::optional<Problem> find_split_problem(const Setting& job, const SizeRequest& request,
                                          int most_nodes) {
  const StrategyChoices& pins = request.choices;
  const double pinned_devices =
      1.0 * pins.pp.value_or(1) *
      std::max(1.0 * pins.tp.value_or(1) * pins.cp.value_or(1) * pins.dp.value_or(1),
               1.0 * pins.ep.value_or(1) * pins.etp.value_or(1));
  std::vector<int> counts = candidate_sizes(job, request, most_nodes);
  if (counts.empty()) counts = {most_nodes};
  std::optional<Problem> first;
  for (const int nodes : counts) {
    const Setting setting = on_nodes(job, nodes);
    if (setting.cluster.size() < pinned_devices && nodes != counts.back()) continue;
    const std::optional<Problem> problem = space_of(setting, pins).branches().problem;
    if (!problem) return std::nullopt;
    if (!first) first = problem;
  }
  return first;
}

/// Pinned choices that no size takes are an Error, as they are for plan().
Problem describe_no_size(const Setting& job, const SizeRequest& request, int most_nodes) {
  const bool has_pins = request.choices != StrategyChoices{};
  const std::string cannot = fmt::format("the job cannot be run on any number of {} nodes up to {}",
                                         job.cluster.device.name, with_commas(most_nodes));
  if (const std::optional<Problem> problem = find_split_problem(job, request, most_nodes)) {
    if (has_pins) throw Error(*problem);
    return {cannot + ": " + problem->message, problem->fix};
  }
  return {cannot + ", since it does not fit in their memory",
          fmt::format("{}{}run meshwright plan with --nodes N, which lists other ways to fit",
                      request.max_nodes ? "raise --max-nodes, or " : "",
                      has_pins ? "pin fewer choices, or " : "")};
}

std::vector<std::string> size_assumptions(const SizeResult& result, const Plan& shown,
                                          const Budget& budget) {
  std::vector<std::string> lines = budget_assumptions(budget);
  lines.emplace_back("The global batch is the same at every size.");
  if (const Cluster& smallest = result.options.front().setting.cluster;
      smallest.hosts() == 1 && smallest.size() > 1) {
    lines.emplace_back(
        "Only whole nodes are tried. Part of one may cost less: see meshwright plan with --devices "
        "N and --tokens.");
  }
  append(lines, list_assumptions(result.setting, estimator_of(result.setting), shown.strategy));
  return lines;
}

Problem describe_missed_deadline(const SizedPlan& fastest, const SizeRequest& request) {
  const int nodes = fastest.setting.cluster.hosts();
  const bool is_capped = request.max_nodes && *request.max_nodes < kFruitlessGrowth * nodes;
  return {fmt::format("no size meets --days {:g}: the fastest takes {} days, with --nodes {}",
                      request.days.value_or(0), rounded_figure(training_of(fastest).days), nodes),
          fmt::format("{}, or allow more days or fewer --tokens",
                      is_capped ? "raise --max-nodes"
                                : "raise --global-batch-size, so that more devices have work")};
}

}  // namespace

SizeResult size_cluster(const SizeRequest& request) {
  if (!request.budget.tokens) throw Error("size needs --tokens", "add --tokens 2t, for example");
  require_valid(request.budget);
  require_real_in(request.days.value_or(1), 1e-6, 1e6, "--days");
  require_valid_threads(request.threads);
  SizeResult result = {.deadline_days = request.days};
  JobRequest on_one = request;
  on_one.cluster.nodes = 1;
  on_one.cluster.devices.reset();
  Setting job = resolve_setting(on_one, &result.warnings);
  const int host = job.cluster.devices_in(Tier::host);
  const int most_nodes = request.max_nodes.value_or(kUsualMostDevices / host);
  require_count_in(most_nodes, 1, limits::kDevices / host, "--max-nodes");
  append(result.warnings, list_warnings(job));
  settle_job(job, result.warnings);

  std::vector<SizedPlan> sizes = sweep_sizes(job, request, most_nodes);
  if (!sizes.empty()) {
    require_an_end(training_of(sizes.front()), sizes.front().setting.cluster);
    search_decisive_sizes(request, sizes);
  }
  for (SizedPlan& size : sizes) {
    if (is_worth_having(size, result.options, request.days))
      result.options.push_back(std::move(size));
  }
  if (result.options.empty()) {
    result.problem = describe_no_size(job, request, most_nodes);
    result.setting = std::move(job);
    return result;
  }
  if (request.days) {
    if (const SizedPlan* chosen = choose_size(result.options, request.days)) {
      result.chosen = *chosen;
    } else {
      result.problem = describe_missed_deadline(result.options.back(), request);
    }
  }
  const SizedPlan& shown = result.chosen ? *result.chosen : result.options.front();
  result.setting = shown.setting;
  result.assumptions = size_assumptions(result, shown.plan, request.budget);
  return result;
}

}  // namespace meshwright
