#pragma once

#include <tuple>
#include <type_traits>

#include "meshwright/base/members.h"
#include "meshwright/parallel/choices.h"
#include "meshwright/parallel/field_table.h"
#include "meshwright/parallel/strategy.h"

namespace meshwright {

inline constexpr auto kStrategyFields = std::tuple{
    TableField{&Strategy::tp,
               {.key = "tp",
                .option = "tp",
                .aliases = "tensor-model-parallel-size",
                .help = "Tensor parallel size.",
                .label = "TP",
                .invalidates = Invalidates::groups},
               &StrategyChoices::tp},
    TableField{&Strategy::cp,
               {.key = "cp",
                .option = "cp",
                .aliases = "context-parallel-size",
                .help = "Context parallel size.",
                .label = "CP",
                .invalidates = Invalidates::groups},
               &StrategyChoices::cp},
    TableField{&Strategy::pp,
               {.key = "pp",
                .option = "pp",
                .aliases = "pipeline-model-parallel-size",
                .help = "Pipeline parallel size.",
                .label = "PP",
                .invalidates = Invalidates::groups},
               &StrategyChoices::pp},
    TableField{
        &Strategy::vpp,
        {.key = "vpp",
         .option = "vpp",
         .aliases = "num-virtual-stages-per-pipeline-rank virtual-pipeline-model-parallel-size",
         .help = "Virtual stages on each pipeline rank.",
         .label = "VPP",
         .invalidates = Invalidates::pipeline},
        &StrategyChoices::vpp},
    TableField{&Strategy::ep,
               {.key = "ep",
                .option = "ep",
                .aliases = "expert-model-parallel-size",
                .help = "Expert parallel size.",
                .label = "EP",
                .invalidates = Invalidates::groups},
               &StrategyChoices::ep},
    TableField{&Strategy::etp,
               {.key = "etp",
                .option = "etp",
                .aliases = "expert-tensor-parallel-size",
                .help = "Tensor parallel size of the experts.",
                .label = "expert TP",
                .invalidates = Invalidates::groups},
               &StrategyChoices::etp},
    TableField{&Strategy::dp,
               {.key = "dp",
                .option = "dp",
                .aliases = "data-parallel-size",
                .help = "Data parallel size; what the other sizes leave.",
                .invalidates = Invalidates::groups},
               &StrategyChoices::dp},
    TableField{&Strategy::micro_batch,
               {.key = "micro_batch",
                .option = "micro-batch-size",
                .aliases = "micro-batch",
                .help = "Sequences in a micro-batch.",
                .label = "micro-batch",
                .invalidates = Invalidates::layers},
               &StrategyChoices::micro_batch},
    TableField{&Strategy::layout,
               {.key = "layout",
                .option = "layout",
                .aliases = "pipeline-model-parallel-layout",
                .help = "The layers of each stage, such as Et*3|(tt|)*29m|L.",
                .invalidates = Invalidates::pipeline,
                .shown_as = "STRING"},
               &StrategyChoices::layout},
    TableField{&Strategy::recompute,
               {.key = "recompute",
                .option = "recompute",
                .aliases = "recompute-granularity",
                .help = "Which activations the backward pass recomputes.",
                .invalidates = Invalidates::layers},
               &StrategyChoices::recompute},
    TableField{&Strategy::recompute_num_layers,
               {.key = "recompute_num_layers",
                .option = "recompute-num-layers",
                .help = "For full recompute: how many of each stage's layers; 0 is all.",
                .invalidates = Invalidates::pipeline},
               &StrategyChoices::recompute_num_layers},
    TableField{&Strategy::recompute_modules,
               {.key = "recompute_modules",
                .option = "recompute-modules",
                .help = "For selective recompute: the modules to recompute.",
                .invalidates = Invalidates::layers},
               &StrategyChoices::recompute_modules},
    TableField{&Strategy::sequence_parallel,
               {.key = "sequence_parallel",
                .option = "sequence-parallel",
                .help = "Split norms and residuals over TP.",
                .label = "sequence parallelism",
                .invalidates = Invalidates::layers},
               &StrategyChoices::sequence_parallel},
    TableField{&Strategy::distributed_optimizer,
               {.key = "distributed_optimizer",
                .option = "use-distributed-optimizer",
                .aliases = "distributed-optimizer",
                .help = "Shard optimizer state over DP.",
                .label = "distributed optimizer",
                .invalidates = Invalidates::layers},
               &StrategyChoices::distributed_optimizer},
    TableField{&Strategy::cp_comm_type,
               {.key = "cp_comm_type",
                .option = "cp-comm-type",
                .help = "How CP exchanges keys and values. allgather may be written all_gather, as "
                        "in the flags.",
                .invalidates = Invalidates::layers},
               &StrategyChoices::cp_comm_type},
    TableField{&Strategy::overlap,
               {.key = "overlap",
                .help = "Which communication runs beside compute.",
                .invalidates = Invalidates::pipeline}},
    TableField{
        &Strategy::rank_order,
        {.key = "rank_order",
         .option = "rank-order",
         .help = "The order of the parallel axes, innermost first; tp-cp-ep-dp-pp by default.",
         .invalidates = Invalidates::groups,
         .shown_as = "ORDER"},
        &StrategyChoices::rank_order},
    TableField{&Strategy::cuda_graphs,
               {.key = "cuda_graphs",
                .option = "cuda-graphs",
                .help = "Replay CUDA graphs, so that the host launches fewer kernels.",
                .label = "CUDA graphs",
                .invalidates = Invalidates::layers},
               &StrategyChoices::cuda_graphs},
    TableField{&Strategy::cuda_graph_modules,
               {.key = "cuda_graph_modules",
                .option = "cuda-graph-modules",
                .aliases = "cuda-graph-scope",
                .help = "What the graphs capture; by default all that they can of each layer.",
                .invalidates = Invalidates::layers},
               &StrategyChoices::cuda_graph_modules},
    TableField{&Strategy::delay_wgrad_compute,
               {.key = "delay_wgrad_compute",
                .option = "delay-wgrad-compute",
                .help = "Under EP overlap, delay weight gradients to hide more of the all-to-all.",
                .label = "delayed weight gradients",
                .invalidates = Invalidates::layers},
               &StrategyChoices::delay_wgrad_compute},
    TableField{&Strategy::cp_a2a_size,
               {.key = "cp_a2a_size",
                .option = "cp-a2a-size",
                .help = "For --cp-comm-type a2a+p2p: the size of the all-to-all groups, which is "
                        "the first of Megatron's --hierarchical-context-parallel-sizes.",
                .label = "CP all-to-all size",
                .invalidates = Invalidates::groups},
               &StrategyChoices::cp_a2a_size},
    TableField{&Strategy::also_sharded,
               {.key = "dp_sharding",
                .option = "dp-sharding",
                .help = "What is sharded over the data-parallel ranks: ZeRO's stages 0 to 3. "
                        "parameters is FSDP.",
                .label = "sharding",
                .invalidates = Invalidates::layers},
               &StrategyChoices::dp_sharding},
    TableField{&Strategy::dp_shard_size,
               {.key = "dp_shard_size",
                .option = "dp-shard-size",
                .help = "The ranks of DP x CP that share one copy (HSDP); 0 is all.",
                .label = "shard size",
                .invalidates = Invalidates::groups},
               &StrategyChoices::dp_shard_size},
    TableField{&Strategy::reshard_after_forward,
               {.key = "reshard_after_forward",
                .option = "reshard-after-forward",
                .help = "Free a layer's gathered parameters, and gather them again for backward.",
                .label = "resharding",
                .invalidates = Invalidates::layers},
               &StrategyChoices::reshard_after_forward},
    TableField{&Strategy::schedule,
               {.key = "schedule",
                .option = "schedule",
                .help = "The pipeline schedule. plan tries those that the framework has, and "
                        "simulate predicts any.",
                .invalidates = Invalidates::layers},
               &StrategyChoices::schedule},
    TableField{&Strategy::micro_batch_group_size,
               {.key = "micro_batch_group_size",
                .option = "micro-batch-group-size",
                .aliases = "microbatch-group-size-per-virtual-pipeline-stage",
                .help = "With VPP: micro-batches through one chunk before the next; 0 is PP.",
                .label = "micro-batch group",
                .invalidates = Invalidates::pipeline},
               &StrategyChoices::micro_batch_group_size},
};

inline constexpr auto kOverlapFields = std::tuple{
    TableField{&Overlap::tp,
               {.key = "tp",
                .option = "tp-comm-overlap",
                .help = "Overlap TP's collectives with its GEMMs.",
                .label = "TP overlap",
                .invalidates = Invalidates::layers},
               &StrategyChoices::overlap_tp},
    TableField{&Overlap::grad_reduce,
               {.key = "grad_reduce",
                .option = "overlap-grad-reduce",
                .help = "Reduce gradients during backward.",
                .label = "gradient overlap",
                .invalidates = Invalidates::layers},
               &StrategyChoices::overlap_grad_reduce},
    TableField{&Overlap::param_gather,
               {.key = "param_gather",
                .option = "overlap-param-gather",
                .help = "Gather weights during forward.",
                .label = "parameter-gather overlap",
                .invalidates = Invalidates::pipeline},
               &StrategyChoices::overlap_param_gather},
    TableField{&Overlap::p2p,
               {.key = "p2p",
                .option = "overlap-p2p-communication",
                .help = "Overlap pipeline transfers; not in plain 1F1B.",
                .label = "p2p overlap",
                .invalidates = Invalidates::pipeline},
               &StrategyChoices::overlap_p2p},
    TableField{&Overlap::ep,
               {.key = "ep",
                .option = "overlap-moe-expert-parallel-comm",
                .help = "Hide EP's all-to-all behind another micro-batch.",
                .label = "EP overlap",
                .invalidates = Invalidates::layers},
               &StrategyChoices::overlap_ep},
};

static_assert(std::tuple_size_v<decltype(kStrategyFields)> == member_count<Strategy>());
static_assert(std::tuple_size_v<decltype(kOverlapFields)> == member_count<Overlap>());

/// Each field of Strategy and of its Overlap that a choice can pin.
void for_each_choice(auto visit) {
  for_each_field(std::tuple_cat(kStrategyFields, kOverlapFields),
                 [&]<class Listed>(const Listed& field) {
                   if constexpr (Listed::kHasChoice) visit(field);
                 });
}

template <class Value>
const Value& value_in(const Strategy& strategy, Value Strategy::*member) {
  return strategy.*member;
}
template <class Value>
const Value& value_in(const Strategy& strategy, Value Overlap::*member) {
  return strategy.overlap.*member;
}
/// Users see the whole level of sharding in this field's place.
inline DpSharding value_in(const Strategy& strategy, AlsoSharded Strategy::* /*member*/) {
  return strategy.sharding();
}

template <class Value>
constexpr FieldInfo info_of(Value Strategy::*member) {
  return info_in(kStrategyFields, member);
}

/// A layout is read once the model's depth is known.
template <>
inline constexpr bool kIsReadApart<Stages> = true;

namespace detail {

void visit_sharding(const Strategy& strategy, const char* key, auto& visit) {
  visit(key, strategy.sharding());
}
void visit_sharding(Strategy& strategy, const char* key, auto& visit) {
  DpSharding level = strategy.sharding();
  visit(key, level);
  // The default level does not overrule a distributed optimizer that was turned off.
  if (level != DpSharding::optimizer || strategy.distributed_optimizer)
    strategy.set_sharding(level);
}

}  // namespace detail

void for_each_member(MaybeConst<Strategy> auto& strategy, auto visit) {
  for_each_field(kStrategyFields, [&](const auto& field) {
    auto& member = strategy.*field.member;
    if constexpr (std::is_same_v<decltype(member), const PipelineSchedule&>) {
      visit(field.info.key, named_schedule(strategy));
    } else if constexpr (std::is_same_v<std::remove_cvref_t<decltype(member)>, AlsoSharded>) {
      detail::visit_sharding(strategy, field.info.key, visit);
    } else {
      visit(field.info.key, member);
    }
  });
  if constexpr (!std::is_const_v<std::remove_reference_t<decltype(strategy)>>) {
    if (strategy.schedule == PipelineSchedule::interleaved && strategy.vpp > 1)
      strategy.schedule = PipelineSchedule::one_f_one_b;
  }
}
void for_each_member(MaybeConst<Overlap> auto& overlap, auto visit) {
  for_each_field(kOverlapFields,
                 [&](const auto& field) { visit(field.info.key, overlap.*field.member); });
}

}  // namespace meshwright
