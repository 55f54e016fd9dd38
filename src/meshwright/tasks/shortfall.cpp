#include "meshwright/tasks/shortfall.h"

#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/predict/estimate/margins.h"
#include "meshwright/search/leanest.h"
#include "meshwright/tasks/describe.h"

namespace meshwright {
namespace {

std::optional<Plan> best_with_swap(Setting setting, const PlanRequest& request) {
  if (setting.job.swap_optimizer || !profile_of(setting.job).can.swap_optimizer) return {};
  setting.job.swap_optimizer = true;
  return first_plan(setting, request.choices, request.threads);
}

/// For a strategy that fits, but without the room that a plan keeps.
std::string accept_less_room(const Setting& setting, const Prediction& closest) {
  const Job& job = setting.job;
  std::vector<std::string> options;
  if (over_gib(setting, closest) + usual_headroom_gib(job, setting.cluster.device) > 0) {
    options.emplace_back("--memory-headroom-gib 0");
  }
  if (describe_skew_risk(setting, closest)) options.emplace_back("--routing-imbalance 1");
  return "take the risk with " + join(options, " ");
}

std::string describe_way(const WayToFit& way, const Job& given) {
  const Prediction& prediction = way.plan.prediction;
  std::string cost = rounded_figure(prediction.step_seconds) + " s a step";
  if (prediction.host_memory_gib > 0)
    cost += fmt::format(", with {:.0f} GiB of host memory on a node", prediction.host_memory_gib);
  const char* verb = way.kind == WayKind::framework ? "use" : "add";
  if (way.kind == WayKind::lora)
    verb = given.lora_rank > 0 ? "quantize the frozen weights (QLoRA), with"
                               : "change the job to train adapters, with";
  return fmt::format("{} {} ({})", verb, join(way.options, " "), cost);
}

Problem describe_shortfall(const Setting& setting, const Shortfall& shortfall, bool has_pins) {
  const Prediction& closest = shortfall.closest.prediction;
  std::vector<std::string> ways;
  if (shortfall.with_swap) {
    const Prediction& swapped = shortfall.with_swap->prediction;
    ways.push_back(
        fmt::format("add --swap-optimizer ({} s a step, with {:.0f} GiB of host memory on a node)",
                    rounded_figure(swapped.step_seconds), swapped.host_memory_gib));
  }
  for (const WayToFit& way : shortfall.ways) ways.push_back(describe_way(way, setting.job));
  if (shortfall.fewest_nodes) {
    const int nodes = *shortfall.fewest_nodes;
    ways.push_back(setting.cluster.size() % setting.cluster.devices_in(Tier::host) == 0
                       ? fmt::format("use --nodes {}, the fewest that fit", nodes)
                       : fmt::format("use --devices {}, the fewest whole nodes that fit",
                                     nodes * setting.cluster.devices_in(Tier::host)));
  }
  if (has_pins) ways.emplace_back("pin fewer choices");
  if (!shortfall.fewest_nodes) {
    ways.emplace_back(
        "use a shorter --seq-length or a device with more memory, since more nodes "
        "would not help");
  }
  if (!closest.fits)
    return {"nothing fits; at best, " + describe_overflow(setting, closest), join(ways, ", or ")};
  ways.push_back(accept_less_room(setting, closest));
  return {fmt::format("nothing fits with room to spare: a plan must {}, and at best pipeline rank "
                      "{} is over by {:.2f} GiB",
                      describe_room(setting), shortfall.pp_rank, shortfall.over_gib),
          join(ways, ", or ")};
}

}  // namespace

std::string describe_room(const Setting& setting) {
  std::vector<std::string> margins;
  if (!setting.job.has_memory_headroom()) {
    margins.push_back(fmt::format("leave {:g}% of the device free (--memory-headroom-gib)",
                                  100 * kUsualHeadroom));
  }
  if (setting.model.experts && setting.job.has_free_routing()) {
    margins.push_back(fmt::format("still fit at a routing imbalance of {:g} (--routing-imbalance)",
                                  kSafeImbalance));
  }
  return join(margins, ", and ");
}

void explain_shortfall(Plan closest, Estimator& estimator, const PlanRequest& request,
                       PlanResult& result) {
  const Setting& setting = result.setting;
  Shortfall shortfall = {.closest = std::move(closest)};
  const Prediction too_full = shortfall.closest.prediction.fits
                                  ? estimator.predict_safe_memory(shortfall.closest.strategy)
                                  : shortfall.closest.prediction;
  shortfall.pp_rank = fullest_rank(too_full).pp_rank;
  shortfall.over_gib = over_gib(setting, too_full);
  shortfall.fewest_nodes = fewest_nodes(space_of(setting, request.choices), 1);
  shortfall.with_swap = best_with_swap(setting, request);
  shortfall.ways = find_ways_to_fit(setting, request.choices, request.threads);
  result.problem = describe_shortfall(setting, shortfall, request.choices != StrategyChoices{});
  result.shortfall = std::move(shortfall);
}

}  // namespace meshwright
