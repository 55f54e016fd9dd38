#pragma once

#include "meshwright/cluster/cluster.h"
#include "meshwright/model/model.h"
#include "meshwright/parallel/job.h"

namespace meshwright {

/// A model, a cluster and a job, with every name resolved and every value checked.
struct Setting {
  Model model;
  Cluster cluster;
  Job job;

  bool operator==(const Setting&) const = default;
};

}  // namespace meshwright
