#include "meshwright/tasks/balance.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/rules.h"
#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/balance.h"
#include "meshwright/tasks/setting.h"

namespace meshwright {
namespace {

// Only the ratios between layers matter, and those change little from one device to another.
constexpr const char* kReferenceDevice = "h100-sxm";
constexpr int kReferenceSequence = 4096;

/// In a real job, EP gives an expert the tokens of many ranks. On one device with a single
/// sequence, its GEMMs would be far smaller, and MoE layers would seem to cost too much.
int reference_ep(const Model& model, int devices_per_node) {
  return model.experts ? std::gcd(model.experts->count, devices_per_node) : 1;
}

int reference_sequence(const Model& model) {
  return model.learned_positions > 0 ? std::min(model.learned_positions, kReferenceSequence)
                                     : kReferenceSequence;
}

/// A narrow model is given more sequences at once, as it would be in a real job. With one, its
/// layers would be timed by how fast the host can launch them.
int reference_micro_batch(const Model& model) {
  constexpr int64_t kElements = int64_t{8192} * kReferenceSequence;
  constexpr int64_t kMost = 64;
  const int64_t of_one = int64_t{model.hidden} * reference_sequence(model);
  return static_cast<int>(std::clamp(kElements / of_one, int64_t{1}, kMost));
}

}  // namespace

BalanceResult balance_layout(const BalanceRequest& request) {
  require_count_in(request.pp, 1, limits::kLayers, "--pp");
  require_count_in(request.vpp, 1, limits::kLayers, "--vpp");
  BalanceResult result;
  result.model =
      resolve_model({request.model, request.treat_as}, request.mtp_num_layers, &result.warnings);
  const Model& model = result.model;
  const Cluster cluster = resolve_cluster({.device = kReferenceDevice, .nodes = request.pp});
  const Strategy strategy = {.pp = request.pp,
                             .vpp = request.vpp,
                             .ep = reference_ep(model, cluster.devices_per_node()),
                             .dp = cluster.devices_per_node(),
                             .micro_batch = reference_micro_batch(model),
                             .overlap = {.p2p = request.vpp > 1}};
  const Job job = {.seq_length = reference_sequence(model),
                   .global_batch_size = strategy.micro_batch * strategy.dp * strategy.pp};
  const Rules rules(model, cluster, job, profile_of(job));
  const std::vector<Problem> problems = rules.problems(strategy);
  if (!problems.empty()) throw Error(problems.front());

  const LayerCosts costs = Estimator(model, cluster, job, profile_of(job)).layer_costs(strategy);
  result.layout = rules.layout_freedom() == LayoutFreedom::any
                      ? balanced_layouts(costs, request.pp, request.vpp, model.mtp_layers).front()
                      : balance_stages(costs, {request.pp, request.vpp, model.mtp_layers});
  result.stage_seconds = stage_seconds(costs, result.layout);
  result.assumptions = {
      fmt::format("Layers are timed on {} in bf16, on {} x {} tokens{}, with no recompute.",
                  kReferenceDevice, strategy.micro_batch, job.seq_length,
                  strategy.ep > 1 ? fmt::format(" at EP {}", strategy.ep) : ""),
      "Memory is not considered; meshwright plan balances for a real cluster and job."};
  append(result.assumptions, block_caveats(model));
  return result;
}

}  // namespace meshwright
