#include "meshwright/calibrate/run_table.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/calibrate/run_fields.h"
#include "meshwright/calibrate/run_job.h"
#include "meshwright/calibrate/run_model.h"
#include "meshwright/calibrate/run_sharding.h"
#include "meshwright/cluster/request.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/precision.h"

namespace meshwright {
namespace {

constexpr std::string_view kRowKeys =
    // The job.
    "model hardware world tp cp pp vpp ep etp seq micro_batch global_batch layout "
    "decoder_first_pipeline_num_layers decoder_last_pipeline_num_layers "
    "embedding_and_loss_count_as_layers recompute recompute_modules recompute_num_layers "
    "sequence_parallel distributed_optimizer cp_comm overlap ep_overlap framework trainer "
    "optimizer "
    "precision grad_dtype flash_attention fused_cross_entropy fused_rmsnorm dropout dispatcher "
    "schedule micro_batch_group_size attention_kernel "
    "moe_routing routing_imbalance "
    "fp8_recipe fp8_params optimizer_state_dtype loss_fusion linear_bias cuda_graphs "
    "cuda_graph_scope delay_wgrad_compute cp_a2a_size "
    "dp_sharding dp_shard_size reshard_after_forward root_holds_ends deepspeed task lora_rank "
    "lora_targets base_precision activation_offload_layers optimizer_offload_fraction "
    "parameter_cpu_offload compile optimizer_kernel document_length loss_chunks recompute_policy "
    // What was seen, and labels. No prediction reads them.
    "step_seconds peak_memory_gib peak_reserved_gib oom id family sweep grade source assumed notes "
    "peer reported derived software superseded_by memory_rank held_memory_gib peak_phase "
    "phase_peaks_gib breakdown";
constexpr std::string_view kModelKeys =
    "name layers hidden ffn heads kv_heads head_dim vocab gated_mlp tied_embeddings gpt_blocks "
    "experts top_k  "
    "expert_ffn shared_expert_ffn dense_layers mla mtp_layers sliding_window hf_config";

/// A shape that does not count its MTP layers has those of the row's layout.
int mtp_layers_in(const JsonField& layout) {
  const PipelineLayout stages(layout.text(), 1);
  const int last = stages.num_stages() - 1;
  const int count = stages.offset(LayerType::mtp, last) + stages.count(LayerType::mtp, last);
  require_count_in(count, 0, limits::kMtpLayers, "the number of MTP layers in the layout");
  return count;
}

void read_outcome(const JsonField& row, Run& run) {
  if (const auto seconds = row.find("step_seconds")) run.step_seconds = seconds->real(1e-6, 1e7);
  if (const auto memory = row.find("peak_memory_gib"))
    run.peak_memory_gib = memory->real(1e-3, 1e5);
  run.out_of_memory = flag_or(row, "oom", false);
  if (row.find("id")) run.id = row["id"].text();
  run.family = text_or_empty(row, "family");
  if (const auto source = row.find("source"); source && source->json().get_if<std::string>())
    run.source = source->text();
  run.sweep = text_or_empty(row, "sweep");
  run.software = text_or_empty(row, "software");
  run.superseded_by = text_or_empty(row, "superseded_by");
  if (const auto rank = row.find("memory_rank")) {
    run.memory_pp_rank =
        find_name(rank->text(), {"first", "last"}, rank->where()) == 0 ? 0 : run.strategy.pp - 1;
  }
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
    const StatedRouting routing = read_routing(row);
    for (const std::string& word : routing.unknown) {
      note(word, fmt::format("the word {} of moe_routing is not read; those that count are "
                             "dropless, padded and forced",
                             excerpt(word)));
    }
    const Profile& trainer = read_trainer(row);
    const Job job = read_run_job(row, trainer, routing);
    Model model = read_run_model(row["model"], job.seq_length);
    if (row["model"].json().get_if<Json::Object>() != nullptr) {
      note_unknown_keys(row["model"], kModelKeys);

      if (row.find("layout") && !row["model"].find("mtp_layers")) {
        model.mtp_layers = mtp_layers_in(row["layout"]);
      }
    }
    model.dropout = flag_or(row, "dropout", model.dropout || trainer.run_defaults.dropout);
    if (!flag_or(row, "linear_bias", true))
      model.attention_output_bias = model.mlp_bias = model.qkv_bias = false;
    const int world = row["world"].count(1, limits::kDevices);
    Run run{.setting = {model, read_cluster(row["hardware"], world), job},
            .strategy = read_run_strategy(row, model, job, trainer.run_defaults, world),
            .dropless = routing.dropless && !routing.forced && !row.find("routing_imbalance"),
            .id = place,
            .trainer = &trainer == &profile_of(job) ? "" : trainer.name};
    std::optional<AttentionKernel> kernel = trainer.run_defaults.attention_kernel;
    if (const auto field = row.find("attention_kernel")) read_member(*field, kernel);
    if (kernel) run.attention_kernel = name_of(*kernel);
    read_run_sharding(row, trainer.run_defaults, run);
    const Device& device = run.setting.cluster.device;
    const NumberFormat format = recipe_of(job).mlp_gemms;
    if (is_quantized(format) && !has_gemms(device, format)) {
      throw Error(fmt::format("precision is {0}, but {1} has no {0} GEMMs", row_of(format).name,
                              device.name),
                  "correct the precision or the device");
    }
    read_outcome(row, run);
    return run;
  }

  Cluster read_cluster(const JsonField& hardware, int world) {
    note_unknown_keys(hardware, "device devices_per_node nvlink_domain inter_node_gbps_per_device");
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
      if (const auto domain = hardware.find("nvlink_domain"))
        request.nvlink_domain = domain->count(1, limits::kDevicesPerNode);
      known->second = resolve_cluster(request, &into_.warnings);
    }
    return with_devices(known->second, world);
  }

  void note_unknown_keys(const JsonField& object, std::string_view known) {
    const std::vector<std::string_view> names = split_words(known);
    for (const std::string& key : object.keys()) {
      if (std::ranges::any_of(names, [&](auto name) { return same_name(trim(key), name); }))
        continue;
      const std::string nearest = nearest_name(key, {names.begin(), names.end()});
      note(key, fmt::format("the field {} is not read{}", excerpt(key),
                            nearest.empty() ? "" : "; did you mean " + nearest + "?"));
    }
  }

  /// Warns once of each subject.
  void note(const std::string& subject, const std::string& warning) {
    constexpr size_t kMostNoted = 20;
    if (noted_.size() < kMostNoted && noted_.insert(subject).second)
      into_.warnings.push_back(fmt::format("{}: {}", source_, warning));
  }

  const std::string& source_;
  const std::string& device_;
  MeasurementSet& into_;
  std::map<std::string, Cluster> clusters_;
  std::set<std::string> noted_;
};

bool is_blank_or_comment(std::string_view line) {
  return line.empty() || line.starts_with('#') || line.starts_with("//");
}

/// A pretty-printed object takes many lines.
bool continues_row(std::string_view row, std::string_view line) {
  return !line.starts_with('{') &&
         (!row.ends_with('}') || line.starts_with('}') || line.starts_with(','));
}

}  // namespace

bool is_run_table(std::string_view text) {
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (!is_blank_or_comment(line)) {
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
    const std::vector<std::string_view> lines = split(text, '\n');
    for (size_t at = 0; at < lines.size(); ++at) {
      std::string row(trim(lines[at]));
      if (is_blank_or_comment(row)) continue;
      const std::string place = fmt::format("line {}", at + 1);
      while (at + 1 < lines.size() && continues_row(row, trim(lines[at + 1])))
        row.append("\n").append(trim(lines[++at]));
      reader.add_row(Json::parse(row, fmt::format("{}, {},", source, place)), place);
    }
  }
  if (into.runs.size() == runs_before) {
    throw Error(fmt::format("{} holds no runs", source), "give one JSON object a line");
  }
}

}  // namespace meshwright
