#include "meshwright/commands/size_command.h"

#include <fmt/format.h>

#include "meshwright/base/files.h"
#include "meshwright/commands/budget_options.h"
#include "meshwright/commands/job_options.h"
#include "meshwright/commands/plan_text.h"
#include "meshwright/report/size_report.h"
#include "meshwright/report/size_summary.h"
#include "meshwright/report/training_summary.h"

namespace meshwright {

Options options_of(SizeCommand& command) {
  Options options("size",
                  "Find how many devices a training run needs: its days and cost on each cluster "
                  "size worth having, with failures and checkpoints, and the cheapest size that "
                  "meets a deadline.",
                  "meshwright size llama-3.1-8b --device h100-sxm --seq-length 8k "
                  "--global-batch-size 512 --tokens 1t --days 30 --price-per-device-hour 2.5");
  SizeRequest& request = command.request;
  add_job_options(options, request, ClusterSize::searched);
  add_budget_options(options, request.budget, /*needs_tokens=*/true);
  options.add("days", request.days, "The deadline; the cheapest size that meets it is chosen.");
  options.add("max-nodes", request.max_nodes, "The most hosts that you can get.");
  add_strategy_options(options, request, "Strategy: each option pins a choice, at every size");
  options.begin_section("Search and output");
  options.add("threads", request.threads, "How many cores to use; all by default.");
  options.add("report", command.report, kReportHelp).output();
  return options;
}

SizeResult run(const SizeCommand& command) {
  SizeResult result = size_cluster(command.request);
  if (!command.report.empty()) write_text_file(command.report, html_report(result));
  return result;
}

void list_fields(Fields& fields, const SizeResult& result) {
  fields.name(
      "SizeResult",
      "Each cluster size worth having, smallest first, and the cheapest that meets `days`.");
  list_fields(fields, result.setting);
  fields.add("options", result.options,
             "A plan for each cluster size worth having, smallest first.");
  fields.add("chosen", result.chosen,
             "The option with the fewest device hours that meets --days; null without a deadline, "
             "or if none meets it.");
  fields.add_if_present("error", result.problem, "Why no size fits or meets the deadline.");
  fields.add("assumptions", result.assumptions,
             "What the answer takes for granted because the input did not say.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
}

void print(Terminal& terminal, const SizeResult& result) {
  const Setting& setting = result.setting;
  if (result.problem) {
    terminal.paragraph(
        fmt::format("No size for {} on {}.", setting.model.name, setting.cluster.device.name),
        Tone::bad);
    print_why_and_fix(terminal, *result.problem);
  } else {
    terminal.paragraph(describe_sizes(result), Tone::good);
  }
  if (const auto risk = describe_deadline_risk(result)) terminal.paragraph(*risk, Tone::caution);
  if (result.chosen) terminal.paragraph(describe_checkpoints(training_on(*result.chosen)));
  terminal.paragraph(describe_job(setting));
  if (result.options.empty()) return;

  print_cautions(terminal, setting, result.chosen.value_or(result.options.front()).plan);
  const std::vector<TableRow> rows = size_table(result);
  terminal.blank();
  terminal.table(rows, "l" + std::string(rows[0].size() - 2, 'r') + "l");
  terminal.entry("", size_table_remark(result), 2);
  terminal.list("Assumptions", result.assumptions);
}

}  // namespace meshwright
