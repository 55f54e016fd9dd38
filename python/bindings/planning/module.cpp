#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "errors.h"
#include "meshwright/commands/calibrate_command.h"
#include "meshwright/commands/check_command.h"
#include "meshwright/commands/groups_command.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/commands/order_command.h"
#include "meshwright/commands/plan_command.h"
#include "meshwright/commands/plan_file.h"
#include "meshwright/commands/simulate_command.h"
#include "meshwright/commands/size_command.h"
#include "meshwright/commands/validate_command.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/parallel/schedules/notation.h"
#include "planning/functions.h"
#include "planning/layer_layout.h"
#include "planning/records.h"

namespace meshwright::python {
namespace {

/// A refused layout raises, as PipelineParallelLayerLayout does.
LayoutResult describe_valid_layout(const LayoutRequest& request) {
  LayoutResult result = describe_layout(request);
  if (result.problem) throw Error(*result.problem);
  return result;
}

/// Python runs its signal handlers only when asked, so a long simulation asks.
SimulateResult simulate_until_interrupted(SimulateCommand command) {
  command.options.progress = [](double /*done*/) {
    const nanobind::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  };
  return run(command);
}

void bind_commands(nanobind::module_& module) {
  const auto run_it = [](const auto& command) { return run(command); };
  def_command<PlanCommand>(module, run_it);
  def_command<SizeCommand>(module, run_it);
  def_command<SimulateCommand>(module, simulate_until_interrupted);
  def_command<CheckCommand>(module, run_it);
  def_command<LayoutRequest>(module, describe_valid_layout);
  def_command<RankGrid>(module, list_groups);
  def_command<ValidateCommand>(module, run_it);
  def_command<CalibrateCommand>(module, run_it);
  def_command<OrderCommand>(module, run_it);
}

void bind_plan_files(nanobind::module_& module) {
  module.def(
      "load_plan",
      [type = record_class(module, fields_of<JobPlan>())](const std::filesystem::path& path) {
        const SavedPlan saved = with_warnings([&] { return load_plan(path); });
        return type(to_python(to_json(JobPlan{saved.setting.job, saved.plan})));
      },
      nanobind::arg("path"), nanobind::sig("def load_plan(path: str | os.PathLike[str]) -> Plan"),
      "The plan in a file that plan(output=...) wrote, equal to the one that it returned.");
}

/// For the tests that compare a table with PyTorch's.
std::string pipeline_table(const std::string& name, int pp, int vpp, int micro_batches, int group) {
  return pipelining_csv({.pp = pp,
                         .vpp = vpp,
                         .micro_batches = micro_batches,
                         .kind = &kind_of(parse_name<PipelineSchedule>(name, "the schedule")),
                         .group = group});
}

}  // namespace
}  // namespace meshwright::python

NB_MODULE(_planning, module) {
  using namespace meshwright::python;
  module.doc() = "The planning half of Meshwright.";
  module.attr("__version__") = MESHWRIGHT_VERSION;
  translate_errors();
  bind_records(module);
  bind_layer_layout(module);
  bind_commands(module);
  bind_plan_files(module);
  module.def("_pipeline_table", pipeline_table);
}
