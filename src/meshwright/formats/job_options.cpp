#include "meshwright/formats/job_options.h"

#include <array>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/formats/layout_command.h"
#include "meshwright/formats/size_options.h"
#include "meshwright/model/config.h"
#include "meshwright/parallel/rank_groups.h"

namespace meshwright {
namespace {

enum class RecomputeMethod { uniform, block };
constexpr auto names_of(RecomputeMethod /*tag*/) {
  return std::array{"uniform", "block"};
}

void add_training_options(Options& options, JobRequest& request) {
  Job& job = request.job;
  options.begin_section("Job");
  options.add("seq-length", job.seq_length, "Tokens in a sequence.").required();
  options.add("global-batch-size", job.global_batch_size, "Sequences in a step.").required();
  options.add("framework", request.framework,
              "Whose rules, Muon and flags apply: megatron by default, and mindspeed on Ascend.");
  options.add("precision", request.precision,
              "Of the matrix products; bf16 where the device has it.");
  options.add("optimizer", job.optimizer, "adam by default.");
  options.add("swap-optimizer", job.swap_optimizer,
              "Keep optimizer state in host memory (mindspeed and pytorch).");
  options.add("mtp-num-layers", request.mtp_num_layers,
              "Multi-token prediction layers, in place of the model's own.");
  add_margin_options(options, job);
}

void add_software_options(Options& options, Job& job) {
  options.begin_section("Software");
  options.add("use-flash-attn", job.flash_attention, "Fused attention; on by default.")
      .alias("flash-attention");
  options.add("fused-cross-entropy", job.fused_cross_entropy,
              "Transformer Engine's in-place loss, which needs its release 2.19.");
  options.add("fused-kernels", job.fused_kernels,
              "Fused rotary, activation and gradient accumulation; on by default.");
  options.add("grad-reduce-in-bf16", job.grad_reduce_in_bf16, "Keep gradients in bf16, not fp32.");
  options.add("moe-token-dispatcher-type", job.dispatcher, "alltoall by default.")
      .alias("dispatcher");
  options
      .add("moe-pad-expert-input-to-capacity", job.pad_experts,
           "Pad each expert's tokens to a fixed count.")
      .alias("pad-experts");
  options
      .add("moe-router-force-load-balancing", job.force_load_balancing,
           "Replace the router's choices by even ones, as benchmarks do.")
      .alias("force-load-balancing");
  options.add("make-vocab-size-divisible-by", job.make_vocab_size_divisible_by,
              "The vocabulary is padded to this times TP; 128 by default.");
  options.add("hook", job.hook, "Gradient compression, under --framework pytorch.");
  options.add("powersgd-rank", job.powersgd_rank, "The rank of PowerSGD; 4 by default.");
}

void add_recompute_options(Options& options, StrategyChoices& choices) {
  options.add("recompute", choices.recompute, "What backward computes again.")
      .alias("recompute-granularity");
  options.add("recompute-modules", choices.recompute_modules, "For selective recompute.");
  options.add("recompute-num-layers", choices.recompute_num_layers,
              "For full recompute: how many of each stage's layers; 0 is all.");
  options.add_action<RecomputeMethod>(
      "recompute-method",
      [&choices](RecomputeMethod method) {
        if (method == RecomputeMethod::block) return;
        if (choices.recompute_num_layers.value_or(1) > 1) {
          throw Error("--recompute-method uniform is modelled one layer at a time",
                      "use --recompute-num-layers 1, or --recompute-method block");
        }
        choices.recompute_num_layers = 0;
      },
      "uniform recomputes every layer, and block the first --recompute-num-layers.");
}

void add_overlap_options(Options& options, StrategyChoices& choices) {
  options.add("tp-comm-overlap", choices.overlap_tp, "Overlap TP's collectives with its products.");
  options.add("overlap-grad-reduce", choices.overlap_grad_reduce,
              "Reduce gradients during backward.");
  options.add("overlap-param-gather", choices.overlap_param_gather,
              "Gather weights during forward.");
  options.add("overlap-p2p-communication", choices.overlap_p2p,
              "Overlap pipeline transfers; needs VPP.");
  options.add("overlap-moe-expert-parallel-comm", choices.overlap_ep,
              "Hide EP's all-to-all behind another micro-batch.");
}

void add_strategy_options(Options& options, StrategyChoices& choices) {
  add_size_options(options, choices);
  options.add("vpp", choices.vpp, "Virtual stages on each pipeline rank.")
      .alias("num-virtual-stages-per-pipeline-rank")
      .alias("virtual-pipeline-model-parallel-size");
  options.add("layout", choices.layout, "The layers of each stage, such as Et*3|(tt|)*29m|L.")
      .alias("pipeline-model-parallel-layout")
      .shown_as("STRING");
  add_stage_size_options(options, choices.stage_sizes);
  options.add("micro-batch-size", choices.micro_batch, "Sequences in a micro-batch.")
      .alias("micro-batch");
  add_recompute_options(options, choices);
  options.add("sequence-parallel", choices.sequence_parallel, "Split norms and residuals over TP.");
  options
      .add("use-distributed-optimizer", choices.distributed_optimizer,
           "Shard optimizer state over DP.")
      .alias("distributed-optimizer");
  options
      .add_action<std::string>(
          "cp-comm-type",
          [&choices](const std::string& name) {
            choices.cp_comm_type = parse_cp_comm_type(name, "--cp-comm-type");
          },
          "How CP exchanges keys and values. allgather may be written all_gather, as in the flags.")
      .shown_as("NAME")
      .choices = all_names<CpCommType>();
  add_overlap_options(options, choices);
  options.add("rank-order", choices.rank_order, kRankOrderHelp).shown_as("ORDER");
  options
      .add_action<bool>(
          "use-tp-pp-dp-mapping",
          [&choices](bool wanted) {
            if (wanted) choices.rank_order = kTpPpDpRankOrder;
          },
          std::string("The order ") + kTpPpDpRankOrder + ".")
      .replaces({"rank-order"});
}

}  // namespace

void add_cluster_options(Options& options, ClusterRequest& cluster) {
  options.begin_section("Cluster");
  options
      .add("device", cluster.device,
           "A device file, or one of " + join(built_in_devices(), ", ") + ".")
      .path("NAME|FILE")
      .required();
  options.add("nodes", cluster.nodes, "How many nodes.").required();
  options.add("devices-per-node", cluster.devices_per_node, "If not the device's usual number.");
  options
      .add("topology", cluster.topology,
           "The links of a node, as nvidia-smi topo -m or its like prints them, or as JSON.")
      .path();
  options.add("inter-node-gbps", cluster.inter_node_gbps,
              "Network bandwidth of one device, in Gbit/s.");
  options.add("oversubscription", cluster.oversubscription,
              "Of the network above the NICs; 1 by default.");
}

void add_margin_options(Options& options, Job& job) {
  options.add_action<double>(
      "routing-imbalance",
      [&job](double imbalance) {
        job.routing_imbalance = imbalance;
        job.routing_imbalance_given = true;
      },
      "The busiest expert rank's tokens over the mean. Without it, time is priced at realistic "
      "routing and memory at balanced routing, and plans have room for 1.3.");
  options.add_action<double>(
      "memory-headroom-gib",
      [&job](double gib) {
        job.memory_headroom_gib = gib;
        job.memory_headroom_given = true;
      },
      "Memory to leave free on every device. Without it, plans leave 3%.");
}

void add_job_options(Options& options, JobRequest& request, std::string strategy_heading) {
  options.begin_section("Model");
  options
      .add("model", request.model,
           "A Hugging Face config.json, its folder, or one of " + join(built_in_models(), ", ") +
               ".")
      .path("MODEL")
      .positional()
      .required();
  add_cluster_options(options, request.cluster);
  add_training_options(options, request);
  options.begin_section(std::move(strategy_heading));
  add_strategy_options(options, request.choices);
  add_software_options(options, request.job);
}

}  // namespace meshwright
