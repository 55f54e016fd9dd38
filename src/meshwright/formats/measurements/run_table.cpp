#include "meshwright/formats/measurements/run_table.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/formats/measurements/run_model.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/rank_groups.h"
#include "meshwright/parallel/stage_sizes.h"

namespace meshwright {
namespace {

constexpr std::string_view kRowKeys =
    // The job.
    "model hardware world tp cp pp vpp ep etp seq micro_batch global_batch layout "
    "decoder_first_pipeline_num_layers decoder_last_pipeline_num_layers "
    "embedding_and_loss_count_as_layers recompute recompute_modules recompute_num_layers "
    "sequence_parallel distributed_optimizer cp_comm overlap ep_overlap framework optimizer "
    "precision grad_dtype flash_attention fused_cross_entropy fused_rmsnorm dropout dispatcher "
    "moe_routing routing_imbalance "
    // What was seen, and labels. No prediction reads them.
    "step_seconds peak_memory_gib peak_reserved_gib oom id family sweep grade source assumed notes "
    "peer reported derived";
constexpr std::string_view kModelKeys =
    "name layers hidden ffn heads kv_heads head_dim vocab gated_mlp tied_embeddings experts top_k "
    "expert_ffn shared_expert_ffn dense_layers mla mtp_layers sliding_window";

bool flag_or(const JsonField& holder, std::string_view key, bool absent) {
  const std::optional<JsonField> field = holder.find(key);
  return field ? field->boolean() : absent;
}

int size_or(const JsonField& holder, std::string_view key, int absent) {
  const std::optional<JsonField> field = holder.find(key);
  return field ? field->count(1, limits::kDevices) : absent;
}

std::string text_or_empty(const JsonField& holder, std::string_view key) {
  const std::optional<JsonField> field = holder.find(key);
  return field ? std::string(trim(field->text())) : "";
}

template <NamedEnum Enum>
void read_choice(const JsonField& holder, std::string_view key, Enum& target) {
  if (const auto field = holder.find(key)) target = parse_name<Enum>(field->text(), field->where());
}

Job read_job(const JsonField& row) {
  Job job{.seq_length = row["seq"].count(1, limits::kSequenceLength),
          .global_batch_size = row["global_batch"].count(1, limits::kGlobalBatch)};
  read_choice(row, "framework", job.framework);
  read_choice(row, "optimizer", job.optimizer);
  read_choice(row, "precision", job.precision);
  if (same_name(text_or_empty(row, "dispatcher"), "flex")) {
    job.dispatcher = Dispatcher::deepep;
  } else {
    read_choice(row, "dispatcher", job.dispatcher);
  }
  job.flash_attention = flag_or(row, "flash_attention", true);
  // Transformer Engine always fuses the norm, so a row that says whether it was fused describes
  // layers written as plain PyTorch operators. Autograd keeps their gradients in 16 bits, and their
  // loss takes whole logits.
  job.fused_kernels = !row.find("fused_rmsnorm");
  job.fused_norm = flag_or(row, "fused_rmsnorm", true);
  job.grad_reduce_in_bf16 = job.gather_logits = !job.fused_kernels;
  if (const auto dtype = row.find("grad_dtype")) {
    job.grad_reduce_in_bf16 =
        find_name(dtype->text(), {"fp32", "bf16", "fp16"}, dtype->where()) > 0;
  }
  // Megatron dropped the scatter after it gained flash attention.
  job.scatter_pipeline_tensors = job.fused_kernels && !job.flash_attention;
  job.fused_cross_entropy = flag_or(row, "fused_cross_entropy", false);
  job.pad_experts = to_lower(text_or_empty(row, "moe_routing")).find("padded") != std::string::npos;
  if (const auto field = row.find("routing_imbalance"))
    job.routing_imbalance = field->real(1, 1000);
  // A row is balanced unless it says otherwise.
  job.routing_imbalance_given = true;
  return job;
}

Overlap read_overlap(const JsonField& row, const Job& job, const Strategy& strategy) {
  Overlap overlap{.grad_reduce = job.fused_kernels, .p2p = strategy.vpp > 1};
  if (const auto field = row.find("overlap")) {
    overlap = {.tp = flag_or(*field, "tp", false) && strategy.sequence_parallel,
               .grad_reduce = flag_or(*field, "dp", overlap.grad_reduce),
               .p2p = flag_or(*field, "p2p", true) && strategy.vpp > 1,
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
  if (const auto modules = row.find("recompute_modules")) {
    for (const JsonField& module : modules->items()) {
      strategy.recompute_modules.push_back(
          parse_name<RecomputeModule>(module.text(), module.where()));
    }
  } else if (strategy.recompute == Recompute::selective) {
    strategy.recompute_modules = {RecomputeModule::core_attn};
  }
}

/// A trainer in plain PyTorch cuts one list of modules, with the embedding and the loss in it, into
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

/// A shape that does not count its MTP layers has those of the row's layout.
int mtp_layers_in(const JsonField& layout) {
  const PipelineLayout stages(layout.text(), 1);
  const int last = stages.num_stages() - 1;
  const int count = stages.offset(LayerType::mtp, last) + stages.count(LayerType::mtp, last);
  require_count_in(count, 0, limits::kMtpLayers, "the number of MTP layers in the layout");
  return count;
}

/// As the row says; else as Megatron splits evenly; else as evenly as the depth allows.
Stages read_stages(const JsonField& row, const Model& model, const Job& job,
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
    if (!job.fused_kernels && !row.find("embedding_and_loss_count_as_layers")) {
      return cut_module_list(stages, model);
    }
    const bool ends_count = flag_or(row, "embedding_and_loss_count_as_layers", false);
    if (strategy.pp == 1 || (model.num_layers() + (ends_count ? 2 : 0)) % stages != 0) {
      return spread_layers(stages, model.num_layers(), model.mtp_layers);
    }
    sizes.account_for_embedding_in_pipeline_split = ends_count;
    sizes.account_for_loss_in_pipeline_split = ends_count;
  }
  if (strategy.vpp > 1) sizes.num_virtual_stages_per_pipeline_rank = strategy.vpp;
  return stages_from_sizes(sizes, strategy.pp, model.num_layers(), model.mtp_layers);
}

/// Rows come from many trainers, so only the rules without which there is no job are applied.
void require_runnable(const Model& model, const Job& job, const Strategy& strategy) {
  const int64_t step = int64_t{strategy.dp} * strategy.micro_batch;
  const int64_t multiple = step * (strategy.vpp > 1 ? strategy.pp : 1);
  if (job.global_batch_size % multiple != 0) {
    throw Error(fmt::format("global_batch {} is not a multiple of {} (DP x micro_batch{})",
                            job.global_batch_size, multiple, strategy.vpp > 1 ? " x pp" : ""),
                "correct the batch or the sizes");
  }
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

Strategy read_strategy(const JsonField& row, const Model& model, const Job& job, int world) {
  Strategy strategy{.tp = size_or(row, "tp", 1),
                    .cp = size_or(row, "cp", 1),
                    .pp = size_or(row, "pp", 1),
                    .vpp = size_or(row, "vpp", 1),
                    .ep = size_or(row, "ep", 1),
                    .micro_batch = row["micro_batch"].count(1, limits::kGlobalBatch)};
  strategy.etp = model.experts ? size_or(row, "etp", strategy.tp) : 1;
  if (strategy.pp == 1) strategy.vpp = 1;
  require_count_in(int64_t{strategy.pp} * strategy.vpp, 1, model.num_layers() + 2, "pp x vpp");
  const RankGroups groups(
      RankGrid{world, strategy.tp, strategy.cp, strategy.pp, strategy.ep, strategy.etp});
  strategy.dp = groups.group_size(GroupKind::dp);
  strategy.layout = read_stages(row, model, job, strategy);
  strategy.vpp = static_cast<int>(strategy.layout.size()) / strategy.pp;
  strategy.sequence_parallel = flag_or(row, "sequence_parallel", false) && strategy.tp > 1;
  strategy.distributed_optimizer = flag_or(row, "distributed_optimizer", false);
  if (const auto type = row.find("cp_comm"))
    strategy.cp_comm_type = parse_cp_comm_type(type->text(), type->where());
  read_recompute(row, strategy);
  strategy.overlap = read_overlap(row, job, strategy);
  require_runnable(model, job, strategy);
  return strategy;
}

void read_outcome(const JsonField& row, Run& run) {
  if (const auto seconds = row.find("step_seconds")) run.step_seconds = seconds->real(1e-6, 1e7);
  if (const auto memory = row.find("peak_memory_gib"))
    run.peak_memory_gib = memory->real(1e-3, 1e5);
  run.out_of_memory = flag_or(row, "oom", false);
  if (row.find("id")) run.id = row["id"].text();
  run.family = text_or_empty(row, "family");
  run.sweep = text_or_empty(row, "sweep");
  if (const auto grade = row.find("grade")) {
    const std::vector<std::string> grades = {"A", "B", "C"};
    run.grade = grades[find_name(grade->text(), grades, grade->where())];
  }
}

class RunReader {
 public:
  RunReader(const std::string& source, const std::string& device, MeasurementSet& into)
      : source_(source), device_(device), into_(into) {}

  /// `place` is the row's line, or its position in a list.
  void add_row(const Json& value, const std::string& place) {
    constexpr int kMostRuns = 20'000;
    try {
      require_count_in(std::ssize(into_.runs) + 1, 1, kMostRuns, "the number of runs");
      into_.runs.push_back(read_run(JsonField(value, "the row"), place));
    } catch (const Error& error) {
      throw Error(fmt::format("{}, {}: {}", source_, place, error.message()), error.fix());
    }
  }

 private:
  Run read_run(const JsonField& row, const std::string& place) {
    note_unknown_keys(row, kRowKeys);
    if (const auto overlap = row.find("overlap")) note_unknown_keys(*overlap, "tp dp p2p ep");
    const Job job = read_job(row);
    Model model = read_run_model(row["model"], job.seq_length);
    if (row["model"].json().get_if<Json::Object>() != nullptr) {
      note_unknown_keys(row["model"], kModelKeys);
      // Recipes from before flash attention kept Megatron's default dropout.
      model.dropout = !job.flash_attention;
      if (row.find("layout") && !row["model"].find("mtp_layers")) {
        model.mtp_layers = mtp_layers_in(row["layout"]);
      }
    }
    model.dropout = flag_or(row, "dropout", model.dropout);
    const int world = row["world"].count(1, limits::kDevices);
    Run run{.setting = {model, read_cluster(row["hardware"], world), job},
            .strategy = read_strategy(row, model, job, world),
            .dropless = !row.find("routing_imbalance") &&
                        to_lower(text_or_empty(row, "moe_routing")).starts_with("dropless"),
            .id = place};
    const Device& device = run.setting.cluster.device;
    if (device.fp8_tflops == 0 &&
        (job.precision == Precision::fp8 || job.precision == Precision::fp8_mlp)) {
      throw Error(fmt::format("precision is fp8, but {} has no fp8 products", device.name),
                  "correct the precision or the device");
    }
    read_outcome(row, run);
    return run;
  }

  Cluster read_cluster(const JsonField& hardware, int world) {
    note_unknown_keys(hardware, "device devices_per_node inter_node_gbps_per_device");
    const auto [known, is_new] = clusters_.try_emplace(hardware.json().dump());
    if (is_new) {
      ClusterRequest request{.device = device_.empty() ? hardware["device"].text() : device_,
                             .nodes = 1};
      if (const auto count = hardware.find("devices_per_node")) {
        request.devices_per_node = count->count(1, limits::kDevicesPerNode);
      }
      if (const auto gbps = hardware.find("inter_node_gbps_per_device")) {
        request.inter_node_gbps = gbps->real(0.01, 1e6);
      }
      known->second = resolve_cluster(request, &into_.warnings);
    }
    Cluster cluster = known->second;
    cluster.nodes = ceil_div(world, cluster.devices_per_node());
    return cluster;
  }

  void note_unknown_keys(const JsonField& object, std::string_view known) {
    const std::vector<std::string_view> names = split_words(known);
    for (const std::string& key : object.keys()) {
      if (std::ranges::any_of(names, [&](auto name) { return same_name(trim(key), name); }))
        continue;
      constexpr size_t kMostNoted = 20;
      if (noted_.size() == kMostNoted || !noted_.insert(key).second) continue;
      const std::string nearest = nearest_name(key, {names.begin(), names.end()});
      into_.warnings.push_back(
          fmt::format("{}: the field {} is not read{}", source_, excerpt(key),
                      nearest.empty() ? "" : "; did you mean " + nearest + "?"));
    }
  }

  const std::string& source_;
  const std::string& device_;
  MeasurementSet& into_;
  std::map<std::string, Cluster> clusters_;
  std::set<std::string> noted_;
};

}  // namespace

bool is_run_table(std::string_view text) {
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (!line.empty() && !line.starts_with('#')) {
      return line.starts_with('{') || line.starts_with("[{") || line == "[";
    }
  }
  return false;
}

void read_run_table(std::string_view text, const std::string& source, const std::string& device,
                    MeasurementSet& into) {
  RunReader reader(source, device, into);
  const size_t runs_before = into.runs.size();
  if (trim(text).starts_with('[')) {
    const Json list = Json::parse(text, source);
    int number = 0;
    for (const JsonField& row : JsonField(list, source).items()) {
      reader.add_row(row.json(), fmt::format("row {}", ++number));
    }
  } else {
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (trim(line).empty() || trim(line).starts_with('#')) continue;
      const std::string place = fmt::format("line {}", number);
      reader.add_row(Json::parse(line, fmt::format("{}, {},", source, place)), place);
    }
  }
  if (into.runs.size() == runs_before) {
    throw Error(fmt::format("{} holds no runs", source), "give one JSON object a line");
  }
}

}  // namespace meshwright
