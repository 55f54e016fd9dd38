#include "meshwright/calibrate/run_job.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/calibrate/run_fields.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/choices.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/parallel/precision.h"
#include "meshwright/parallel/rank_groups.h"
#include "meshwright/parallel/stage_sizes.h"

namespace meshwright {
namespace {

Overlap read_overlap(const JsonField& row, const RunDefaults& usual, const Strategy& strategy) {
  Overlap overlap{.grad_reduce = usual.overlap_grad_reduce, .p2p = can_overlap_p2p(strategy)};
  if (const auto field = row.find("overlap")) {
    overlap = {.tp = flag_or(*field, "tp", false) && strategy.sequence_parallel,
               .grad_reduce = flag_or(*field, "dp", overlap.grad_reduce),
               .p2p = flag_or(*field, "p2p", true) && can_overlap_p2p(strategy),
               .ep = flag_or(*field, "ep", false)};
  }
  overlap.param_gather = overlap.grad_reduce && strategy.distributed_optimizer;
  overlap.ep = flag_or(row, "ep_overlap", overlap.ep);
  return overlap;
}

void read_recompute(const JsonField& row, Strategy& strategy) {
  read_choice(row, "recompute", strategy.recompute);
  if (const auto layers = row.find("recompute_num_layers")) {
    strategy.recompute_num_layers = layers->count(0, limits::kLayers);
  }
  read_choices(row, "recompute_modules", strategy.recompute_modules);
  if (!row.find("recompute_modules") && strategy.recompute == Recompute::selective) {
    strategy.recompute_modules = {RecomputeModule::core_attn};
  }
}

void read_fast_paths(const JsonField& row, Strategy& strategy) {
  read_choices(row, "cuda_graph_scope", strategy.cuda_graph_modules);
  strategy.cuda_graphs = flag_or(row, "cuda_graphs", !strategy.cuda_graph_modules.empty());
  if (!strategy.cuda_graphs) strategy.cuda_graph_modules.clear();
  strategy.delay_wgrad_compute = flag_or(row, "delay_wgrad_compute", false) && strategy.overlap.ep;
  if (strategy.cp_comm_type != CpCommType::a2a_p2p) return;
  const JsonField traders = row["cp_a2a_size"];
  strategy.cp_a2a_size = traders.count(2, limits::kDevices);
  if (strategy.cp % strategy.cp_a2a_size != 0) {
    throw Error(
        fmt::format("cp_a2a_size {} does not divide cp {}", strategy.cp_a2a_size, strategy.cp),
        "correct one of the two");
  }
}

void read_formats(const JsonField& row, Job& job) {
  read_choice(row, "precision", job.precision);
  read_choice(row, "fp8_recipe", job.fp8_recipe);
  read_choice(row, "optimizer_state_dtype", job.optimizer_state_dtype);
  job.fp8_param_gather = flag_or(row, "fp8_params", false) && quantizes(job);
}

void read_loss_fusion(const JsonField& row, Job& job) {
  const std::optional<JsonField> field = row.find("loss_fusion");
  if (!field) return;
  const size_t fusion = find_name(field->text(), {"none", "native", "te"}, field->where());
  job.compiled_cross_entropy = fusion > 0;
  job.fused_cross_entropy = fusion > 1;
}

/// Some trainers cut one list of modules, with the embedding and the loss in it, into
/// equal runs. As in DeepSpeed's uniform partition, the first stages take what is left over.
Stages cut_module_list(int count, const Model& model) {
  const int modules = model.num_layers() + 2;
  Stages stages(count);
  for (int i = 0; i < count; ++i)
    stages[i].decoders = modules / count + (i < modules % count ? 1 : 0);
  stages.front().embedding = true;
  --stages.front().decoders;
  stages.back().loss = true;
  --stages.back().decoders;
  stages.back().mtp = model.mtp_layers;
  return stages;
}

/// As the row says; else as Megatron splits evenly; else as evenly as the depth allows.
Stages read_stages(const JsonField& row, const Model& model, const RunDefaults& usual,
                   const Strategy& strategy) {
  if (const auto layout = row.find("layout")) {
    return parse_stages(layout->text(), strategy.pp, model.num_layers(), model.mtp_layers);
  }
  StageSizes sizes;
  if (const auto first = row.find("decoder_first_pipeline_num_layers")) {
    sizes.decoder_first_pipeline_num_layers = first->count(1, limits::kLayers);
  }
  if (const auto last = row.find("decoder_last_pipeline_num_layers")) {
    sizes.decoder_last_pipeline_num_layers = last->count(1, limits::kLayers);
  }
  if (sizes == StageSizes{}) {
    const int stages = strategy.pp * strategy.vpp;
    const bool ends_count =
        flag_or(row, "embedding_and_loss_count_as_layers", usual.ends_count_as_layers);
    if (ends_count && usual.ends_count_as_layers) return cut_module_list(stages, model);
    if (strategy.pp == 1 || (model.num_layers() + (ends_count ? 2 : 0)) % stages != 0) {
      return spread_layers(stages, model.num_layers(), model.mtp_layers);
    }
    sizes.account_for_embedding_in_pipeline_split = ends_count;
    sizes.account_for_loss_in_pipeline_split = ends_count;
  }
  if (strategy.vpp > 1) sizes.num_virtual_stages_per_pipeline_rank = strategy.vpp;
  return stages_from_sizes(sizes, strategy.pp, model.num_layers(), model.mtp_layers);
}

void read_schedule(const JsonField& row, Strategy& strategy) {
  read_choice(row, "schedule", strategy.schedule);
  if (strategy.pp == 1 || is_one_f_one_b(strategy))
    strategy.schedule = PipelineSchedule::one_f_one_b;
  if (!row.find("vpp")) strategy.vpp = std::max(1, kind_of(strategy.schedule).only_vpp);
  if (const auto group = row.find("micro_batch_group_size"); group && !is_v_shaped(strategy))
    strategy.micro_batch_group_size = group->count(0, limits::kMicroBatches);
}

void require_whole_schedule(const Strategy& strategy, int64_t micro_batches) {
  const ScheduleKind& kind = kind_of(strategy.schedule);
  if (kind.only_vpp > 0 && strategy.vpp != kind.only_vpp) {
    throw Error(
        fmt::format("{} needs vpp {}, but it is {}", kind.name, kind.only_vpp, strategy.vpp),
        "correct vpp or the schedule");
  }
  const int group = strategy.micro_batch_group_size;
  if ((kind.least_micro_batches != nullptr &&
       micro_batches < kind.least_micro_batches(strategy.pp)) ||
      (group > 0 && !groups_fill_the_pipeline(micro_batches, group, strategy.pp))) {
    throw Error(fmt::format("{} micro-batches{} do not fill {} on pp {}", micro_batches,
                            group > 0 ? fmt::format(" in groups of {}", group) : "", kind.name,
                            strategy.pp),
                "correct the batch or the sizes");
  }
}

/// Rows come from many trainers, so only the rules without which there is no job are applied.
void require_runnable(const Model& model, const Job& job, const Strategy& strategy) {
  const int64_t step = int64_t{strategy.dp} * strategy.micro_batch;
  const bool goes_in_rounds =
      strategy.vpp > 1 && !is_v_shaped(strategy) && strategy.micro_batch_group_size == 0;
  const int64_t multiple = step * (goes_in_rounds ? strategy.pp : 1);
  if (job.global_batch_size % multiple != 0) {
    throw Error(fmt::format("global_batch {} is not a multiple of {} (DP x micro_batch{})",
                            job.global_batch_size, multiple, goes_in_rounds ? " x pp" : ""),
                "correct the batch or the sizes");
  }
  require_whole_schedule(strategy, job.global_batch_size / step);
  if (const int experts = model.experts ? model.experts->count : 1; experts % strategy.ep != 0) {
    throw Error(
        fmt::format("ep {} does not divide the number of experts, {}", strategy.ep, experts),
        "correct ep or the model");
  }
  if (strategy.pp == 1 && strategy.vpp > 1) {
    throw Error(fmt::format("a layout of {} stages needs pp of 2 or more", strategy.vpp),
                "correct pp or the layout");
  }
}

}  // namespace

Strategy read_run_strategy(const JsonField& row, const Model& model, const Job& job,
                           const RunDefaults& usual, int world) {
  Strategy strategy{.tp = count_or(row, "tp", 1, 1, limits::kDevices),
                    .cp = count_or(row, "cp", 1, 1, limits::kDevices),
                    .pp = count_or(row, "pp", 1, 1, limits::kDevices),
                    .vpp = count_or(row, "vpp", 1, 1, limits::kDevices),
                    .ep = count_or(row, "ep", 1, 1, limits::kDevices),
                    .micro_batch = row["micro_batch"].count(1, limits::kGlobalBatch)};
  strategy.etp = model.experts ? count_or(row, "etp", strategy.tp, 1, limits::kDevices) : 1;
  read_schedule(row, strategy);
  if (strategy.pp == 1) strategy.vpp = 1;
  require_count_in(int64_t{strategy.pp} * strategy.vpp, 1, model.num_layers() + 2, "pp x vpp");
  const RankGroups groups(
      RankGrid{world, strategy.tp, strategy.cp, strategy.pp, strategy.ep, strategy.etp});
  strategy.dp = groups.group_size(GroupKind::dp);
  strategy.layout = read_stages(row, model, usual, strategy);
  strategy.vpp = static_cast<int>(strategy.layout.size()) / strategy.pp;
  if (strategy.vpp == 1) strategy.micro_batch_group_size = 0;
  strategy.sequence_parallel = flag_or(row, "sequence_parallel", false) && strategy.tp > 1;
  strategy.distributed_optimizer = flag_or(row, "distributed_optimizer", false);
  if (const auto type = row.find("cp_comm"))
    strategy.cp_comm_type = parse_cp_comm_type(type->text(), type->where());
  read_recompute(row, strategy);
  strategy.overlap = read_overlap(row, usual, strategy);
  read_fast_paths(row, strategy);
  require_runnable(model, job, strategy);
  return strategy;
}

const Profile& read_trainer(const JsonField& row) {
  // Any trainer on PyTorch's FSDP that is no framework of ours.
  if (same_name(text_or_empty(row, "framework"), "fsdp")) return find_trainer("fsdp", "framework");
  Job named;
  read_choice(row, "framework", named.framework);
  const std::optional<JsonField> field = row.find("trainer");
  if (!field) return profile_of(named);
  const Profile& trainer = find_trainer(field->text(), field->where());
  if (row.find("framework") && named.framework != trainer.framework) {
    throw Error(fmt::format("the trainer {} is a version of {}, but framework is {}", trainer.name,
                            name_of(trainer.framework), name_of(named.framework)),
                "leave out one of the two");
  }
  return trainer;
}

Job read_run_job(const JsonField& row, const Profile& trainer, const StatedRouting& routing) {
  const RunDefaults& usual = trainer.run_defaults;
  Job job{.seq_length = row["seq"].count(1, limits::kSequenceLength),
          .global_batch_size = row["global_batch"].count(1, limits::kGlobalBatch),
          .framework = trainer.framework,
          .flash_attention = flag_or(row, "flash_attention", true),
          .fused_cross_entropy = flag_or(row, "fused_cross_entropy", false),
          .fused_kernels = usual.fused_kernels,
          .fused_norm = flag_or(row, "fused_rmsnorm", true),
          .scatter_pipeline_tensors = usual.scatter_pipeline_tensors,
          .gather_logits = usual.gather_logits,
          .grad_reduce_in_bf16 = usual.grad_reduce_in_bf16,
          .pad_experts = routing.padded,
          .force_load_balancing = routing.forced,
          // A row is balanced unless it says otherwise.
          .routing_imbalance_given = true};
  read_choice(row, "optimizer", job.optimizer);
  read_formats(row, job);
  read_loss_fusion(row, job);
  if (same_name(text_or_empty(row, "dispatcher"), "flex")) {
    job.dispatcher = Dispatcher::deepep;
  } else {
    read_choice(row, "dispatcher", job.dispatcher);
  }
  if (const auto dtype = row.find("grad_dtype")) {
    job.grad_reduce_in_bf16 =
        find_name(dtype->text(), {"fp32", "bf16", "fp16"}, dtype->where()) > 0;
  }
  if (const auto field = row.find("routing_imbalance"))
    job.routing_imbalance = field->real(1, 1000);
  return job;
}

}  // namespace meshwright
