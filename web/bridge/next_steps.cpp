#include "bridge/next_steps.h"

#include <fmt/format.h>

#include "meshwright/report/wording.h"

namespace meshwright::web {
namespace {

/// `words` are options as a command line has them, each with one value or none.
Json plan_with(const std::string& label, const Words& words) {
  Json values;
  std::string name;
  for (const std::string& word : words) {
    if (word.starts_with("--")) name = word.substr(2);
    values.set(name, word.starts_with("--") ? "true" : word);
  }
  return Json::Object{{"label", label}, {"command", "plan"}, {"values", values}};
}

Json plan_on(int nodes) {
  return plan_with("Plan on " + counted(nodes, "node"), {"--nodes", std::to_string(nodes)});
}

}  // namespace

Json::Array next_steps(const PlanResult& result) {
  Json::Array steps;
  if (result.fewer_nodes) steps.push_back(plan_on(result.fewer_nodes->setting.cluster.hosts()));
  if (!result.shortfall) return steps;
  for (const WayToFit& way : result.shortfall->ways)
    steps.push_back(plan_with(join(way.options, " "), way.options));
  if (const std::optional<int> nodes = result.shortfall->fewest_nodes; nodes && !result.fewer_nodes)
    steps.push_back(plan_with(counted(*nodes, "whole node"), {"--nodes", std::to_string(*nodes)}));
  return steps;
}

Json::Array next_steps(const SizeResult& result) {
  Json::Array steps;
  if (result.chosen) steps.push_back(plan_on(result.chosen->setting.cluster.hosts()));
  return steps;
}

}  // namespace meshwright::web
