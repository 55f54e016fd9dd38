#include "meshwright/commands/job_options.h"

#include <array>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/commands/field_options.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/model/config.h"
#include "meshwright/parallel/rank_groups.h"

namespace meshwright {
namespace {

enum class RecomputeMethod { uniform, block };
constexpr auto names_of(RecomputeMethod /*tag*/) {
  return std::array{"uniform", "block"};
}

/// A margin also records that it was given, since its initial value stands for "the usual".
void add_margin(Options& options, double Job::*margin, bool Job::*is_given, Job& job) {
  const FieldInfo info = info_of(margin);
  options.add_action<double>(
      info.option,
      [=, &job](double value) {
        job.*margin = value;
        job.*is_given = true;
      },
      info.help);
}

void add_job_fields(Options& options, JobRequest& request, bool software) {
  for_each_field(kJobFields, [&](const auto& field) {
    const bool is_margin = is_member(field.member, &Job::routing_imbalance) ||
                           is_member(field.member, &Job::memory_headroom_gib);
    if (*field.info.option == '\0' || field.info.is_software != software || is_margin) return;
    // The defaults of these three depend on the device.
    if (is_member(field.member, &Job::framework))
      return add_field(options, field.info, request.framework);
    if (is_member(field.member, &Job::precision))
      return add_field(options, field.info, request.precision);
    if (is_member(field.member, &Job::dispatcher))
      return add_field(options, field.info, request.dispatcher);
    add_field(options, field.info, request.job.*field.member);
  });
}

void add_cp_comm_type(Options& options, const FieldInfo& info, StrategyChoices& choices) {
  const auto store = [&choices](const std::string& name) {
    choices.cp_comm_type = parse_cp_comm_type(name, "--cp-comm-type");
  };
  options.add_action<std::string>(info.option, store, info.help).shown_as("NAME").choices =
      all_names<CpCommType>();
}

void add_recompute_method(Options& options, StrategyChoices& choices) {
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

void add_cp_levels(Options& options, StrategyChoices& choices) {
  const auto store = [&choices](const std::vector<int>& sizes) {
    const double cp = sizes.size() == 2 ? 1.0 * sizes[0] * sizes[1] : 0;
    if (cp < 1 || cp > limits::kDevices || choices.cp.value_or(static_cast<int>(cp)) != cp) {
      throw Error("--hierarchical-context-parallel-sizes takes two sizes whose product is --cp",
                  "give the size of the all-to-all and then that of the ring, such as 8 2");
    }
    choices.cp = static_cast<int>(cp);
    choices.cp_a2a_size = sizes[0];
  };
  options
      .add_action<std::vector<int>>("hierarchical-context-parallel-sizes", store,
                                    "The two levels of a2a+p2p.")
      .replaces({"cp-a2a-size"});
}

void add_choice_options(Options& options, StrategyChoices& choices) {
  for_each_choice([&](const auto& field) {
    if (is_member(field.member, &Strategy::cp_comm_type))
      return add_cp_comm_type(options, field.info, choices);
    add_field(options, field.info, choices.*field.choice);
  });
  // Megatron's other ways to say some of those.
  add_stage_size_options(options, choices.stage_sizes);
  add_recompute_method(options, choices);
  add_cp_levels(options, choices);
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

void add_cluster_options(Options& options, ClusterRequest& cluster, ClusterSize size) {
  options.begin_section("Cluster");
  options
      .add("device", cluster.device,
           "A device file, or one of " + join(built_in_devices(), ", ") + ".")
      .path("NAME|FILE")
      .required();
  if (size != ClusterSize::searched) {
    const bool needs_size = size == ClusterSize::required;
    options
        .add("nodes", cluster.nodes,
             needs_size ? "How many hosts." : "How many hosts, if not as the launch states.")
        .is_required = needs_size;
    options.add("devices", cluster.devices, "How many devices, in place of --nodes.")
        .replaces({"nodes"});
  }
  options.add("devices-per-node", cluster.devices_per_node, "If not the device's usual number.");
  options.add("nvlink-domain", cluster.nvlink_domain,
              "How many devices one switch joins, if not as usual: 72 for gb200.");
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
  add_margin(options, &Job::routing_imbalance, &Job::routing_imbalance_given, job);
  add_margin(options, &Job::memory_headroom_gib, &Job::memory_headroom_given, job);
}

void add_treat_as_option(Options& options, std::string& model_type) {
  options.add("treat-as", model_type, "Read a model of an unknown family as one of a known family.")
      .shown_as("MODEL_TYPE");
}

void add_version_option(Options& options, Job& job) {
  add_field(options, info_of(&Job::framework_version), job.framework_version);
}

void add_job_options(Options& options, JobRequest& request, ClusterSize size) {
  options.begin_section("Model");
  options
      .add("model", request.model,
           "A Hugging Face config.json, its folder, a hub id such as Qwen/Qwen3-8B, or one of " +
               join(built_in_models(), ", ") + ".")
      .path("MODEL")
      .positional()
      .required();
  add_treat_as_option(options, request.treat_as);
  add_cluster_options(options, request.cluster, size);
  options.begin_section("Job");
  add_job_fields(options, request, /*software=*/false);
  options.add("mtp-num-layers", request.mtp_num_layers,
              "Multi-token prediction layers, in place of the model's own.");
  add_margin_options(options, request.job);
}

void add_strategy_options(Options& options, JobRequest& request, std::string heading) {
  options.begin_section(std::move(heading));
  add_choice_options(options, request.choices);
  options.begin_section("Software");
  add_job_fields(options, request, /*software=*/true);
}

}  // namespace meshwright
