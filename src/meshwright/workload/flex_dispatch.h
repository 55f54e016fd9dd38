#pragma once

#include "meshwright/cluster/cluster.h"
#include "meshwright/model/model.h"
#include "meshwright/parallel/job.h"

// DeepEP and HybridEP, by their measured times. docs/fast-paths.md has the errors.

namespace meshwright {

enum class ExpertChoice { random, round_robin };

/// How many of `places` a token's experts lie in, on average.
double distinct_places(const Experts& experts, int places,
                       ExpertChoice choice = ExpertChoice::random);

/// One dispatch or combine of 16-bit tokens.
struct FlexExchange {
  double copies = 0;  ///< Of each token on the slowest links that the group uses, its own included.
  double seconds = 0;  ///< With nothing else running.
};

/// Over a group of `ep` x `etp` neighbours, whose ranks each hold `token_bytes`.
FlexExchange flex_exchange(const Cluster& cluster, const Job& job, const Experts& experts, int ep,
                           int etp, double token_bytes, ExpertChoice choice = ExpertChoice::random);

}  // namespace meshwright
