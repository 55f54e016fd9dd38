#include "meshwright/commands/plan_command.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/files.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/commands/budget_options.h"
#include "meshwright/commands/job_options.h"
#include "meshwright/commands/launch_folder.h"
#include "meshwright/commands/plan_file.h"
#include "meshwright/commands/plan_text.h"
#include "meshwright/report/report.h"
#include "meshwright/report/training_summary.h"

namespace meshwright {
namespace {

void print_search_size(Terminal& terminal, const PlanResult& result) {
  std::vector<std::string> others;
  others.reserve(result.rejections.size());
  for (const Rejection& rejection : result.rejections) {
    others.push_back(fmt::format("{} {}", with_commas(rejection.count), rejection.reason));
  }
  const auto seconds = [](const Plan& plan) { return plan.prediction.step_seconds; };
  if (!std::ranges::is_sorted(result.plans, {}, seconds)) terminal.entry("", kTieRemark, 2);
  terminal.entry("",
                 fmt::format("{} scored.{}", counted(result.candidates, "candidate"),
                             others.empty() ? "" : " Other splits: " + join(others, "; ") + "."),
                 2);
}

void print_fewer_nodes(Terminal& terminal, const PlanResult& result) {
  if (!result.fewer_nodes) return;
  const SizedPlan& part = *result.fewer_nodes;
  terminal.heading(fmt::format("On {}", counted(part.setting.cluster.hosts(), "node")));
  print_plans(terminal, part.setting, {part.plan}, {""});
}

void print_no_plan(Terminal& terminal, const PlanResult& result, const Problem& problem) {
  terminal.paragraph(fmt::format("No plan for {}.", describe_setting(result.setting)), Tone::bad);
  terminal.paragraph(describe_job(result.setting));
  terminal.blank();
  print_why_and_fix(terminal, problem);
  print_fewer_nodes(terminal, result);
  if (result.shortfall && !result.fewer_nodes) {
    terminal.heading("The closest strategy");
    print_plans(terminal, result.setting, {result.shortfall->closest}, {""});
    print_memory(terminal, result.setting, result.shortfall->closest);
  }
  terminal.list("Assumptions", result.assumptions);
}

}  // namespace

Options options_of(PlanCommand& command) {
  Options options("plan",
                  "Find the fastest ways to train a model on a cluster: the parallel sizes, the "
                  "pipeline layout, the step time, the memory and the flags to paste.",
                  "meshwright plan llama-3.1-70b --device h100-sxm --nodes 8 --seq-length 8k "
                  "--global-batch-size 256");
  PlanRequest& request = command.request;
  add_job_options(options, request);
  add_budget_options(options, command.budget);
  add_strategy_options(options, request,
                       "Strategy: each option pins a choice, and the rest are searched");
  options.begin_section("Search and output");
  options.add("top", request.top, "How many plans to give; 5 by default.");
  options.add("exhaustive", request.exhaustive,
              "Score every strategy in full; the plans are the same.");
  options.add("threads", request.threads, "How many cores to use; all by default.");
  options.add("output", command.output, "Save the best plan, for simulate --plan and apply_plan.")
      .output();
  options.add("report", command.report, kReportHelp).output();
  options.add("write-launch", command.write_launch, kWriteLaunchHelp).path("FOLDER");
  return options;
}

PlanResult run(const PlanCommand& command) {
  require_valid(command.budget);
  PlanResult result = plan(command.request);
  add_training(result, command.budget);
  if (result.plans.empty()) {
    for (const std::string& path : {command.output, command.write_launch}) {
      if (!path.empty())
        result.warnings.push_back(fmt::format("{} was not written, since there is no plan", path));
    }
  } else {
    const Plan& best = result.plans.front();
    if (!command.output.empty()) save_plan(command.output, {result.setting, best});
    if (!command.write_launch.empty())
      write_launch_folder(command.write_launch, best, result.warnings);
  }
  if (!command.report.empty()) write_text_file(command.report, html_report(result));
  return result;
}

void list_fields(Fields& fields, const Rejection& rejection) {
  fields.name("Rejection", "Why some ways to split the job are not among the plans.");
  fields.add("reason", rejection.reason, "The reason, such as \"too large\".");
  fields.add("count", rejection.count, "The number of splits that were rejected for it.");
}

void list_fields(Fields& fields, const WayToFit& way) {
  fields.name("WayToFit", "Options with which the job would fit, and the best plan under them.");
  fields.add("kind", way.kind, "The kind of change.");
  fields.add("options", way.options, "The words to add to the command line.");
  fields.add("plan", JobPlan{way.job, way.plan}, "The fastest plan with those options.");
}

void list_fields(Fields& fields, const Shortfall& shortfall) {
  fields.name("Shortfall", "The strategy that comes closest to fitting, and how far off it is.");
  fields.add("pp_rank", shortfall.pp_rank,
             "The fullest pipeline rank of the strategy that needs the least memory.");
  fields.add("over_gib", shortfall.over_gib,
             "What that rank needs beyond the device's memory, in GiB.");
  fields.add("fewest_nodes", shortfall.fewest_nodes,
             "The fewest nodes on which the job fits; null if more nodes would not help.");
  fields.add("ways", shortfall.ways, "Other options with which the job fits on the same devices.");
  list_fields(fields, shortfall.closest.strategy);
  list_fields(fields, shortfall.closest.prediction);
}

void list_fields(Fields& fields, const PlanResult& result) {
  fields.name("PlanResult",
              "The plans that fit, best first; where there is none, `error` says why.");
  std::vector<JobPlan> plans;
  plans.reserve(result.plans.size());
  for (const Plan& found : result.plans) plans.push_back({result.setting.job, found});
  list_fields(fields, result.setting);
  fields.add("plans", plans, "The plans that fit with room to spare, best first.");
  fields.add(
      "fewer_nodes", result.fewer_nodes,
      "A plan for part of the cluster, if that is faster or if only a part can run the job.");
  fields.add_if_present("error", result.problem, "Why there is no plan, and the ways out.");
  fields.add_if_present("shortfall", result.shortfall,
                        "How far off the job is, if there is no plan for lack of memory.");
  fields.add("candidates", result.candidates, "The number of strategies that were scored.");
  fields.add("rejections", result.rejections, "Why other splits are not among the plans.");
  fields.add("assumptions", result.assumptions,
             "What the answer takes for granted because the input did not say.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
}

void print(Terminal& terminal, const PlanResult& result) {
  if (result.problem) return print_no_plan(terminal, result, *result.problem);
  const Plan& best = result.plans.front();
  terminal.paragraph(fmt::format("Fits: {}, at {}.", describe_setting(result.setting),
                                 describe_speed(best.prediction)),
                     Tone::good);
  if (result.fewer_nodes)
    terminal.paragraph(describe_fewer_nodes(result, *result.fewer_nodes), Tone::caution);
  terminal.paragraph(describe_job(result.setting));
  print_cautions(terminal, result.setting, best);
  terminal.blank();
  std::vector<std::string> ranks;
  for (size_t rank = 1; rank <= result.plans.size(); ++rank) ranks.push_back(std::to_string(rank));
  print_plans(terminal, result.setting, result.plans, ranks);
  print_search_size(terminal, result);
  print_fewer_nodes(terminal, result);
  print_time(terminal, best.prediction);
  print_memory(terminal, result.setting, best);
  terminal.list("Assumptions", result.assumptions);
  print_launch(terminal, result.setting, best);
}

}  // namespace meshwright
