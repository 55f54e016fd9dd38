#pragma once

#include <tuple>

#include "meshwright/base/members.h"
#include "meshwright/parallel/field_table.h"
#include "meshwright/parallel/job.h"

namespace meshwright {

inline constexpr auto kJobFields = std::tuple{
    TableField{&Job::seq_length,
               {.key = "seq_length",
                .option = "seq-length",
                .help = "Tokens in a sequence.",
                .is_required = true}},
    TableField{&Job::global_batch_size,
               {.key = "global_batch_size",
                .option = "global-batch-size",
                .help = "Sequences in a step. Pretraining usually takes 4M to 16M tokens a step.",
                .is_required = true}},
    TableField{
        &Job::framework,
        {.key = "framework",
         .option = "framework",
         .help =
             "Whose rules, Muon and flags apply: megatron by default, and mindspeed on Ascend."}},
    TableField{
        &Job::framework_version,
        {.key = "framework_version",
         .option = "framework-version",
         .help = "The framework's release, such as 0.18; by default the newest that is known.",
         .shown_as = "VERSION"}},
    TableField{
        &Job::precision,
        {.key = "precision",
         .option = "precision",
         .help = "The number format of the GEMMs; bf16 by default, where the device has it."}},
    TableField{
        &Job::optimizer,
        {.key = "optimizer", .option = "optimizer", .help = "The optimizer; adam by default."}},
    TableField{
        &Job::swap_optimizer,
        {.key = "swap_optimizer",
         .option = "swap-optimizer",
         .help = "Keep optimizer state in host memory between updates, where the framework can."}},
    TableField{&Job::hook,
               {.key = "hook",
                .option = "hook",
                .help = "Gradient compression, under --framework pytorch.",
                .is_software = true}},
    TableField{&Job::powersgd_rank,
               {.key = "powersgd_rank",
                .option = "powersgd-rank",
                .help = "The rank of PowerSGD; 4 by default.",
                .is_software = true}},
    TableField{
        &Job::routing_imbalance,
        {.key = "routing_imbalance",
         .option = "routing-imbalance",
         .help =
             "The busiest expert rank's tokens over the mean. Without it, time assumes realistic "
             "routing, memory assumes balanced routing, and plans have room for 1.3."}},
    TableField{&Job::memory_headroom_gib,
               {.key = "memory_headroom_gib",
                .option = "memory-headroom-gib",
                .help = "Memory to leave free on every device. Without it, plans leave 3%."}},
    TableField{&Job::flash_attention,
               {.key = "flash_attention",
                .option = "use-flash-attn",
                .aliases = "flash-attention",
                .help = "Fused attention; on by default.",
                .is_software = true}},
    TableField{&Job::fused_cross_entropy,
               {.key = "fused_cross_entropy",
                .option = "fused-cross-entropy",
                .help = "Transformer Engine's in-place loss, which needs its release 2.19; under "
                        "transformers, Liger's.",
                .is_software = true}},
    TableField{&Job::fused_kernels,
               {.key = "fused_kernels",
                .option = "fused-kernels",
                .help = "Fused rotary, activation and gradient accumulation; on by default.",
                .is_software = true}},
    TableField{&Job::fused_norm, {.key = "fused_norm", .help = "Whether norms are fused kernels."}},
    TableField{&Job::scatter_pipeline_tensors,
               {.key = "scatter_pipeline_tensors",
                .help = "Without sequence parallelism, each TP rank still sends only its share "
                        "between pipeline stages. Only run tables set it."}},
    TableField{
        &Job::gather_logits,
        {.key = "gather_logits",
         .help =
             "Every TP rank computes the loss over the whole vocabulary. Only run tables set it."}},
    TableField{&Job::grad_reduce_in_bf16,
               {.key = "grad_reduce_in_bf16",
                .option = "grad-reduce-in-bf16",
                .help = "Keep gradients in bf16, not fp32.",
                .is_software = true}},
    TableField{&Job::dispatcher,
               {.key = "dispatcher",
                .option = "moe-token-dispatcher-type",
                .aliases = "dispatcher",
                .help = "How tokens reach their experts: alltoall by default, and hybridep where "
                        "an NVLink domain spans hosts.",
                .is_software = true}},
    TableField{&Job::pad_experts,
               {.key = "pad_experts",
                .option = "moe-pad-expert-input-to-capacity",
                .aliases = "pad-experts",
                .help = "Pad each expert's tokens to a fixed count.",
                .is_software = true}},
    TableField{&Job::make_vocab_size_divisible_by,
               {.key = "make_vocab_size_divisible_by",
                .option = "make-vocab-size-divisible-by",
                .help = "The vocabulary is padded to this times TP; 128 by default.",
                .is_software = true}},
    TableField{&Job::force_load_balancing,
               {.key = "force_load_balancing",
                .option = "moe-router-force-load-balancing",
                .aliases = "force-load-balancing",
                .help = "Replace the router's choices by even ones, as benchmarks do.",
                .is_software = true}},
    TableField{&Job::routing_imbalance_given,
               {.key = "routing_imbalance_given",
                .help = "Makes a routing_imbalance of 1 count as given, and not as the default."}},
    TableField{
        &Job::memory_headroom_given,
        {.key = "memory_headroom_given",
         .help = "Makes a memory_headroom_gib of 0 count as given, and not as the default."}},
    TableField{&Job::fp8_recipe,
               {.key = "fp8_recipe",
                .option = "fp8-recipe",
                .help = "How --precision fp8 scales its tensors; tensorwise by default."}},
    TableField{&Job::fp8_param_gather,
               {.key = "fp8_param_gather",
                .option = "fp8-param-gather",
                .aliases = "fp4-param-gather",
                .help = "Keep and gather quantized layers' weights in their format, not in bf16."}},
    TableField{&Job::optimizer_state_dtype,
               {.key = "optimizer_state_dtype",
                .option = "optimizer-state-dtype",
                .help = "The type of Adam's moments; fp32 by default."}},
    TableField{&Job::dispatcher_sms,
               {.key = "dispatcher_sms",
                .option = "moe-flex-dispatcher-num-sms",
                .aliases = "moe-deepep-num-sms moe-hybridep-num-sms",
                .help = "The SMs that DeepEP or HybridEP takes; by default its own number.",
                .is_software = true}},
    TableField{
        &Job::compiled_cross_entropy,
        {.key = "compiled_cross_entropy",
         .help =
             "Megatron's own loss is compiled into a few kernels. Only run tables turn it off."}},
    TableField{&Job::lora_rank,
               {.key = "lora_rank",
                .option = "lora-rank",
                .help = "Freeze the model, and train LoRA adapters of this rank."}},
    TableField{&Job::lora_targets,
               {.key = "lora_targets",
                .option = "lora-targets",
                .help = "The linear layers that get an adapter; all by default."}},
    TableField{&Job::base_precision,
               {.key = "base_precision",
                .option = "base-precision",
                .help = "The number format of LoRA's frozen matrices; nf4 is QLoRA."}},
    TableField{&Job::document_length,
               {.key = "document_length",
                .option = "document-length",
                .help = "Sequences are packed with documents of this many tokens."}},
    TableField{&Job::loss_chunks,
               {.key = "loss_chunks",
                .option = "loss-chunks",
                .help = "Compute the logits and the loss in this many parts; by default as the "
                        "framework does.",
                .is_software = true}},
    TableField{&Job::compile,
               {.key = "compile",
                .option = "compile",
                .help = "torch.compile on each layer and on the loss.",
                .is_software = true}},
    TableField{&Job::deepspeed,
               {.key = "deepspeed",
                .option = "deepspeed",
                .help = "Shard with DeepSpeed's ZeRO, in place of FSDP2.",
                .is_software = true}},
    TableField{&Job::optimizer_cpu_offload,
               {.key = "optimizer_cpu_offload",
                .option = "optimizer-cpu-offload",
                .help = "Keep the optimizer state on the host, and update there."}},
    TableField{&Job::optimizer_offload_fraction,
               {.key = "optimizer_offload_fraction",
                .option = "optimizer-offload-fraction",
                .help = "The share of the optimizer state that is offloaded; 1 by default."}},
    TableField{&Job::parameter_cpu_offload,
               {.key = "parameter_cpu_offload",
                .option = "parameter-cpu-offload",
                .help = "Keep sharded parameters and gradients on the host too."}},
    TableField{
        &Job::cpu_offloading_num_layers,
        {.key = "cpu_offloading_num_layers",
         .option = "cpu-offloading-num-layers",
         .help = "How many layers keep their activations on the host until the backward pass."}},
    TableField{&Job::host_memory_gib,
               {.key = "host_memory_gib",
                .option = "host-memory-gib",
                .help = "What one host has for offloaded tensors. Without it, any amount fits."}},
    TableField{&Job::foreach_optimizer,
               {.key = "foreach_optimizer",
                .help = "PyTorch's foreach AdamW, which has an fp32 temporary for each parameter. "
                        "Only run tables set it."}},
    TableField{&Job::fsdp_root_holds_ends,
               {.key = "fsdp_root_holds_ends",
                .help = "FSDP gathers the embedding, the last norm and the head as one unit. Only "
                        "run tables set it."}},
};

static_assert(std::tuple_size_v<decltype(kJobFields)> == member_count<Job>());

template <class Value>
constexpr FieldInfo info_of(Value Job::*member) {
  return info_in(kJobFields, member);
}

void for_each_member(MaybeConst<Job> auto& job, auto visit) {
  for_each_field(kJobFields, [&](const auto& field) { visit(field.info.key, job.*field.member); });
}

}  // namespace meshwright
