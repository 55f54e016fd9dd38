#include "planning/layer_layout.h"

#include <optional>

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "meshwright/base/text.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/layout_syntax.h"
#include "planning/functions.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using LayerLists = std::vector<std::vector<LayerType>>;

/// From a name, or from a member of our enumeration or Megatron's.
LayerType layer_type_of(nb::handle layer) {
  const nb::object name = nb::getattr(layer, "name", layer);
  if (!nb::isinstance<nb::str>(name)) {
    throw Error(fmt::format("a layer must be a name or a LayerType, but is {}",
                            excerpt(nb::repr(layer).c_str())),
                "use embedding, decoder, mtp or loss");
  }
  return parse_name<LayerType>(trim(nb::cast<std::string>(name)), "a layer");
}

nb::list require_list(nb::handle value) {
  if (nb::isinstance<nb::list>(value)) return nb::borrow<nb::list>(value);
  throw Error(fmt::format("a layout must be a string or a list of lists, but holds {}",
                          excerpt(nb::repr(value).c_str())),
              R"(write it like "Et|tL" or [["embedding", "decoder"], ["decoder", "loss"]])");
}

PipelineLayout make_layout(nb::handle layout, int pp) {
  if (nb::isinstance<nb::str>(layout)) {
    PipelineLayout parsed(nb::cast<std::string>(layout), pp);
    if (!parsed.note().empty()) warn({parsed.note()});
    return parsed;
  }
  LayerLists stages;
  for (const nb::handle stage : require_list(layout)) {
    std::vector<LayerType>& layers = stages.emplace_back();
    for (const nb::handle layer : require_list(stage)) layers.push_back(layer_type_of(layer));
  }
  return {stages, pp};
}

LayerLists parse_to_lists(const std::string& text) {
  LayerLists stages;
  for (const std::string& letters : expand_layout(clean_layout(text)))
    stages.push_back(layer_types(letters));
  return stages;
}

std::vector<LayerLists> layers_by_rank(const PipelineLayout& layout) {
  std::vector<LayerLists> ranks(layout.pp());
  for (int stage = 0; stage < layout.num_stages(); ++stage) {
    ranks[stage % layout.pp()].push_back(layer_types(layout.letters(stage)));
  }
  return ranks;
}

std::vector<LayerType> layers_in_order(const PipelineLayout& layout) {
  std::string letters;
  for (int stage = 0; stage < layout.num_stages(); ++stage) letters += layout.letters(stage);
  return layer_types(letters);
}

template <class Answer>
void def_stage_query(nb::class_<PipelineLayout>& type, const char* name,
                     Answer (PipelineLayout::*query)(LayerType, int) const, const char* answer,
                     const char* doc) {
  const std::string signature = fmt::format(
      "def {}(self, layer_type: enum.Enum | str = 'decoder', vp_stage: int | None = None, "
      "pp_rank: int | None = None) -> {}",
      name, answer);
  type.def(
      name,
      [query](const PipelineLayout& self, nb::handle layer, std::optional<int> vp_stage,
              std::optional<int> pp_rank) {
        return (self.*query)(layer_type_of(layer), self.stage_index(pp_rank, vp_stage));
      },
      "layer_type"_a = "decoder", "vp_stage"_a = nb::none(), "pp_rank"_a = nb::none(),
      nb::sig(signature.c_str()), doc);
}

void def_layout_queries(nb::class_<PipelineLayout>& type) {
  def_stage_query(type, "get_num_layers_to_build", &PipelineLayout::count, "int",
                  "How many layers of the type a stage holds.");
  def_stage_query(type, "get_layer_offset", &PipelineLayout::offset, "int",
                  "How many layers of the type come before a stage.");
  def_stage_query(type, "get_layer_id_list", &PipelineLayout::layer_ids, "list[int]",
                  "The ids, from 0, of a stage's layers of the type.");
  type.def_prop_ro("pipeline_model_parallel_size", &PipelineLayout::pp)
      .def_prop_ro("virtual_pipeline_model_parallel_size", &PipelineLayout::vpp)
      .def_prop_ro("layout", &layers_by_rank, "The layers at [pp_rank][vp_stage].")
      .def_prop_ro("flatten_layout", &layers_in_order, "Every layer, in forward order.")
      .def("pretty_repr", &stage_table, "The stages as a table.")
      .def("__repr__", &PipelineLayout::text);
}

}  // namespace

void bind_layer_layout(nb::module_& module) {
  nb::enum_<LayerType>(module, "LayerType", "What a layer of a pipeline layout is.")
      .value("embedding", LayerType::embedding)
      .value("decoder", LayerType::decoder)
      .value("mtp", LayerType::mtp)
      .value("loss", LayerType::loss)
      .value("encoder", LayerType::encoder);

  nb::class_<PipelineLayout> type(
      module, "PipelineParallelLayerLayout",
      "Megatron's class of this name, without torch or a process group: pass pp_rank and vp_stage\n"
      "wherever there is more than one. A layout that Megatron refuses raises ValueError.");
  type.def(
          "__init__",
          [](PipelineLayout* self, nb::handle layout, int pp) {
            new (self) PipelineLayout(make_layout(layout, pp));
          },
          "layout"_a, "pipeline_model_parallel_size"_a,
          nb::sig("def __init__(self, layout: str | list[list[typing.Any]], "
                  "pipeline_model_parallel_size: int) -> None"))
      .def(
          "validate_layer_layout",
          [](const PipelineLayout& self, int num_layers, std::optional<int> mtp_num_layers) {
            self.validate(num_layers, mtp_num_layers.value_or(0));
            warn(self.warnings());
            return self.mtp_standalone();
          },
          "num_layers"_a, "mtp_num_layers"_a = nb::none(),
          "Returns whether MTP stands alone. Warns of what Megatron accepts but cannot train.")
      .def(
          "__reduce__",
          [](const PipelineLayout& self) {
            return nb::make_tuple(nb::type<PipelineLayout>(),
                                  nb::make_tuple(self.text(), self.pp()));
          },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def_static(
          "from_str", [](const nb::str& layout, int pp) { return make_layout(layout, pp); },
          "layout"_a, "pipeline_model_parallel_size"_a)
      .def_static("parse_str_to_list", &parse_to_lists, "layout_str"_a, "The layers of each stage.")
      .def_static(
          "get_num_stages_from_str",
          [](const std::string& layout) { return parse_to_lists(layout).size(); }, "layout"_a,
          "PP times VPP.");
  def_layout_queries(type);
}

}  // namespace meshwright::python
