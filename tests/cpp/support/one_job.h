#pragma once

#include <string>

#include "meshwright/cluster/device_file.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/model/config.h"
#include "meshwright/parallel/stage_sizes.h"
#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/workload/workload.h"

namespace meshwright::testing {

/// A built-in model on H100s, whose parts a test changes before it asks.
struct OneJob {
  Model model;
  Strategy strategy;
  Job job{.seq_length = 4096, .global_batch_size = 64};
  Cluster cluster{load_device("h100-sxm")};

  explicit OneJob(const std::string& name, Strategy sizes = {})
      : model(load_model(name)), strategy(std::move(sizes)) {
    if (strategy.layout.empty()) {
      strategy.layout =
          spread_layers(strategy.pp * strategy.vpp, model.num_layers(), model.mtp_layers);
    }
    cluster.nodes = (strategy.world_size() + 7) / 8;
  }

  WorkContext context() const { return {model, cluster, job, strategy, profile_of(job)}; }
  std::vector<LayerWork> layers() const { return describe_layers(context(), LayerKinds(model)); }
  LayerWork last_decoder() const {
    return layers()[LayerKinds(model).decoder(model.num_layers() - 1)];
  }
  Prediction predict() const { return estimator().predict(strategy); }
  Estimator estimator() const { return {model, cluster, job, profile_of(job)}; }
};

}  // namespace meshwright::testing
