#include "commands.h"

#include <string>
#include <utility>

#include "meshwright/commands/calibrate_command.h"
#include "meshwright/commands/check_command.h"
#include "meshwright/commands/groups_command.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/commands/order_command.h"
#include "meshwright/commands/plan_command.h"
#include "meshwright/commands/simulate_command.h"
#include "meshwright/commands/size_command.h"
#include "meshwright/commands/validate_command.h"

namespace meshwright::cli {
namespace {

ExitStatus status_of(const CheckResult& result) {
  if (result.verdict == Verdict::cannot_tell) return ExitStatus::cannot_tell;
  return result.verdict == Verdict::ok ? ExitStatus::yes : ExitStatus::no;
}

template <class Result>
ExitStatus status_of(const Result& result) {
  if constexpr (requires { result.problem; }) {
    if (result.problem) return ExitStatus::no;
  }
  return ExitStatus::yes;
}

/// The result, then its warnings.
template <class Result>
ExitStatus answer_with(Session& session, const Result& result) {
  session.show(result);
  if constexpr (requires { result.warnings; }) session.warn(result.warnings);
  return status_of(result);
}

template <class Request>
ExitStatus parse_and_run(Session& session) {
  Request request;
  session.parse(options_of(request));
  session.show_progress("Working");
  return answer_with(session, run(request));
}

ExitStatus run_simulate(Session& session) {
  SimulateCommand command;
  session.parse(options_of(command));
  session.show_progress("Simulating");
  command.options.progress = [&session, shown = -1](double done) mutable {
    const int percent = static_cast<int>(100 * done);
    if (std::exchange(shown, percent) == percent) return;
    session.show_progress("Simulating every chip and link: " + std::to_string(percent) + "%");
  };
  return answer_with(session, run(command));
}

ExitStatus run_layout(Session& session) {
  LayoutRequest request;
  session.parse(options_of(request));
  const LayoutResult result = describe_layout(request);
  const ExitStatus status = answer_with(session, result);
  if (result.problem) {
    Terminal terminal = session.error_terminal();
    print_problem(terminal, result);
    session.write_error(terminal);
  }
  return status;
}

ExitStatus run_groups(Session& session) {
  RankGrid grid;
  session.parse(options_of(grid));
  return answer_with(session, list_groups(grid));
}

}  // namespace

std::vector<Command> all_commands() {
  return {
      {"plan", "Find the fastest way to train a model on a cluster.", parse_and_run<PlanCommand>},
      {"size", "Find the devices, days and cost of a training run.", parse_and_run<SizeCommand>},
      {"simulate", "Predict the time and memory of one job.", run_simulate},
      {"check", "Check a launch script, a trainer's config or a log, and rank the fixes.",
       parse_and_run<CheckCommand>},
      {"layout", "Check a pipeline layout, or balance one for a model.", run_layout},
      {"groups", "List Megatron's process groups.", run_groups},
      {"order", "Order a node's devices so that each group has direct links.",
       parse_and_run<OrderCommand>},
      {"validate", "Compare predictions with a table of measured runs.",
       parse_and_run<ValidateCommand>},
      {"calibrate", "Fit a device file to your own measurements.", parse_and_run<CalibrateCommand>},
  };
}

}  // namespace meshwright::cli
