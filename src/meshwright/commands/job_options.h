#pragma once

#include "meshwright/commands/options.h"
#include "meshwright/tasks/requests.h"

namespace meshwright {

/// Whether the user must give the number of nodes, may give it, or asks for it.
enum class ClusterSize { required, optional, searched };

/// --device, --nodes, and what may differ from the device's usual node.
void add_cluster_options(Options& options, ClusterRequest& cluster,
                         ClusterSize size = ClusterSize::required);
void add_treat_as_option(Options& options, std::string& model_type);
/// --routing-imbalance and --memory-headroom-gib, which no launch script states.
void add_margin_options(Options& options, Job& job);
void add_version_option(Options& options, Job& job);
/// MODEL, the cluster and the job.
void add_job_options(Options& options, JobRequest& request,
                     ClusterSize size = ClusterSize::required);
/// Every strategy option, under a heading that says what they do, and then those of the software.
void add_strategy_options(Options& options, JobRequest& request, std::string heading);

}  // namespace meshwright
