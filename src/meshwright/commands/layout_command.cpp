#include "meshwright/commands/layout_command.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/commands/job_options.h"
#include "meshwright/parallel/layout_syntax.h"

namespace meshwright {
namespace {

TableRow stage_row(const LayoutStage& stage, size_t index) {
  const std::vector<int>& ids = stage.decoder_ids;
  std::string range = ids.empty() ? "-" : std::to_string(ids.front());
  if (ids.size() > 1) range += fmt::format("-{}", ids.back());
  return {std::to_string(index),
          std::to_string(stage.pp_rank),
          std::to_string(stage.vpp_rank),
          stage.layers.empty() ? "(empty)" : shorten_layout({stage.layers}),
          range,
          stage.seconds ? format_seconds(*stage.seconds) : ""};
}

std::string layout_verdict(const LayoutResult& result) {
  const auto total = [&](char letter) {
    int64_t count = 0;
    for (const LayoutStage& stage : result.stages)
      count += std::ranges::count(stage.layers, letter);
    return count;
  };
  return fmt::format("{}: {}{} in {} (PP {}, VPP {}){}.", result.problem ? "Invalid" : "Valid",
                     counted(total('t'), "decoder layer"),
                     total('m') > 0 ? " and " + counted(total('m'), "MTP layer") : "",
                     counted(std::ssize(result.stages), "stage"), result.pp, result.vpp,
                     result.mtp_standalone ? ", with standalone MTP" : "");
}

}  // namespace

void add_stage_size_options(Options& options, StageSizes& sizes) {
  options.add("decoder-first-pipeline-num-layers", sizes.decoder_first_pipeline_num_layers,
              "Decoder layers on the first pipeline rank.");
  options.add("decoder-last-pipeline-num-layers", sizes.decoder_last_pipeline_num_layers,
              "Decoder layers on the last pipeline rank.");
  options.add("account-for-embedding-in-pipeline-split",
              sizes.account_for_embedding_in_pipeline_split, "Count the embedding as a layer.");
  options.add("account-for-loss-in-pipeline-split", sizes.account_for_loss_in_pipeline_split,
              "Count the loss as a layer.");
  options.add("num-layers-per-virtual-pipeline-stage", sizes.num_layers_per_virtual_pipeline_stage,
              "Layers in each virtual stage.");
}

Options options_of(LayoutRequest& request) {
  Options options(
      "layout",
      "Check a pipeline layout as Megatron would, and show which layers each stage "
      "holds. With no layout string, balance one for a model, or give the one that "
      "the stage-size flags mean.",
      "meshwright layout 'Et*3|(tt|)*29m|L' --pp 16 --num-layers 61 --mtp-num-layers 1");
  options
      .add("layout", request.layout,
           "E is the embedding, t a decoder layer, m an MTP layer and L the loss; | ends a "
           "stage, and t*3 and (tt|)*3 repeat.")
      .alias("pipeline-model-parallel-layout")
      .shown_as("STRING")
      .positional();
  options.add("pp", request.pp, "Pipeline parallel size.")
      .alias("pipeline-model-parallel-size")
      .required();
  options.add("vpp", request.vpp, "Virtual stages on each pipeline rank.")
      .alias("virtual-pipeline-model-parallel-size");
  options.add("num-layers", request.num_layers, "Decoder layers in the model.");
  options.add("mtp-num-layers", request.mtp_num_layers, "Multi-token prediction layers.");
  options
      .add("model", request.model,
           "A config.json, its folder, a built-in name or a hub id, for the layer counts and their "
           "costs.")
      .path("MODEL");
  add_treat_as_option(options, request.treat_as);
  options.begin_section("Stage sizes, which conflict with a layout string");
  add_stage_size_options(options, request.sizes);
  options.add("num-virtual-stages-per-pipeline-rank",
              request.sizes.num_virtual_stages_per_pipeline_rank, "Virtual stages of equal size.");
  return options;
}

void list_fields(Fields& fields, const LayoutStage& stage) {
  fields.name("LayoutStage", "One stage of a pipeline layout.");
  fields.add("pp_rank", stage.pp_rank, "The pipeline rank that runs the stage, from 0.");
  fields.add("vpp_rank", stage.vpp_rank, "Its place among that rank's virtual stages, from 0.");
  fields.add("layers", stage.layers,
             "One letter for each layer: E (embedding), t (decoder), m (MTP) or L (loss).");
  fields.add("decoder_offset", stage.decoder_offset,
             "The number of decoder layers before the stage.");
  fields.add("decoder_ids", stage.decoder_ids, "The ids of its decoder layers, from 0.");
}

void list_fields(Fields& fields, const LayoutResult& result) {
  fields.name("LayoutResult", "A pipeline layout, and its stages in forward order.");
  fields.add("layout", result.layout,
             "The layout, as Megatron's --pipeline-model-parallel-layout takes it.");
  fields.add("hybrid_layer_pattern", result.hybrid_layer_pattern,
             "The same stages as Megatron's --hybrid-layer-pattern, for a model that takes one.");
  fields.add("valid", !result.problem, "Whether Megatron accepts the layout.");
  fields.add_if_present("error", result.problem, "Why Megatron would refuse the layout.");
  fields.add("pp", result.pp, "The pipeline parallel size.");
  fields.add("vpp", result.vpp, "The number of virtual stages on each pipeline rank.");
  fields.add("mtp_standalone", result.mtp_standalone,
             "Whether the MTP layers are on another pipeline rank than the last.");
  fields.add("stages", result.stages,
             "The stages in forward order; empty if the string cannot be read.");
  fields.add("assumptions", result.assumptions,
             "What the answer takes for granted because the input did not say.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
}

void print(Terminal& terminal, const LayoutResult& result) {
  if (result.stages.empty()) {
    terminal.line("Invalid: Megatron would refuse this layout.", Tone::bad);
    return;
  }
  terminal.paragraph(layout_verdict(result), result.problem ? Tone::bad : Tone::good);
  terminal.blank();
  print_stages(terminal, result.stages);
  terminal.list("Assumptions", result.assumptions);
  if (result.problem) return;
  terminal.blank();
  terminal.line(fmt::format(
      "--pipeline-model-parallel-size {} {} {}", result.pp,
      result.hybrid_layer_pattern ? "--hybrid-layer-pattern" : "--pipeline-model-parallel-layout",
      shell_quote(result.hybrid_layer_pattern.value_or(result.layout))));
}

void print_stages(Terminal& terminal, const std::vector<LayoutStage>& stages) {
  std::vector<TableRow> rows = {{"stage", "pp rank", "vpp rank", "layers", "decoder ids",
                                 !stages.empty() && stages.front().seconds ? "time" : ""}};
  for (size_t index = 0; index < stages.size(); ++index) {
    rows.push_back(stage_row(stages[index], index));
  }
  terminal.table(rows, "rrrllr");
}

std::string stage_table(const PipelineLayout& layout) {
  Terminal terminal;
  print_stages(terminal, list_stages(layout));
  return terminal.text();
}

void print_problem(Terminal& terminal, const LayoutResult& result) {
  terminal.problem("error", result.problem.value_or(Problem{}));
  if (!result.fault_position || result.layout.size() > Terminal::kWidth) return;
  terminal.line("  " + result.layout);
  terminal.line(std::string(2 + *result.fault_position, ' ') + "^", Tone::bad);
}

}  // namespace meshwright
