#include "meshwright/formats/plan_file.h"

#include <limits>

#include <fmt/format.h>

#include "meshwright/base/files.h"
#include "meshwright/base/limits.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/formats/members.h"
#include "meshwright/formats/plan_fields.h"
#include "meshwright/model/model_json.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/megatron_args.h"

namespace meshwright {
namespace {

constexpr int kPlanFormatVersion = 1;

/// The members that the files of the first release lack.
bool may_be_absent(std::string_view key) {
  return key == "force_load_balancing" || key == "routing_imbalance_given" ||
         key == "memory_headroom_given" || key == "max_routing_imbalance";
}

template <class Value>
void read_member(const JsonField& field, Value& value) {
  if constexpr (std::same_as<Value, bool>) {
    value = field.boolean();
  } else if constexpr (std::same_as<Value, int>) {
    value = field.count(0, std::numeric_limits<int>::max());
  } else if constexpr (std::same_as<Value, double>) {
    value = field.real(std::numeric_limits<double>::lowest(), std::numeric_limits<double>::max());
  } else if constexpr (std::same_as<Value, std::string>) {
    value = field.text();
  } else if constexpr (NamedEnum<Value>) {
    value = parse_name<Value>(field.text(), field.where());
  } else if constexpr (std::same_as<Value, Stages>) {
    // Read by load_plan, once the model's depth is known.
  } else if constexpr (OptionalValue<Value>) {
    read_member(field, value.emplace());
  } else if constexpr (KeyedValues<Value>) {
    for (const std::string& key : field.keys()) read_member(field[key], value[key]);
  } else if constexpr (VectorValue<Value>) {
    for (const JsonField& item : field.items()) read_member(item, value.emplace_back());
  } else {
    for_each_member(value, [&](const char* key, auto& member) {
      if (field.find(key) || !may_be_absent(key)) read_member(field[key], member);
    });
  }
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
  read_member(field["oversubscription"], cluster.oversubscription);
  return cluster;
}

}  // namespace

void save_plan(const std::filesystem::path& path, const SavedPlan& saved) {
  const Cluster& cluster = saved.setting.cluster;
  Fields fields;
  fields.add("format_version", kPlanFormatVersion);
  list_fields(fields, JobPlan{saved.setting.job, saved.plan});
  Json file = fields.take_json();
  file.set("model", model_to_json(saved.setting.model));
  file.set("cluster", Json::Object{{"nodes", cluster.nodes},
                                   {"oversubscription", cluster.oversubscription},
                                   {"device", device_to_json(cluster.device)}});
  write_text_file(path, file.dump(/*indented=*/true) + "\n");
}

SavedPlan load_plan(const std::filesystem::path& path) {
  const Json json = Json::parse(read_text_file(path), path.string());
  const JsonField file(json, path.string());
  require_plan_format(file);
  Setting setting{read_model(file["model"]), read_saved_cluster(file["cluster"])};
  read_member(file["job"], setting.job);
  require_valid(setting);

  Plan plan;
  read_member(file, plan.strategy);
  plan.strategy.layout = parse_stages(file["layout"].text(), plan.strategy.pp,
                                      setting.model.num_layers(), setting.model.mtp_layers);
  read_member(file, plan.prediction);
  read_member(file["device_order"], plan.device_order);
  read_member(file["environment"], plan.environment);
  read_member(file["megatron_args"], plan.megatron_args);
  if (const auto launch = file.find("launch")) {
    read_member((*launch)["files"], plan.files);
    read_member(file["model_gaps"], plan.model_gaps);
    read_member(file["launch_notes"], plan.launch_notes);
  } else {
    plan.model_gaps = megatron_model_gaps(setting.model, setting.job);
  }
  return {std::move(setting), std::move(plan)};
}

}  // namespace meshwright
