#pragma once

#include <string_view>
#include <vector>

#include "meshwright/base/error.h"
#include "meshwright/cluster/cluster.h"
#include "meshwright/model/model.h"
#include "meshwright/parallel/job.h"
#include "meshwright/parallel/strategy.h"

namespace meshwright {

/// The software and version whose rules are applied and whose flags are printed.
std::string_view framework_version(Framework framework);

/// What the job's framework refuses however the job is split.
std::vector<Problem> job_problems(const Model& model, const Job& job);

/// What it refuses in the strategy, whose sizes must all be positive. The layout must be empty or
/// hold the model's layers, as parse_stages() ensures.
std::vector<Problem> strategy_problems(const Model& model, const Cluster& cluster, const Job& job,
                                       const Strategy& strategy);

/// What strategy_problems() would find, at a small part of the cost, since no text is written.
struct BrokenRules {
  int count = 0;
  std::string_view first;  ///< The rule alone, without values.
};
BrokenRules broken_rules(const Model& model, const Cluster& cluster, const Job& job,
                         const Strategy& strategy);
/// The same for the rules on tp, cp, pp, ep, etp, dp, the micro-batch and the rank order alone.
BrokenRules broken_size_rules(const Model& model, const Cluster& cluster, const Job& job,
                              const Strategy& strategy);

inline bool accepts(const Model& model, const Cluster& cluster, const Job& job,
                    const Strategy& strategy) {
  return broken_rules(model, cluster, job, strategy).count == 0;
}

/// How many stages the model can fill with none empty: the embedding and the loss may stand alone.
inline int most_stages(const Model& model) {
  return model.num_layers() + 2;
}

}  // namespace meshwright
