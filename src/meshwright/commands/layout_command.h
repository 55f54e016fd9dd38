#pragma once

#include "meshwright/commands/fields.h"
#include "meshwright/commands/options.h"
#include "meshwright/commands/terminal.h"
#include "meshwright/tasks/layout.h"

namespace meshwright {

/// Every stage-size flag but --num-virtual-stages-per-pipeline-rank.
void add_stage_size_options(Options& options, StageSizes& sizes);

Options options_of(LayoutRequest& request);
void list_fields(Fields& fields, const LayoutStage& stage);
void list_fields(Fields& fields, const LayoutResult& result);
void print(Terminal& terminal, const LayoutResult& result);
void print_stages(Terminal& terminal, const std::vector<LayoutStage>& stages);
std::string stage_table(const PipelineLayout& layout);
/// The problem of a result that has one, with a mark under the character at fault.
void print_problem(Terminal& terminal, const LayoutResult& result);

}  // namespace meshwright
