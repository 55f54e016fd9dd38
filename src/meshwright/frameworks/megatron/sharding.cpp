#include "meshwright/frameworks/megatron/sharding.h"

#include <fmt/format.h>

#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/cuda_graphs.h"
#include "meshwright/parallel/precision.h"

// The rules are those of validate_args, TransformerConfig, OptimizerConfig and MegatronFSDP.

namespace meshwright {
namespace {

bool masks_documents(const Profile& profile) {
  return !has_quirk(profile, "no --dataloader-inter-document-masking");
}

bool captures_layers(const Strategy& strategy) {
  return strategy.cuda_graphs && !captures_whole_step(strategy);
}

void add_fsdp_args(ArgList& args, const Job& job, const Profile& profile,
                   const Strategy& strategy) {
  const bool shards_weights = strategy.sharding() == DpSharding::parameters;
  args.add("--use-megatron-fsdp");
  args.add("--data-parallel-sharding-strategy",
           kShardingStrategies.at(static_cast<size_t>(strategy.sharding())));
  args.add("--ckpt-format", "fsdp_dtensor");
  // Otherwise gradients are summed in the weights' 16 bits.
  args.add_if(recipe_of(job).gradients == NumberFormat::fp32 && !job.grad_reduce_in_bf16 &&
                  !has_quirk(profile, "no --megatron-fsdp-main-grads-dtype"),
              "--megatron-fsdp-main-grads-dtype", "fp32");
  // Otherwise every device first holds the whole of its weights.
  args.add_if(shards_weights, "--init-model-with-meta-device");
  // A graph reads each weight at a fixed address.
  args.add_if(captures_layers(strategy), "--fsdp-double-buffer");
}

void check_fsdp(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const Overlap& overlap = strategy.overlap;
  tally.require(overlap.grad_reduce &&
                    (overlap.param_gather || strategy.sharding() != DpSharding::parameters),
                "Megatron-FSDP always overlaps the transfers of what it shards",
                "leave out the overlap switches");
  tally.require(strategy.pp == 1, "Megatron-FSDP has no pipeline parallelism",
                "use --pp 1, or --dp-sharding optimizer");
  tally.require(!overlap.ep || !captures_layers(strategy),
                "Megatron-FSDP cannot overlap EP beside CUDA graphs of layers",
                "leave out one of the two");
}

void check_activation_offload(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  const auto needs = [&](bool holds, std::string_view rule) {
    tally.require(holds, rule, "change that, or leave out --cpu-offloading-num-layers");
  };
  needs(strategy.pp == 1, "offloading activations needs --pp 1");
  needs(strategy.recompute == Recompute::none, "offloading activations excludes recompute");
  needs(!captures_whole_step(strategy) || !tally.model.experts || tally.job.pad_experts,
        "offloading activations excludes the paged stash of a full_iteration graph");
}

}  // namespace

void add_sharding_args(ArgList& args, const Job& job, const Profile& profile,
                       const Strategy& strategy) {
  if (uses_megatron_fsdp(strategy)) add_fsdp_args(args, job, profile, strategy);
  const int copies = strategy.dp * strategy.cp / strategy.shard_size();
  args.add_if(copies > 1, "--num-distributed-optimizer-instances", copies);
  if (job.optimizer_cpu_offload) {
    args.add("--optimizer-cpu-offload");
    args.add("--optimizer-offload-fraction", job.optimizer_offload_fraction);
    args.add("--use-precision-aware-optimizer");
  }
  args.add_if(job.cpu_offloading_num_layers > 0, "--cpu-offloading-num-layers",
              job.cpu_offloading_num_layers);
  args.add_if(job.document_length > 0 && masks_documents(profile),
              "--dataloader-inter-document-masking");
}

Words sharding_notes(const Job& job, const Profile& profile, const Strategy& strategy) {
  Words notes;
  if (uses_megatron_fsdp(strategy)) {
    notes.emplace_back(
        "Megatron-FSDP refuses CUDA_DEVICE_MAX_CONNECTIONS=1, which many launch scripts export, "
        "and has a checkpoint format of its own.");
  }
  if (job.document_length > 0 && job.lora_rank == 0 && !masks_documents(profile)) {
    notes.push_back(
        fmt::format("{} has no flag that keeps attention within documents: your data loader must "
                    "pass packed_seq_params, or the step will be slower than predicted.",
                    profile.title));
  }
  return notes;
}

void add_offload_problems(const Model& model, const Job& job, std::vector<Problem>& problems) {
  if (job.cpu_offloading_num_layers >= model.num_layers()) {
    problems.push_back(
        {fmt::format("--cpu-offloading-num-layers {} must be less than the {} layers",
                     job.cpu_offloading_num_layers, model.num_layers()),
         fmt::format("use --cpu-offloading-num-layers {}", model.num_layers() - 1)});
  }
  if (job.optimizer_cpu_offload && job.optimizer_state_dtype != StateDtype::fp32) {
    problems.push_back({"an offloaded optimizer keeps its moments in fp32",
                        "leave out --optimizer-state-dtype, or --optimizer-cpu-offload"});
  }
}

void check_fsdp_and_offload(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  if (uses_megatron_fsdp(strategy)) check_fsdp(tally);
  if (tally.job.cpu_offloading_num_layers > 0) check_activation_offload(tally);
  tally.require(!tally.job.optimizer_cpu_offload || strategy.distributed_optimizer,
                "--optimizer-cpu-offload needs the distributed optimizer",
                "add --use-distributed-optimizer");
  tally.require(
      tally.job.optimizer != Optimizer::muon || strategy.shard_size() == strategy.dp * strategy.cp,
      "Megatron distributes Muon's matrices over all replicas",
      "leave out --dp-shard-size, or use --optimizer adam");
}

}  // namespace meshwright
