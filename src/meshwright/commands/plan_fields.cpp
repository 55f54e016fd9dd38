#include "meshwright/commands/plan_fields.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/commands/members.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/layout.h"

namespace meshwright {
namespace {

void list_members(Fields& fields, const auto& value) {
  for_each_member(value, [&](const DescribedKey& described, const auto& member) {
    fields.add(described.key, member, described.meaning);
  });
}

std::string meaning_of(const FieldInfo& info) {
  if (std::string_view(info.option).empty()) return info.help;
  return fmt::format("{} Its option is --{}.", info.help, info.option);
}

/// The members of a struct that has a field table, each described as its option is.
void list_members(Fields& fields, const auto& value, const auto& table) {
  std::map<std::string_view, std::string> meanings;
  for_each_field(table,
                 [&](const auto& field) { meanings[field.info.key] = meaning_of(field.info); });
  for_each_member(value, [&]<class Member>(const char* key, const Member& member) {
    if constexpr (std::same_as<Member, Stages>) {
      fields.add(key, format_layout(member), meanings.at(key));
    } else {
      fields.add(key, member, meanings.at(key));
    }
  });
}

/// The Python classes are declared from the fields of an empty cluster.
int count_hosts(const Cluster& cluster) {
  return cluster.devices_per_node() > 0 ? cluster.hosts() : 0;
}

}  // namespace

void list_fields(Fields& fields, const Job& job) {
  fields.name("Job", "What is trained, and with which software.");
  list_members(fields, job, kJobFields);
}

void list_fields(Fields& fields, const Overlap& overlap) {
  fields.name("Overlap", "Which communication runs beside compute.");
  list_members(fields, overlap, kOverlapFields);
}

void list_fields(Fields& fields, const Strategy& strategy) {
  list_members(fields, strategy, kStrategyFields);
}

void list_fields(Fields& fields, const RankMemory& memory) {
  fields.name("RankMemory", "The memory of one pipeline rank at its peak.");
  list_members(fields, memory);
}

void list_fields(Fields& fields, const ComputeByKind& kinds) {
  fields.name("ComputeByKind", "The parts of compute_seconds.");
  list_members(fields, kinds);
}

void list_fields(Fields& fields, const Prediction& prediction) {
  list_members(fields, prediction);
}

void list_fields(Fields& fields, const Training& training) {
  fields.name("Training", "What a whole run takes, with its checkpoints and failures.");
  list_members(fields, training);
}

void list_fields(Fields& fields, const JobPlan& plan) {
  fields.name("Plan", "One way to run a job, what it will cost, and how to launch it.");
  list_fields(fields, plan.plan.strategy);
  list_fields(fields, plan.plan.prediction);
  fields.add("job", plan.job, "The job that the plan is for.");
  fields.add("device_order", plan.plan.device_order,
             "The vendor's id of each local rank's device.");
  fields.add("environment", plan.plan.environment, "The variables to export before the launch.");
  list_launch_fields(fields, plan.plan);
  fields.add(
      "model_sizes", plan.plan.model_sizes,
      "The model's sizes by their keys in config.json. apply_plan checks a model against them.");
  fields.add_if_present(
      "training", plan.plan.training,
      "The days and cost of the whole run. It needs --tokens and a job that fits.");
}

void list_fields(Fields& fields, const SizedPlan& sized) {
  fields.name("SizedPlan", "A number of nodes, and a plan for them.");
  const Cluster& cluster = sized.setting.cluster;
  fields.add("nodes", count_hosts(cluster), "The number of nodes.");
  fields.add("devices", cluster.size(), "The number of devices that the plan uses.");
  list_fields(fields, JobPlan{sized.setting.job, sized.plan});
}

void list_fields(Fields& fields, const LaunchFields& launch) {
  fields.name("Launch", "What starts a job: its arguments, its variables, and files by name.");
  fields.add("arguments", launch.arguments, "The trainer's arguments, as unquoted words.");
  fields.add("environment", launch.environment, "The variables to export.");
  fields.add("files", launch.files, "The text of each file that the launch needs, by its name.");
}

void list_launch_fields(Fields& fields, const Plan& plan) {
  fields.add("megatron_args", plan.megatron_args,
             "The flags for Megatron or MindSpeed, as unquoted words.");
  const auto& arguments = plan.arguments.empty() ? plan.megatron_args : plan.arguments;
  fields.add("launch", LaunchFields{arguments, plan.environment, plan.files},
             "All that is needed to start the job, in any framework.");
  fields.add("model_gaps", plan.model_gaps,
             "How the model that the framework builds differs from the one in the config.");
  fields.add("launch_notes", plan.launch_notes, "What else to know or do before the launch.");
}

void list_fields(Fields& fields, const Model& model) {
  fields.name("Model", "The text model. Parameters are as published: no MTP layer, no padding.");
  fields.add("name", model.name, "The model's name.");
  fields.add("parameters", count_parameters(model), "The number of parameters.");
  fields.add("active_parameters", count_active_parameters(model),
             "The number of parameters that one token uses.");
  fields.add("num_layers", model.num_layers(), "The number of decoder layers.");
  fields.add("mtp_num_layers", model.mtp_layers,
             "The number of multi-token prediction (MTP) layers.");
}

void list_fields(Fields& fields, const Cluster& cluster) {
  fields.name("Cluster",
              "Identical hosts of one device, and how many of them share a domain of fast links.");
  fields.add("device", cluster.device.name, "The device's name.");
  fields.add("nodes", count_hosts(cluster), "The number of hosts.");
  fields.add("devices_per_node", cluster.devices_in(Tier::host),
             "The number of devices in one host.");
  fields.add("devices", cluster.size(), "The number of devices that the job uses.");
  fields.add("hosts_per_domain", cluster.hosts_per_domain,
             "How many of the job's hosts share one NVLink domain.");
  fields.add("nvlink_domain", std::max(cluster.device.nvlink_domain, cluster.devices_per_node()),
             "The number of devices in one NVLink domain.");
  fields.add("device_memory_gib", cluster.device.memory_gib, "The memory of one device, in GiB.");
}

void list_fields(Fields& fields, const Setting& setting) {
  fields.add("model", setting.model, "The model.");
  fields.add("cluster", setting.cluster, "The cluster.");
  fields.add("framework_version", profile_of(setting.job).title,
             "The framework and release whose rules were applied.");
}

}  // namespace meshwright
