#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "meshwright/base/names.h"
#include "meshwright/compress/cost.h"
#include "meshwright/compress/power_sgd.h"
#include "meshwright/compress/sixteen_bit.h"
#include "running/capsule.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

template <class Element>
std::span<Element> elements_of(nb::handle capsule) {
  const auto bytes = memory_of(capsule);
  return {reinterpret_cast<Element*>(bytes.data()), bytes.size() / sizeof(Element)};
}

kernels::ElementType wire_named(const std::string& name) {
  return parse_name<kernels::ElementType>(name, "wire type");
}

std::vector<std::pair<int64_t, int64_t>> as_pairs(const std::vector<compress::Range>& ranges) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  pairs.reserve(ranges.size());
  for (const auto& range : ranges) pairs.emplace_back(range.first, range.count);
  return pairs;
}

void bind_block_layout(nb::module_& module) {
  using compress::BlockLayout;
  module.attr("BLOCK_ELEMENTS") = compress::kBlockElements;
  module.attr("BLOCK_WORDS") = compress::kBlockWords;
  module.def("swaps_whole_messages", &compress::swaps_whole_messages, "ranks"_a);
  nb::class_<BlockLayout>(module, "BlockLayout", "How a bucket falls into blocks.")
      .def(nb::init<const std::vector<int64_t>&>(), "parameter_sizes"_a)
      .def_prop_ro("blocks", &BlockLayout::blocks)
      .def(
          "elements_in",
          [](const BlockLayout& layout, int64_t first_block, int64_t blocks) {
            return as_pairs(layout.elements_in({first_block, blocks}));
          },
          "first_block"_a, "blocks"_a, "The first element and the count, for each parameter.")
      .def(
          "pieces",
          [](const BlockLayout& layout, int ranks, int element_bytes) {
            return as_pairs(layout.pieces(ranks, element_bytes));
          },
          "ranks"_a, "element_bytes"_a, "The first block and the count, for each message.")
      .def(
          "device_pieces",
          [](const BlockLayout& layout, int ranks) {
            return as_pairs(layout.device_pieces(ranks));
          },
          "ranks"_a, "The same, on an accelerator.");
}

void bind_sixteen_bit(nb::module_& module) {
  module.def(
      "sixteen_bit_memory_bytes",
      [](int64_t elements, int element_bytes, int ranks, bool fused) {
        const auto cost = fused ? compress::sixteen_bit_cost : compress::unfused_sixteen_bit_cost;
        return cost(elements, element_bytes, ranks).memory_bytes;
      },
      "elements"_a, "element_bytes"_a, "ranks"_a, nb::kw_only(), "fused"_a,
      "What the planner takes the hook to read and write.");
  module.def(
      "scale_rule",
      [](const std::string& wire) {
        const auto rule = compress::scale_rule(wire_named(wire));
        return std::pair(rule.top, rule.scales_up);
      },
      "wire"_a);
  module.def(
      "pack",
      [](nb::handle bucket, const compress::BlockLayout& layout, int64_t first_block,
         const std::string& wire, nb::handle message, int threads) {
        const auto source = buffer_of(bucket);
        const auto words = elements_of<uint16_t>(message);
        const nb::gil_scoped_release unlocked;
        compress::pack(source, layout, first_block, wire_named(wire), words, {threads});
      },
      "bucket"_a, "layout"_a, "first_block"_a, "wire"_a, "message"_a, "threads"_a);
  module.def(
      "average_packed",
      [](nb::handle messages, int count, const std::string& wire, nb::handle average, int threads) {
        const auto source = elements_of<uint16_t>(messages);
        const auto target = elements_of<uint16_t>(average);
        const nb::gil_scoped_release unlocked;
        compress::average_packed(source, count, wire_named(wire), target, {threads});
      },
      "messages"_a, "count"_a, "wire"_a, "average"_a, "threads"_a);
  module.def(
      "unpack_average",
      [](nb::handle messages, int count, const std::string& wire, nb::handle bucket,
         const compress::BlockLayout& layout, int64_t first_block, int threads) {
        const auto source = elements_of<uint16_t>(messages);
        const auto target = buffer_of(bucket);
        const nb::gil_scoped_release unlocked;
        compress::unpack_average(source, count, wire_named(wire), target, layout, first_block,
                                 {threads});
      },
      "messages"_a, "count"_a, "wire"_a, "bucket"_a, "layout"_a, "first_block"_a, "threads"_a);
}

/// The members of PowerSgdMatrix in order, with capsules of float32 tensors for its spans.
using PowerSgdFields = std::tuple<int64_t, int64_t, int64_t, nb::object, nb::object, nb::object,
                                  nb::object, nb::object, nb::object>;

compress::PowerSgdMatrix power_sgd_matrix(const PowerSgdFields& fields) {
  const auto& [rows, columns, rank, gradient, error, start, spare, p, q] = fields;
  const auto floats = elements_of<float>;
  return {rows,
          columns,
          rank,
          floats(gradient),
          error.is_none() ? std::span<float>() : floats(error),
          floats(start),
          floats(spare),
          floats(p),
          floats(q)};
}

template <auto kPhase>
void run_power_sgd_phase(const std::vector<PowerSgdFields>& given, int threads) {
  std::vector<compress::PowerSgdMatrix> matrices;
  matrices.reserve(given.size());
  for (const auto& fields : given) matrices.push_back(power_sgd_matrix(fields));
  const nb::gil_scoped_release unlocked;
  for (const auto& matrix : matrices) kPhase(matrix, {threads});
}

void bind_power_sgd(nb::module_& module) {
  module.attr("LEAST_INDEPENDENT_SHARE") = compress::kLeastIndependentShare;
  module.def("power_sgd_rank", &compress::power_sgd_rank, "rows"_a, "columns"_a, "rank"_a,
             "min_compression_rate"_a,
             "The rank at which a matrix is sent, or 0 if it is sent whole.");
  module.def("compute_p", &run_power_sgd_phase<compress::compute_p>, "matrices"_a, "threads"_a);
  module.def("compute_q", &run_power_sgd_phase<compress::compute_q>, "matrices"_a, "threads"_a);
  module.def("decompress", &run_power_sgd_phase<compress::decompress>, "matrices"_a, "threads"_a);
}

}  // namespace

void bind_compress(nb::module_& module) {
  bind_block_layout(module);
  bind_sixteen_bit(module);
  bind_power_sgd(module);
}

}  // namespace meshwright::python
