#include "meshwright/frameworks/megatron/read/strategy_flags.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/fast_path_flags.h"
#include "meshwright/frameworks/megatron/read/hybrid_pattern.h"
#include "meshwright/frameworks/megatron/stack.h"
#include "meshwright/frameworks/mindspeed/flags.h"
#include "meshwright/parallel/choices.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/rank_groups.h"

namespace meshwright {
namespace {

class StrategyReader {
 public:
  StrategyReader(Flags& flags, Launch& launch)
      : flags_(flags), launch_(launch), strategy_(launch.strategy) {}

  void read() {
    sizes();
    stages();
    schedule();
    context_communication();
    recompute();
    switches();
    unused_cp_levels();
  }

 private:
  void sizes() {
    const auto size = [&](const char* name) { return flags_.count(name, 1, limits::kDevices); };
    strategy_.tp = size("tensor-model-parallel-size").value_or(1);
    strategy_.cp = size("context-parallel-size").value_or(1);
    strategy_.pp = flags_.count("pipeline-model-parallel-size", 1, limits::kLayers).value_or(1);
    strategy_.ep = size("expert-model-parallel-size").value_or(1);
    strategy_.etp = size("expert-tensor-parallel-size").value_or(strategy_.tp);
    if (flags_.is_on("use-tp-pp-dp-mapping")) {
      strategy_.rank_order = kTpPpDpRankOrder;
    } else if (!launch_.model.experts) {
      strategy_.etp = 1;
    }
    if (launch_.job.framework == Framework::mindspeed) extend_ep();
    // As many shards as TP ranks are plain TP, and what a log shows for it.
    for (const auto& [name, plain] :
         {std::pair("tensor-parallel-num-weight-shards", strategy_.tp),
          std::pair("expert-tensor-parallel-num-weight-shards",
                    size("expert-tensor-parallel-size").value_or(strategy_.tp)),
          std::pair("tensor-parallel-num-sequence-shards",
                    flags_.is_active("sequence-parallel") ? strategy_.tp : 1)}) {
      if (to_count(flags_.peek(name)) == plain) flags_.accept(name);
    }
    const std::optional<int> micro_batch =
        flags_.count("micro-batch-size", 1, limits::kGlobalBatch);
    if (!micro_batch) flags_.note_missing("micro-batch-size");
    strategy_.micro_batch = micro_batch.value_or(1);
  }

  /// TP ranks then divide the experts, and not each expert's weights.
  void extend_ep() {
    if (!flags_.is_on("moe-tp-extend-ep") || !launch_.model.experts) return;
    if (!extends_ep(flags_.active())) {
      launch_.warnings.emplace_back(
          "--moe-tp-extend-ep does nothing without --moe-token-dispatcher-type alltoall_seq");
      return;
    }
    const int64_t ranks = int64_t{strategy_.ep} * strategy_.tp;
    require_count_in(ranks, 1, limits::kDevices, "EP x TP under --moe-tp-extend-ep");
    strategy_.ep = static_cast<int>(ranks);
    strategy_.etp = 1;
    launch_.assumptions.push_back(fmt::format(
        "Under --moe-tp-extend-ep, TP's ranks divide the experts too, so EP is {}.", ranks));
  }

  void stages() {
    const auto layers = [&](const char* name) { return flags_.count(name, 1, limits::kLayers); };
    StageSizes& sizes = launch_.stage_sizes;
    // A hybrid pattern may have given one.
    if (auto layout = flags_.text("pipeline-model-parallel-layout"))
      launch_.layout = std::move(layout);
    if (!launch_.layout) layers_of_each_rank();
    sizes = {layers("decoder-first-pipeline-num-layers"),
             layers("decoder-last-pipeline-num-layers"),
             layers("num-layers-per-virtual-pipeline-stage"),
             layers("num-virtual-stages-per-pipeline-rank"),
             flags_.is_on("account-for-embedding-in-pipeline-split"),
             flags_.is_on("account-for-loss-in-pipeline-split")};
    // A log shows this as the result of the others; ms-swift takes it as a flag.
    const std::optional<int> vpp = layers("virtual-pipeline-model-parallel-size");
    if (!launch_.layout && !sizes.num_layers_per_virtual_pipeline_stage &&
        !sizes.num_virtual_stages_per_pipeline_rank) {
      sizes.num_virtual_stages_per_pipeline_rank = vpp;
    }
  }

  void schedule() {
    strategy_.micro_batch_group_size =
        flags_.count("microbatch-group-size-per-virtual-pipeline-stage", 1, limits::kMicroBatches)
            .value_or(0);
    const std::optional<std::string> method = flags_.word("schedules-method");
    const bool detaches = flags_.is_on("dualpipev-dw-detach");
    if (!method) return;
    find_name(*method, {"dualpipev"}, "--schedules-method");
    strategy_.schedule = PipelineSchedule::dualpipev;
    if (!detaches) {
      launch_.approximate("DualPipeV without --dualpipev-dw-detach",
                          "with it, which has a shorter bubble and holds more",
                          Bearing::less_memory, MemoryReach{.activations = 0.5});
    }
    StageSizes& sizes = launch_.stage_sizes;
    if (sizes.num_layers_per_virtual_pipeline_stage) {
      launch_.problems.push_back(
          {"--schedules-method dualpipev excludes --num-layers-per-virtual-pipeline-stage",
           "leave out one of the two"});
    } else if (!launch_.layout) {
      sizes.num_virtual_stages_per_pipeline_rank = 2;
    }
  }

  /// MindSpeed-LLM's way to say a layout without VPP.
  void layers_of_each_rank() {
    const Words counts = flags_.list("num-layer-list");
    if (counts.empty()) return;
    if (std::ssize(counts) != strategy_.pp) {
      launch_.problems.push_back(
          {fmt::format("--num-layer-list has {} counts for --pipeline-model-parallel-size {}",
                       counts.size(), strategy_.pp),
           "give one for each pipeline rank"});
      return;
    }
    Stages stages;
    for (const std::string& word : counts) {
      const int64_t count = parse_count(word, "--num-layer-list");
      require_count_in(count, 0, limits::kLayers, "--num-layer-list");
      stages.push_back({.decoders = static_cast<int>(count)});
    }
    stages.front().embedding = stages.back().loss = true;
    stages.back().mtp = launch_.model.mtp_layers;
    launch_.layout = format_layout(stages);
  }

  void context_communication() {
    const Words types = flags_.list("cp-comm-type");
    const std::optional<std::string> algorithm = flags_.word("context-parallel-algo");
    std::string unknown;
    if (algorithm) {
      const auto known = std::ranges::find(kMindSpeedCpAlgorithms, *algorithm);
      if (known != kMindSpeedCpAlgorithms.end()) {
        strategy_.cp_comm_type = static_cast<CpCommType>(known - kMindSpeedCpAlgorithms.begin());
      } else {
        unknown = "--context-parallel-algo " + excerpt(*algorithm);
      }
    } else if (!types.empty()) {
      if (std::ranges::count(types, types[0]) == std::ssize(types)) {
        strategy_.cp_comm_type = parse_cp_comm_type(types[0], "--cp-comm-type");
        if (strategy_.cp_comm_type == CpCommType::a2a_p2p) read_cp_levels(flags_, launch_);
      } else {
        unknown = "a mix of --cp-comm-type";
      }
    }
    if (!unknown.empty() && strategy_.cp > 1)
      launch_.approximate(unknown, "a ring (p2p)", Bearing::memory,
                          MemoryReach{.activations = 0.25});
  }

  void recompute() {
    strategy_.recompute =
        flags_.choice<Recompute>("recompute-granularity").value_or(Recompute::none);
    if (flags_.is_on("checkpoint-activations")) strategy_.recompute = Recompute::full;
    const bool whole_moe = flags_.is_on("moe-layer-recompute");
    if (flags_.is_on("recompute-activations") ||
        (whole_moe && strategy_.recompute == Recompute::none)) {
      strategy_.recompute = Recompute::selective;
    }
    if (strategy_.recompute == Recompute::full) full_recompute();
    if (strategy_.recompute == Recompute::selective) selective_recompute(whole_moe);
    if (launch_.job.framework == Framework::mindspeed && strategy_.recompute != Recompute::full)
      mindspeed_recompute();
  }

  /// No module stands for the activation of a dense MLP, nor for some of the layers.
  void mindspeed_recompute() {
    std::vector<RecomputeModule>& modules = strategy_.recompute_modules;
    for (const auto& [name, module] : kMindSpeedRecomputeFlags) {
      const bool is_lacking = (module == RecomputeModule::moe_act && !launch_.model.experts) ||
                              (module == RecomputeModule::mla_up_proj && !launch_.model.mla);
      if (is_lacking || flags_.is_active(name + std::string("-num-layers")) || !flags_.is_on(name))
        continue;
      strategy_.recompute = Recompute::selective;
      if (std::ranges::count(modules, module) == 0) modules.push_back(module);
    }
  }

  void full_recompute() {
    const std::string method = flags_.word("recompute-method").value_or("uniform");
    const std::optional<int> layers = flags_.count("recompute-num-layers", 0, limits::kLayers);
    const int blocks =
        hybrid_depth(flags_) && !launch_.model.layers.empty() ? blocks_per_layer(launch_.model) : 1;
    if (find_name(method, {"block", "uniform"}, "--recompute-method") == 0) {
      strategy_.recompute_num_layers = layers_of_a_chunk(layers.value_or(1)) / blocks;
      if (strategy_.recompute_num_layers == 0 && layers) strategy_.recompute = Recompute::none;
    } else if (layers == 0) {
      launch_.problems.push_back({"--recompute-method uniform cannot take 0 layers at a time",
                                  "use --recompute-num-layers 1"});
    } else if (layers > blocks) {
      launch_.approximate(fmt::format("uniform recompute of {} layers at a time", *layers),
                          "one at a time", Bearing::memory,
                          MemoryReach{.activations = 1.0 * *layers / blocks - 1});
    }
  }

  /// MindSpeed can count the recomputed layers over all chunks of a rank, the first ones first.
  int layers_of_a_chunk(int layers) {
    if (!flags_.is_on("enable-recompute-layers-per-pp-rank")) return layers;
    const StageSizes& sizes = launch_.stage_sizes;
    const int depth =
        launch_.model.num_layers() + static_cast<int>(launch_.placeholder_layers.size());
    const int chunks =
        sizes.num_layers_per_virtual_pipeline_stage
            ? std::max(1, depth / strategy_.pp / *sizes.num_layers_per_virtual_pipeline_stage)
            : sizes.num_virtual_stages_per_pipeline_rank.value_or(1);
    if (layers % chunks != 0) {
      launch_.approximate(fmt::format("recomputing {} layers over {} chunks", layers, chunks),
                          fmt::format("{} in each", layers / chunks), Bearing::less_memory,
                          MemoryReach{.activations = 1});
    }
    return layers / chunks;
  }

  void selective_recompute(bool whole_moe) {
    // Beside selective recompute these two are refused, and not merely idle.
    flags_.accept("recompute-method");
    flags_.accept("recompute-num-layers");
    Words modules = flags_.list("recompute-modules");
    if (modules.empty()) modules = {"core_attn"};
    if (whole_moe && std::ranges::count(modules, "moe") == 0) modules.emplace_back("moe");
    for (const std::string& module : modules) {
      if (std::ranges::count(all_names<RecomputeModule>(), module) > 0) {
        strategy_.recompute_modules.push_back(
            parse_name<RecomputeModule>(module, "--recompute-modules"));
      } else {
        launch_.approximate("recomputing " + excerpt(module), "keeping its activations",
                            Bearing::less_memory, MemoryReach{.activations = 1});
      }
    }
    if (strategy_.recompute_modules.empty()) strategy_.recompute = Recompute::none;
  }

  void switches() {
    strategy_.sequence_parallel = flags_.is_on("sequence-parallel") && strategy_.tp > 1;
    strategy_.distributed_optimizer = flags_.is_on("use-distributed-optimizer") ||
                                      flags_.peek("optimizer") == "dist_muon" ||
                                      flags_.is_active("use-megatron-fsdp");
    strategy_.overlap = {.tp = flags_.is_on("tp-comm-overlap"),
                         .grad_reduce = flags_.is_on("overlap-grad-reduce"),
                         .param_gather = flags_.is_on("overlap-param-gather"),
                         .p2p = !flags_.is_on("no-overlap-p2p-communication"),
                         .ep = flags_.is_on("overlap-moe-expert-parallel-comm")};
    // Without the overlap it is among the flags that clash.
    strategy_.delay_wgrad_compute = flags_.is_on("delay-wgrad-compute") && strategy_.overlap.ep;
  }

  /// Without a2a+p2p they do nothing, but Megatron still holds them to CP.
  void unused_cp_levels() {
    if (flags_.was_read("hierarchical-context-parallel-sizes")) return;
    const std::string levels = flags_.peek("hierarchical-context-parallel-sizes");
    double product = 1;
    for (const std::string& level : list_items(levels)) product *= to_real(level).value_or(0);
    if (!levels.empty() && product > 0 && product != strategy_.cp) {
      launch_.problems.push_back(
          {fmt::format("--hierarchical-context-parallel-sizes multiply to {}, but --cp is {}",
                       product, strategy_.cp),
           "correct one of the two"});
    }
  }

  Flags& flags_;
  Launch& launch_;
  Strategy& strategy_;
};

}  // namespace

bool extends_ep(const FlagValues& flags) {
  const auto dispatcher = flags.find("moe-token-dispatcher-type");
  return flags.contains("moe-tp-extend-ep") && dispatcher != flags.end() &&
         dispatcher->second == "alltoall_seq";
}

void read_strategy_flags(Flags& flags, Launch& launch) {
  StrategyReader(flags, launch).read();
}

}  // namespace meshwright
