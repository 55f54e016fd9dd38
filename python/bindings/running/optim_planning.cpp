#include <string>
#include <tuple>
#include <variant>

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "meshwright/optim/batches.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using optim::AdamWOptions;
using optim::MuonOptions;
using Sizes = std::vector<int64_t>;
using StackTuple = std::tuple<int64_t, int64_t, int64_t>;

void make_muon_options(MuonOptions* place, double lr, double weight_decay, double momentum,
                       bool nesterov, const std::variant<std::string, optim::Iteration>& table,
                       int steps, const std::variant<std::string, optim::ShapeScale>& scale,
                       double extra_scale_factor, const Sizes& split, bool flatten) {
  const auto* table_name = std::get_if<std::string>(&table);
  const auto* scale_name = std::get_if<std::string>(&scale);
  MuonOptions options{lr,
                      weight_decay,
                      momentum,
                      nesterov,
                      table_name ? optim::named_iteration(*table_name, steps)
                                 : optim::custom_iteration(std::get<1>(table), steps),
                      scale_name ? optim::named_scale(*scale_name) : std::get<1>(scale),
                      extra_scale_factor,
                      split,
                      flatten};
  optim::require_valid(options);
  new (place) MuonOptions(std::move(options));
}

void make_adamw_options(AdamWOptions* place, double lr, double beta1, double beta2, double eps,
                        double weight_decay) {
  const AdamWOptions options{lr, beta1, beta2, eps, weight_decay};
  optim::require_valid(options);
  new (place) AdamWOptions(options);
}

optim::Products products_of(bool triangles) {
  return triangles ? optim::Products::triangles : optim::Products::full;
}

void bind_optimizer_options(nb::module_& module) {
  nb::enum_<optim::Rounding>(module, "Rounding", "The type that an iteration rounds to.")
      .value("bf16", optim::Rounding::bf16)
      .value("fp16", optim::Rounding::fp16)
      .value("fp32", optim::Rounding::fp32);

  nb::class_<MuonOptions>(module, "MuonOptions", "The checked options of a Muon group.")
      .def("__init__", make_muon_options, nb::kw_only(), "lr"_a, "weight_decay"_a, "momentum"_a,
           "nesterov"_a, "coefficients"_a, "steps"_a, "scale"_a, "extra_scale_factor"_a, "split"_a,
           "flatten"_a)
      .def_ro("lr", &MuonOptions::lr)
      .def_ro("weight_decay", &MuonOptions::weight_decay)
      .def_ro("momentum", &MuonOptions::momentum)
      .def_ro("nesterov", &MuonOptions::nesterov)
      .def_ro("iteration", &MuonOptions::iteration)
      .def_ro("split", &MuonOptions::split)
      .def_ro("flatten", &MuonOptions::flatten)
      .def("shape_factor", optim::shape_factor, "rows"_a, "columns"_a)
      .def(
          "stack",
          [](const MuonOptions& options, const Sizes& shape) {
            const optim::Stack stack = optim::as_stack(shape, options);
            return StackTuple(stack.count, stack.rows, stack.columns);
          },
          "shape"_a, "The count, rows and columns of a parameter's matrices, before any split.")
      .def(
          "flops",
          [](const MuonOptions& options, const Sizes& shape, bool triangles) {
            return optim::parameter_flops(shape, options, products_of(triangles));
          },
          "shape"_a, nb::kw_only(), "triangles"_a)
      .def(
          "segments",
          [](const MuonOptions& options, int64_t rows, int64_t columns, bool triangles,
             optim::Rounding rounding) {
            return segment_lengths(options.iteration, rows, columns, products_of(triangles),
                                   rounding);
          },
          "rows"_a, "columns"_a, nb::kw_only(), "triangles"_a, "rounding"_a,
          "The number of steps in each run between restarts.");

  nb::class_<AdamWOptions>(module, "AdamWOptions", "The checked options of an AdamW group.")
      .def("__init__", make_adamw_options, nb::kw_only(), "lr"_a, "beta1"_a, "beta2"_a, "eps"_a,
           "weight_decay"_a)
      .def_ro("lr", &AdamWOptions::lr)
      .def_ro("beta1", &AdamWOptions::beta1)
      .def_ro("beta2", &AdamWOptions::beta2)
      .def_ro("eps", &AdamWOptions::eps)
      .def_ro("weight_decay", &AdamWOptions::weight_decay);
}

auto units_of(const std::vector<std::tuple<int, int64_t, int64_t, int64_t, int64_t, int>>& rows) {
  std::vector<optim::Member> members;
  members.reserve(rows.size());
  for (const auto& [kind, height, width, elements, most, sharers] : rows) {
    members.push_back({kind, {1, height, width}, elements, most, sharers});
  }
  return optim::plan_units(members);
}

auto batches_of(const std::vector<StackTuple>& shapes, int64_t most) {
  std::vector<optim::Stack> stacks;
  stacks.reserve(shapes.size());
  for (const auto& [count, rows, columns] : shapes) stacks.push_back({count, rows, columns});
  std::vector<std::vector<StackTuple>> batches;
  for (const auto& parts : optim::plan_batches(stacks, most)) {
    auto& batch = batches.emplace_back();
    for (const auto& part : parts) batch.emplace_back(part.stack, part.first, part.count);
  }
  return batches;
}

auto owners_of(const std::vector<double>& costs, std::vector<double> loads) {
  std::vector<int> owners = optim::assign_owners(costs, loads);
  return std::pair(std::move(owners), std::move(loads));
}

}  // namespace

void bind_optim_planning(nb::module_& module) {
  bind_optimizer_options(module);
  module.attr("HOST_BATCH_ELEMENTS") = optim::kHostBatchElements;
  module.attr("DEVICE_BATCH_ELEMENTS") = optim::kDeviceBatchElements;
  module.attr("TRITON_BATCH_ELEMENTS") = optim::kTritonBatchElements;
  module.def("plan_units", units_of, "members"_a,
             "Cuts (kind, rows, columns, elements, most, sharers) into units of indices.");
  module.def("plan_batches", batches_of, "stacks"_a, "most"_a,
             "Gathers (count, rows, columns) into batches of (stack, first, count).");
  module.def("assign_owners", owners_of, "costs"_a, "loads"_a,
             "The owner of each cost, and the ranks' loads afterwards.");
}

}  // namespace meshwright::python
