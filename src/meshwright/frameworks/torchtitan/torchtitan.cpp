#include <cstdint>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/launch_script.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/frameworks/refusals.h"
#include "meshwright/frameworks/torchtitan/recipe.h"
#include "meshwright/parallel/lora_targets.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/parallel/rule_tally.h"
#include "meshwright/parallel/schedules/notation.h"
#include "meshwright/parallel/sharding.h"

namespace meshwright {
namespace {

using torchtitan::kModelSpecs;

std::vector<Problem> torchtitan_job_problems(const Model& model, const Job& job,
                                             const Profile& profile) {
  const bool has_specs = has_quirk(profile, kModelSpecs);
  const bool is_float8 = job.precision == Precision::fp8 || job.precision == Precision::fp8_mlp;
  Refusals refusals{job};
  refusals.lacks(job.precision == Precision::fp16, "fp16", "use --precision bf16");
  refusals.add_if(is_float8 && has_quirk(profile, "no float8"),
                  fmt::format("{} has no float8 but MXFP8, which needs Blackwell", profile.title),
                  "use --framework-version 0.3, or --precision bf16 or mxfp8");
  refusals.add_if(job.grad_reduce_in_bf16 && has_specs,
                  fmt::format("{} reduces gradients in fp32 only", profile.title),
                  "leave out --grad-reduce-in-bf16, or use --framework-version 0.4");
  refusals.add_if(job.precision == Precision::nvfp4 && model.experts && has_specs,
                  fmt::format("{} has no NVFP4 experts", profile.title),
                  "use --precision mxfp8, or --framework-version 0.4");
  refusals.lacks(job.optimizer_state_dtype == StateDtype::fp16, "fp16 moments",
                 "use --optimizer-state-dtype bf16");
  refusals.lacks(job.optimizer == Optimizer::muon, "Muon in plans",
                 "use --optimizer adam, or --framework pytorch or megatron");
  refusals.lacks(job.hook != GradientHook::none, "gradient hooks, which serve PyTorch DDP",
                 "leave out --hook, or use --framework pytorch");
  refusals.lacks(job.swap_optimizer && !profile.can.swap_optimizer, "--swap-optimizer",
                 "use --parameter-cpu-offload, or --framework pytorch");
  refusals.lacks(!job.flash_attention, "unfused attention", "turn flash attention on");
  refusals.lacks(job.fused_cross_entropy, "fused cross entropy",
                 "leave it out: the loss is computed in chunks, whose number is --loss-chunks");
  refusals.lacks(model.experts && job.dispatcher == Dispatcher::allgather, "allgather dispatcher",
                 "use --moe-token-dispatcher-type alltoall");
  refusals.lacks(model.experts && job.pad_experts, "padding of experts to a capacity",
                 "leave it out");
  refusals.lacks(model.mtp_layers > 0 && torchtitan::package_of(model) != "deepseek_v3",
                 "MTP that is planned for this model", "use --mtp-num-layers 0");
  const bool adapts_experts = model.experts && (is_adapted(job, LoraTarget::up_proj) ||
                                                is_adapted(job, LoraTarget::down_proj));
  refusals.add_if(adapts_experts && has_specs,
                  fmt::format("{} has no adapters for experts", profile.title),
                  "use --lora-targets attention, or --framework-version 0.4");
  refusals.add_if(adapts_experts && job.lora_rank % 8 != 0,
                  fmt::format("torchtitan's adapters of experts need a rank that 8 divides, and "
                              "--lora-rank is {}",
                              job.lora_rank),
                  "use another rank, or --lora-targets attention");
  return std::move(refusals.problems);
}

void settle_torchtitan_job(Setting& setting, Words& warnings) {
  const Profile& profile = profile_of(setting.job);
  if (setting.job.compile && !has_quirk(profile, kModelSpecs)) {
    setting.job.compile = false;
    warnings.push_back(fmt::format(
        "--compile is left out: {} always compiles some regions, and never whole layers",
        profile.title));
  }
  if (const Device& device = setting.cluster.device;
      device.vendor != Vendor::nvidia && device.vendor != Vendor::amd) {
    warnings.push_back(
        fmt::format("torchtitan's kernels are for NVIDIA and AMD devices, so {} needs a port of it",
                    device.name));
  }
}

void torchtitan_expert_sizes(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  tally.require(strategy.etp == 1, "torchtitan has no expert TP", "use --etp 1");
  if (tally.must_explain(strategy.ep >= strategy.tp, "torchtitan's EP must be at least its TP")) {
    tally.explain(fmt::format("--ep is {} and --tp is {}", strategy.ep, strategy.tp),
                  "raise --ep, or lower --tp");
  }
  tally.require(tally.job.dispatcher == Dispatcher::alltoall || strategy.ep > 1,
                "this dispatcher needs experts on more than one rank",
                "use --ep 2 or more, or the alltoall dispatcher");
}

void torchtitan_sizes(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  if (tally.model.experts) torchtitan_expert_sizes(tally);
  tally.require(strategy.pp == 1 || !tally.model.tied_embeddings,
                "torchtitan has no pipeline for tied embeddings", "use --pp 1");
  tally.require(strategy.pp == 1 || tally.model.mtp_layers == 0,
                "torchtitan has no pipeline for MTP", "use --pp 1, or --mtp-num-layers 0");
  tally.require(strategy.cp == 1 || torchtitan::package_of(tally.model) != "qwen3_5",
                "torchtitan's CP of linear attention is not planned", "use --cp 1");
  tally.require(strategy.rank_order == kDefaultRankOrder, "torchtitan has one rank order",
                "leave out --rank-order");
}

void torchtitan_schedule(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  tally.require(!splits_backward(strategy) || !tally.job.compile,
                "PyTorch cannot split the backward pass of a compiled model",
                "leave out --compile, or use --schedule 1f1b or interleaved");
  if (tally.job.global_batch_size % tally.step_batch() != 0) return;
  const int64_t count = tally.micro_batches();
  const PipelineSchedule schedule = named_schedule(strategy);
  if (schedule == PipelineSchedule::one_f_one_b) {
    tally.require_micro_batches(count >= strategy.pp,
                                "PyTorch's 1F1B needs at least PP micro-batches", "a smaller --pp");
  } else if (schedule == PipelineSchedule::zb1p && strategy.vpp == 1) {
    tally.require_micro_batches(count % strategy.pp == 0,
                                "under PyTorch's zb1p, PP must divide the micro-batches of a step",
                                "another schedule");
  } else if (schedule == PipelineSchedule::dualpipev) {
    tally.require_micro_batches(count != 2 * strategy.pp - 1,
                                "PyTorch's DualPipeV needs at least 2 x PP micro-batches",
                                "a smaller --pp");
  }
}

/// 0.3 cuts each sequence, and 0.4 the tokens of a whole micro-batch.
void torchtitan_loss_chunks(RuleTally& tally) {
  const Profile& profile = tally.rules.profile;
  const int chunks = loss_chunks_of(tally.job, profile);
  const int64_t rows = has_quirk(profile, kModelSpecs) ? 1 : tally.strategy.micro_batch;
  const int64_t tokens = rows * tally.job.seq_length / tally.strategy.cp;
  if (tally.must_explain(tokens % chunks == 0,
                         "torchtitan cuts a rank's tokens into equal chunks for the loss")) {
    tally.explain(fmt::format("--loss-chunks {} does not divide {}", chunks, tokens),
                  fmt::format("use --loss-chunks {}, or another --seq-length",
                              std::gcd(tokens, int64_t{chunks})));
  }
}

void torchtitan_strategy(RuleTally& tally) {
  const Strategy& strategy = tally.strategy;
  torchtitan_loss_chunks(tally);
  if (strategy.pp > 1) torchtitan_schedule(tally);
  tally.require(
      strategy.sharding() != DpSharding::none || (strategy.cp == 1 && strategy.ep <= strategy.tp),
      "torchtitan takes the ranks of CP and EP from those that it shards over",
      "use --dp-sharding parameters");
  if (strategy.cp > 1 && strategy.cp_comm_type == CpCommType::a2a &&
      tally.must_explain(tally.model.kv_heads % (strategy.tp * strategy.cp) == 0,
                         "with --cp-comm-type a2a, TP x CP must divide the key-value heads")) {
    tally.explain(fmt::format("--tp {} x --cp {} does not divide {}", strategy.tp, strategy.cp,
                              tally.model.kv_heads),
                  "lower --cp or --tp, or use --cp-comm-type allgather");
  }
  if (strategy.overlap.tp) {
    tally.require(strategy.sequence_parallel && strategy.tp > 1,
                  "asynchronous TP needs TP and sequence parallelism",
                  "use --tp 2 or more with --sequence-parallel, or leave out --tp-comm-overlap");
    tally.require(tally.job.compile || !has_quirk(tally.rules.profile, kModelSpecs),
                  "asynchronous TP is a pass of the compiler in this release",
                  "add --compile, or leave out --tp-comm-overlap");
    tally.require(tally.job.lora_rank == 0, "asynchronous TP has no layers with LoRA",
                  "leave out --tp-comm-overlap");
  }
  tally.require(!strategy.overlap.ep, "torchtitan cannot overlap EP with another micro-batch",
                "leave out --overlap-moe-expert-parallel-comm");
}

Words torchtitan_notes(const Setting& setting, const Profile& profile) {
  const Job& job = setting.job;
  Words notes = {fmt::format(
      "Set HF_ASSETS_PATH to a folder with the model's tokenizer{}. The recipe trains on C4 for "
      "1,000 steps{}: edit it.",
      job.lora_rank > 0 ? " and safetensors weights" : "",
      job.lora_rank > 0 ? "" : " from random weights, and saves no checkpoint")};
  const bool has_specs = has_quirk(profile, kModelSpecs);
  if (!has_specs && setting.cluster.device.vendor == Vendor::nvidia) {
    notes.emplace_back(
        "Its varlen attention needs FlashAttention 3 on Hopper, and FlashAttention 4 on "
        "Blackwell.");
  }
  if (job.precision != Precision::bf16) {
    const bool is_new = job.precision == Precision::mxfp8 && !has_specs;
    notes.push_back(fmt::format("{} needs torchao{}.", name_of(job.precision),
                                is_new ? ", in a build later than 0.18" : ""));
  }
  return notes;
}

void write_torchtitan_launch(const Setting& setting, const Profile& profile, Plan& plan) {
  using namespace torchtitan;
  const std::optional<ModelSource> source = find_model_source(setting.model, setting.job, profile);
  plan.model_gaps =
      source ? source->gaps
             : Words{fmt::format("No flavor of {} is known to be this model at this sequence "
                                 "length, so the recipe stops where you must build it.",
                                 profile.title)};
  plan.arguments = {"--module", kRecipeModule, "--config", kRecipeFunction};
  plan.environment["PYTORCH_ALLOC_CONF"] = "expandable_segments:True";  // As its run_train.sh.
  plan.files = {
      {fmt::format("{}.py", kRecipeModule), write_recipe(setting, profile, plan.strategy, source)}};
  if (const Strategy& strategy = plan.strategy; needs_schedule_file(strategy)) {
    const int micro_batches = setting.job.global_batch_size / (strategy.dp * strategy.micro_batch);
    plan.files[kScheduleFile] = pipelining_csv(schedule_of(strategy, micro_batches, profile));
  }
  append(plan.launch_notes, torchtitan_notes(setting, profile));
  add_launch_script(setting,
                    fmt::format("export PYTHONPATH=\"$here${{PYTHONPATH:+:$PYTHONPATH}}\"\n"
                                "exec {} -m torchtitan.train",
                                torchrun_command(setting.cluster)),
                    plan);
}

}  // namespace

const FrameworkCode kTorchtitan = {
    .rules = {torchtitan_job_problems, torchtitan_sizes, torchtitan_strategy},
    .write_launch = write_torchtitan_launch,
    .settle_job = settle_torchtitan_job};

}  // namespace meshwright
