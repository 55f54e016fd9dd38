#include "meshwright/predict/estimate/assumptions.h"

#include <array>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/parallel/lora_targets.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/predict/step_range.h"
#include "meshwright/workload/blocks/attention_speed.h"
#include "meshwright/workload/linear_layers.h"
#include "meshwright/workload/loss.h"
#include "meshwright/workload/offload.h"
#include "meshwright/workload/sharding.h"
#include "meshwright/workload/workload.h"

namespace meshwright {
namespace {

using Sentences = std::vector<std::string>;

void describe_hardware(const Cluster& cluster, Sentences& said) {
  const Device& device = cluster.device;
  Sentences guesses;
  for (const auto& [key, source] : device.sources) {
    // The network has a sentence of its own, and the count of compute units moves little.
    const bool is_told = key != "inter_node_gbps" && key != "compute_units";
    if (is_told && source.starts_with("guess")) guesses.push_back(key);
  }
  if (device.vendor == Vendor::nvidia && device.compute_capability == 0) {
    said.push_back(fmt::format("{} states no compute_capability, so it is taken to be {:.1f}.",
                               device.name, cuda_capability(device)));
  }
  if (!guesses.empty()) {
    said.push_back(
        fmt::format("These figures of {} are guesses: {}.", device.name, join(guesses, ", ")));
  }
  if (device.node.order_matters()) {
    said.emplace_back(
        "Not all devices of a node are linked, so groups may relay over each other's links, above "
        "all with EP. Only `simulate --engine links` counts what that costs.");
  }
  if (cluster.nodes == 1) return;
  said.push_back(
      fmt::format("Each device has {:g} Gbit/s to other nodes (--inter-node-gbps), on a fabric {}.",
                  device.interconnect.inter_node_gbps,
                  cluster.oversubscription > 1
                      ? fmt::format("oversubscribed {:g} to 1", cluster.oversubscription)
                      : "that is not oversubscribed"));
}

void describe_plain_layers(const WorkContext& context, Sentences& said) {
  const char* kernels = context.job.compile  ? "compiled"
                        : context.compiles() ? "plain PyTorch operators with compiled activations"
                                             : "plain PyTorch operators";
  const char* weights = context.is_lora()     ? "on a frozen model"
                        : context.autocasts() ? "under autocast, with fp32 weights and gradients"
                                              : "in 16 bits over fp32 masters";
  const char* loss = sums_head_gradient_in_parts(context) ? "a part of the logits at a time"
                     : context.compiles()                 ? "16-bit logits"
                                                          : "fp32 logits";
  said.push_back(fmt::format("Layers are {}, {}, and the loss holds {}.", kernels, weights, loss));
  said.emplace_back(
      context.sharder() == Sharder::fsdp2
          ? "Kernel speeds are fitted to published runs on PyTorch's FSDP, most of them of dense "
            "models."
          : "No run of this kind was among the measured ones.");
}

void describe_software(const WorkContext& context, Sentences& said) {
  const Job& job = context.job;
  if (!context.profile.runtime.has_fused_kernels) return describe_plain_layers(context, said);
  said.push_back(fmt::format(
      "{} attention, {} layer kernels, a loss {}, {} gradients, fp32 masters{}.",
      job.flash_attention ? "Flash" : "Unfused", job.fused_kernels ? "fused" : "unfused",
      job.fused_cross_entropy ? "in place" : "on fp32 logits",
      context.gradient_bytes() == 2 ? "16-bit" : "fp32", context.model.dropout ? ", dropout" : ""));
  if (const double padded = padded_vocabulary(context); padded > context.model.vocab) {
    said.push_back(fmt::format("The vocabulary is padded from {} to {}.",
                               with_commas(context.model.vocab),
                               with_commas(static_cast<int64_t>(padded))));
  }
}

void describe_model(const WorkContext& context, Sentences& said) {
  const Job& job = context.job;
  append(said, block_caveats(context.model));
  if (context.model.experts && job.pad_experts) {
    said.emplace_back("Every expert is padded to an equal share of the tokens.");
  } else if (context.model.experts && job.has_free_routing()) {
    said.push_back(fmt::format(
        "Time is modelled at a routing imbalance of {:.3g}, from measured dropless runs, "
        "and memory at balanced routing (--routing-imbalance).",
        free_routing_imbalance(context.profile.costs, context.strategy.ep)));
  } else if (context.model.experts && job.routing_imbalance == 1) {
    said.emplace_back("Routing is perfectly balanced.");
  } else if (context.model.experts) {
    said.push_back(
        fmt::format("The busiest expert rank gets {:g} times the mean tokens, in every layer.",
                    job.routing_imbalance));
  }
  if (context.model.mtp_layers > 0) {
    said.push_back(fmt::format("{} MTP layer{} trained too (--mtp-num-layers).",
                               context.model.mtp_layers,
                               context.model.mtp_layers == 1 ? " is" : "s are"));
  }
}

/// Large costs that are fitted to few runs, and whose cause is not certain.
void describe_thin_evidence(const WorkContext& context, Sentences& said) {
  const SoftwareCosts& costs = context.profile.costs;
  if (has_ragged_experts(context)) {
    said.push_back(fmt::format(
        "A side of each rank's expert matrices is no multiple of 128, so with block scales their "
        "GEMMs are taken to run at {:.0f}% of the usual speed. That is fitted to only two models, "
        "in MXFP8: time a few steps before you choose a precision or expert TP by it.",
        100 * costs.ragged_expert_efficiency));
  }
  if (passes_keys_in_pytorch(context)) {
    said.push_back(fmt::format(
        "In the only measured runs of PyTorch's CP, with FlashAttention-2, attention to other "
        "ranks' keys ran at {:.0f}% of the local speed, for a reason that is not known. {}",
        100 * costs.torch_cp_efficiency,
        context.profile.runtime.attention_kernel == AttentionKernel::tuned
            ? "This trainer calls a newer kernel, so that is not counted, and the step may be "
              "slower."
            : "The same is assumed here."));
  }
}

void describe_schedule(const WorkContext& context, Sentences& said) {
  const Strategy& strategy = context.strategy;
  if (!staggers_steps(strategy, context.profile)) return;
  said.emplace_back(
      "Each pipeline rank updates its weights without waiting for the others, and the gradient "
      "norm is checked afterwards, as in the zero-bubble paper.");
  if (!ends_share_a_rank(strategy) &&
      (context.model.tied_embeddings || context.model.mtp_layers > 0)) {
    said.emplace_back(
        "That needs the copies of the embedding untied, so they are modelled as untied.");
  }
}

void describe_sharding(const WorkContext& context, Sentences& said) {
  const Sharding sharding(context);
  if (sharding.by == Sharder::deepspeed) {
    said.emplace_back(
        "DeepSpeed is modelled from its source, with its default buckets and one layer's weights "
        "fetched ahead. No trace or measured run has checked it.");
  }
  if (sharding.dense.shards == 1 || !sharding.shards_gradients) return;
  const char* gathers =
      sharding.is_deferred ? (sharding.reshards ? "once a step, and again for every backward pass"
                                                : "once a step, and kept until it ends")
      : !sharding.shards_weights ? "once a step"
      : sharding.reshards        ? "for every forward and backward pass"
                                 : "for every forward pass, and kept for its backward pass";
  said.push_back(fmt::format(
      "{} ranks share {}. Weights are gathered {}, and gradients are reduced {}.",
      sharding.dense.shards,
      sharding.dense.copies == 1 ? "one copy"
                                 : fmt::format("each of {} copies", sharding.dense.copies),
      gathers, sharding.is_deferred ? "once a step" : "after every micro-batch"));
}

void describe_fine_tuning(const WorkContext& context, Sentences& said) {
  const Job& job = context.job;
  if (context.is_lora()) {
    said.push_back(
        fmt::format("LoRA has no dropout{}. The embedding and the head are frozen in 16 bits, and "
                    "MFU counts no gradient of a frozen weight.",
                    context.model.experts && is_adapted(job, LoraTarget::up_proj)
                        ? ", and an adapter for each expert"
                        : ""));
  }
  if (context.document_length() < job.seq_length) {
    said.push_back(fmt::format(
        "Every document has {} tokens, and the attention kernel skips what lies outside it. If "
        "lengths vary, give their mean weighted by length (--document-length).",
        with_commas(job.document_length)));
  }
}

void describe_offload(const WorkContext& context, Sentences& said) {
  const Job& job = context.job;
  const bool updates_on_host = offloaded_share(job) > 0;
  if (!updates_on_host && job.cpu_offloading_num_layers == 0) return;
  said.push_back(fmt::format(
      "Each device has a {:g} GB/s link to its host{}.",
      context.cluster.device.interconnect.host_gb_per_s,
      updates_on_host
          ? fmt::format(", whose Adam is guessed to stream {:g} GB/s for all its ranks together",
                        kHostUpdateGbPerSecond)
          : ""));
  if (job.host_memory_gib == 0)
    said.emplace_back("The host is taken to have room for what is offloaded (--host-memory-gib).");
}

void describe_optimizer(const WorkContext& context, Sentences& said) {
  const Job& job = context.job;
  const Runtime& runtime = context.profile.runtime;
  if (job.optimizer == Optimizer::muon) {
    constexpr std::array kWays = {"with full GEMMs, one whole matrix at a time",
                                  "with full GEMMs, on each tensor-parallel shard",
                                  "in batches, in the Gram form where that pays"};
    said.push_back(fmt::format("Muon takes 5 Newton-Schulz steps {}; no measured run uses it.",
                               kWays.at(static_cast<size_t>(runtime.muon))));
  }
  if (job.optimizer == Optimizer::muon && runtime.scatters_for_muon &&
      context.strategy.distributed_optimizer) {
    said.emplace_back(
        "The padding with which Megatron keeps each Muon matrix in one shard is not counted.");
  }
  if (job.swap_optimizer) {
    said.push_back(fmt::format(
        "Swapped state moves in {:g} chunks over a {:g} GB/s host link for each device.",
        runtime.swap_chunks, context.cluster.device.interconnect.host_gb_per_s));
  }
}

}  // namespace

std::vector<std::string> list_assumptions(const WorkContext& context) {
  Sentences said = {describe_range(context)};
  describe_hardware(context.cluster, said);
  describe_software(context, said);
  describe_model(context, said);
  describe_thin_evidence(context, said);
  describe_schedule(context, said);
  describe_sharding(context, said);
  describe_fine_tuning(context, said);
  describe_optimizer(context, said);
  describe_offload(context, said);
  said.push_back(fmt::format(
      "MFU counts causal attention as half and no recomputation, against the 16-bit "
      "peak of {:g} TFLOP/s. The TFLOP/s of a device are counted as Megatron logs them.",
      context.cluster.device.bf16_tflops));
  return said;
}

}  // namespace meshwright
