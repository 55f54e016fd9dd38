#include "meshwright/commands/plan_file.h"

#include <limits>

#include <fmt/format.h>

#include "meshwright/base/files.h"
#include "meshwright/base/limits.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/commands/members.h"
#include "meshwright/commands/plan_fields.h"
#include "meshwright/commands/saved_model.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/parallel/layout.h"

namespace meshwright {
namespace {

constexpr int kPlanFormatVersion = 1;

void read_if_present(const JsonField& object, const char* key, auto& value) {
  if (const auto field = object.find(key)) read_member(*field, value);
}

void require_plan_format(const JsonField& file) {
  if (!file.has("format_version") || !file.has("job")) {
    throw Error(fmt::format("{} is not a plan file", file.where()),
                "write one with meshwright plan ... --output plan.json");
  }
  const int version = file["format_version"].count(1, std::numeric_limits<int>::max());
  if (version > kPlanFormatVersion) {
    throw Error(fmt::format("{} has format version {}, but this Meshwright reads up to {}",
                            file.where(), version, kPlanFormatVersion),
                "upgrade Meshwright, or plan the job again");
  }
}

Cluster read_saved_cluster(const JsonField& field) {
  Cluster cluster{read_device(field["device"]), field["nodes"].count(1, limits::kDevices)};
  const auto read = [&](const char* key, auto& member) { read_if_present(field, key, member); };
  read("oversubscription", cluster.oversubscription);
  read("hosts_per_domain", cluster.hosts_per_domain);
  read("idle_devices", cluster.idle_devices);
  return cluster;
}

}  // namespace

void save_plan(const std::filesystem::path& path, const SavedPlan& saved) {
  const Cluster& cluster = saved.setting.cluster;
  Fields fields;
  fields.add("format_version", kPlanFormatVersion, "The version of the file's format.");
  list_fields(fields, JobPlan{saved.setting.job, saved.plan});
  Json file = fields.take_json();
  file.set("model", model_to_json(saved.setting.model));
  file.set("cluster", Json::Object{{"nodes", cluster.nodes},
                                   {"oversubscription", cluster.oversubscription},
                                   {"hosts_per_domain", cluster.hosts_per_domain},
                                   {"idle_devices", cluster.idle_devices},
                                   {"device", device_to_json(cluster.device)}});
  write_text_file(path, file.dump(/*indented=*/true) + "\n");
}

SavedPlan load_plan(const std::filesystem::path& path) {
  const Json json = Json::parse(read_text_file(path), path.string());
  const JsonField file(json, path.string());
  require_plan_format(file);
  Setting setting{read_model(file["model"]), read_saved_cluster(file["cluster"])};
  const JsonField job = file["job"];
  read_member(job, setting.job);
  // These two have no default.
  read_member(job["seq_length"], setting.job.seq_length);
  read_member(job["global_batch_size"], setting.job.global_batch_size);
  require_in_range(setting);

  Plan plan;
  read_member(file, plan.strategy);
  plan.strategy.layout = parse_stages(file["layout"].text(), plan.strategy.pp,
                                      setting.model.num_layers(), setting.model.mtp_layers);
  read_member(file, plan.prediction);
  if (const auto training = file.find("training")) read_member(*training, plan.training.emplace());
  read_if_present(file, "device_order", plan.device_order);
  // What the file does not say of the launch is as it would be written today.
  require_in_range(choices_of(plan.strategy));
  write_launch(setting, plan);
  if (file.find("environment")) plan.environment.clear();
  read_if_present(file, "environment", plan.environment);
  read_if_present(file, "megatron_args", plan.megatron_args);
  read_if_present(file, "model_gaps", plan.model_gaps);
  read_if_present(file, "launch_notes", plan.launch_notes);
  if (const auto launch = file.find("launch")) {
    if (launch->find("files")) plan.files.clear();
    read_if_present(*launch, "files", plan.files);
    if (!plan.arguments.empty()) read_if_present(*launch, "arguments", plan.arguments);
  }
  return {std::move(setting), std::move(plan)};
}

}  // namespace meshwright
