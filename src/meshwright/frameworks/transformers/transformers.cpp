#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/units.h"
#include "meshwright/frameworks/arg_list.h"
#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/host_groups.h"
#include "meshwright/frameworks/launch_script.h"
#include "meshwright/frameworks/refusals.h"
#include "meshwright/frameworks/transformers/config_files.h"
#include "meshwright/frameworks/transformers/model_classes.h"
#include "meshwright/frameworks/transformers/train_script.h"
#include "meshwright/model/architecture.h"
#include "meshwright/parallel/rule_tally.h"
#include "meshwright/parallel/sharding.h"

// Hugging Face's Trainer, on DDP or FSDP2 through Accelerate, or on DeepSpeed.

namespace meshwright {
namespace {

std::vector<Problem> transformers_job_problems(const Model& model, const Job& job,
                                               const Profile& profile) {
  Refusals refusals{job};
  refusals.lacks(job.precision != Precision::bf16 && job.precision != Precision::fp16,
                 name_of(job.precision), "use --precision bf16, or --framework torchtitan");
  refusals.lacks(job.optimizer == Optimizer::muon, "Muon in plans",
                 "use --optimizer adam, or --framework pytorch or megatron");
  refusals.lacks(model.mtp_layers > 0, "MTP in training", "use --mtp-num-layers 0");
  refusals.lacks(job.hook != GradientHook::none, "argument for a gradient hook",
                 "leave out --hook, or use --framework pytorch");
  refusals.lacks(job.swap_optimizer && !profile.can.swap_optimizer, "--swap-optimizer",
                 "use --optimizer-cpu-offload, or --framework pytorch");
  refusals.lacks(model.experts && (job.dispatcher != Dispatcher::alltoall || job.pad_experts ||
                                   job.force_load_balancing),
                 "options on how tokens reach experts", "leave them out");
  refusals.add_if(job.document_length > 0 && !job.flash_attention,
                  "only flash attention skips the pairs of tokens from different documents",
                  "turn flash attention on, or leave out --document-length");
  refusals.lacks(job.document_length > 0 && !transformers::can_pack(model),
                 "attention for packed documents in this model", "leave out --document-length");
  refusals.add_if(job.base_precision == BasePrecision::nf4 && job.parameter_cpu_offload,
                  "bitsandbytes keeps nf4 weights on the device",
                  "leave out --parameter-cpu-offload, or use --base-precision bf16");
  refusals.add_if(job.base_precision == BasePrecision::nf4 && model.experts,
                  "bitsandbytes quantizes linear layers, and transformers stacks experts in none",
                  "use --base-precision bf16");
  return std::move(refusals.problems);
}

void transformers_sizes(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  tally.require(strategy.tp == 1 && strategy.cp == 1 && strategy.pp == 1 && strategy.ep == 1 &&
                    strategy.etp == 1,
                "--framework transformers is planned with data parallelism alone",
                "leave out --tp, --cp, --pp and --ep, or use --framework torchtitan");
}

void deepspeed_rules(RuleTally& tally) {
  const Job& job = tally.job;
  const DpSharding level = tally.strategy.sharding();
  tally.require(job.optimizer != Optimizer::muon, "DeepSpeed's flat shards cut Muon's matrices",
                "use --dp-sharding none or parameters without DeepSpeed, or --optimizer adam");
  tally.require(tally.strategy.shard_size() == tally.strategy.dp,
                "DeepSpeed is planned with shards over all replicas", "leave out --dp-shard-size");
  tally.require(offloaded_share(job) == 0 || level != DpSharding::none,
                "DeepSpeed offloads only a sharded optimizer", "use --dp-sharding optimizer");
  tally.require(job.optimizer_offload_fraction == 1 || level == DpSharding::parameters,
                "DeepSpeed offloads a part of the optimizer only under ZeRO-3",
                "use --dp-sharding parameters, or leave out --optimizer-offload-fraction");
}

bool loads_masters(const Job& job, Sharder sharder) {
  return job.lora_rank == 0 && sharder != Sharder::deepspeed;
}

/// What from_pretrained takes of a host, before anything is sharded or moved to a device.
double loading_gib(const Model& model, const Cluster& cluster, const Job& job, Sharder sharder) {
  const int ranks = sharder == Sharder::fsdp2 ? 1 : ranks_per_host(cluster);
  const double bytes = loads_masters(job, sharder) ? 4 : 2;
  return ranks * bytes * static_cast<double>(count_parameters(model)) / kGiB;
}

/// Only fp32 copies need room for certain: 16-bit weights can stay mapped from their files.
void require_room_to_load(RuleTally& tally, Sharder sharder) {
  const double room = tally.job.host_memory_gib;
  if (room == 0 || !loads_masters(tally.job, sharder)) return;
  const double gib = loading_gib(tally.model, tally.cluster, tally.job, sharder);
  if (tally.must_explain(gib <= room, "a host must hold the fp32 model that Trainer loads")) {
    tally.explain(fmt::format("that takes {:.0f} GiB, and --host-memory-gib is {}", gib, room),
                  "add --deepspeed, whose ZeRO-3 shards each weight as it is read");
  }
}

void transformers_strategy(RuleTally& tally) {
  const Overlap& overlap = tally.strategy.overlap;
  const Sharder sharder = sharder_of(tally.job, tally.strategy, tally.rules.profile);
  if (sharder == Sharder::deepspeed) deepspeed_rules(tally);
  require_room_to_load(tally, sharder);
  tally.require(sharder != Sharder::none || !tally.job.grad_reduce_in_bf16,
                "Trainer's DDP reduces gradients in fp32",
                "leave out --grad-reduce-in-bf16, or use --dp-sharding parameters");
  tally.require(sharder == Sharder::deepspeed || overlap.grad_reduce,
                "DDP and FSDP2 always overlap the reduction of gradients",
                "leave out --no-overlap-grad-reduce");
  tally.require(!overlap.tp && !overlap.ep, "--framework transformers has no TP or EP to overlap",
                "leave out those overlap switches");
}

/// Those of TrainingArguments, as HfArgumentParser reads them.
Words training_arguments(const Setting& setting, const Strategy& strategy, Sharder sharder) {
  const Job& job = setting.job;
  const int accumulated = job.global_batch_size / (strategy.dp * strategy.micro_batch);
  ArgList args;
  args.add("--per_device_train_batch_size", strategy.micro_batch);
  args.add("--gradient_accumulation_steps", accumulated);
  args.add(job.precision == Precision::fp16 ? "--fp16" : "--bf16");
  args.add("--optim", "adamw_torch_fused");
  args.add_if(strategy.recompute == Recompute::full, "--activation_checkpointing");
  args.add_if(job.compile, "--torch_compile");
  if (job.fused_cross_entropy) {
    args.add("--use_liger_kernel");
    // Only its loss is modelled.
    args.add("--liger_kernel_config", R"({"rope": false, "rms_norm": false, "swiglu": false})");
  }
  args.add_if(sharder == Sharder::deepspeed, "--deepspeed", transformers::kDeepSpeedFile);
  // Text alone leaves the encoders without gradients.
  const bool has_unused = transformers::loads_encoders(setting.model) && job.lora_rank == 0;
  args.add_if(sharder == Sharder::none && strategy.dp > 1, "--ddp_find_unused_parameters",
              has_unused ? "true" : "false");
  // Otherwise FSDP2 keeps every gradient whole until the last micro-batch.
  args.add_if(sharder == Sharder::fsdp2 && accumulated > 1, "--accelerator_config",
              R"({"gradient_accumulation_kwargs": {"sync_each_batch": true}})");
  return std::move(args.words);
}

/// Accelerate would start one process without the process group that DeepSpeed needs.
bool starts_by_accelerate(const Cluster& cluster, Sharder sharder) {
  return sharder != Sharder::deepspeed || cluster.size() > 1;
}

std::string launch_command(const Cluster& cluster, Sharder sharder) {
  std::string launcher = torchrun_command(cluster);
  if (starts_by_accelerate(cluster, sharder)) {
    launcher =
        fmt::format("accelerate launch --config_file \"$here/{}\"", transformers::kAccelerateFile);
    if (cluster.hosts() > 1)
      launcher += " \\\n  --machine_rank \"${NODE_RANK:?}\" --main_process_ip \"${MASTER_ADDR:?}\"";
    // It starts num_processes / num_machines ranks on the host that runs it.
    if (cluster.size() % ranks_per_host(cluster) != 0)
      launcher += " \\\n  --num_processes " + local_ranks_word(cluster, cluster.hosts());
    launcher += " \\\n  --main_process_port \"${MASTER_PORT:-29500}\"";
  }
  return fmt::format("exec {} \"$here/{}\"", launcher, transformers::kTrainScript);
}

Words needed_packages(const Setting& setting, Sharder sharder) {
  const Job& job = setting.job;
  Words packages = {"accelerate"};
  if (sharder == Sharder::deepspeed) packages.emplace_back("deepspeed");
  if (job.lora_rank > 0) packages.emplace_back("peft");
  if (job.base_precision == BasePrecision::nf4) packages.emplace_back("bitsandbytes");
  if (job.fused_cross_entropy) packages.emplace_back("liger-kernel");
  const std::string_view attention = transformers::attention_of(setting.model, job);
  if (attention == "flash_attention_2") packages.emplace_back("flash-attn");
  if (attention == "flash_attention_4") packages.emplace_back("flash-attn-4");
  if (attention.starts_with("kernels-")) packages.emplace_back("kernels (with a Hopper GPU)");
  // Without these it falls back to plain PyTorch, which is much slower than predicted.
  if (lists_block(setting.model, blocks::Mamba::kName))
    append(packages, {"mamba-ssm", "causal-conv1d"});
  if (lists_block(setting.model, blocks::DeltaNet::kName) ||
      lists_block(setting.model, blocks::KimiDelta::kName)) {
    append(packages, {"flash-linear-attention", "causal-conv1d"});
  }
  return packages;
}

std::string describe_loading(const Setting& setting, Sharder sharder) {
  const double gib = loading_gib(setting.model, setting.cluster, setting.job, sharder);
  if (sharder == Sharder::fsdp2) {
    return fmt::format(
        "Rank 0 loads the whole model before it is sharded, which takes {:.0f} GiB of host memory.",
        gib);
  }
  return fmt::format(
      "Each rank loads the whole model, which takes up to {:.0f} GiB of a node's host memory.",
      gib);
}

Words transformers_notes(const Setting& setting, const Strategy& strategy, Sharder sharder) {
  Words notes = {
      "Pass launch.sh --model with a folder or a hub name, --data with a JSON Lines file of "
      "\"text\", and any of Trainer's arguments, such as --output_dir and --learning_rate.",
      fmt::format("Besides transformers, install: {}.",
                  join(needed_packages(setting, sharder), ", "))};
  // ZeRO-3 shards each weight as it is read, and bitsandbytes quantizes it on the device.
  const bool is_zero3 =
      sharder == Sharder::deepspeed && strategy.sharding() == DpSharding::parameters;
  if (!is_zero3 && setting.job.base_precision != BasePrecision::nf4)
    notes.push_back(describe_loading(setting, sharder));
  return notes;
}

void write_transformers_launch(const Setting& setting, const Profile& profile, Plan& plan) {
  using namespace transformers;
  const Job& job = setting.job;
  const Sharder sharder = sharder_of(job, plan.strategy, profile);
  plan.arguments = training_arguments(setting, plan.strategy, sharder);
  plan.model_gaps = model_gaps(setting.model, job);
  plan.files = {{kTrainScript, train_script(setting.model, job, sharder)}};
  if (sharder == Sharder::deepspeed)
    plan.files[kDeepSpeedFile] = deepspeed_config(setting, plan.strategy);
  if (starts_by_accelerate(setting.cluster, sharder)) {
    plan.files[kAccelerateFile] =
        accelerate_config(setting, plan.strategy, sharder == Sharder::fsdp2);
  }
  if (job.lora_rank > 0) plan.files[kLoraFile] = lora_config(setting.model, job);
  plan.environment["PYTORCH_ALLOC_CONF"] = "expandable_segments:True";
  append(plan.launch_notes, transformers_notes(setting, plan.strategy, sharder));
  add_launch_script(setting, launch_command(setting.cluster, sharder), plan);
}

}  // namespace

const FrameworkCode kTransformers = {
    .rules = {transformers_job_problems, transformers_sizes, transformers_strategy},
    .write_launch = write_transformers_launch};

}  // namespace meshwright
