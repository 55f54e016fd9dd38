#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/environment.h"
#include "meshwright/model/architecture.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/rank_groups.h"
#include "meshwright/predict/inference_step.h"
#include "meshwright/tasks/describe.h"
#include "meshwright/tasks/engines.h"

namespace meshwright {
namespace {

/// Far above any real batch, and low enough that no message overflows a count of bytes.
constexpr int64_t kMostBatchTokens = int64_t{1} << 34;
/// Each rank's operator list grows with the ring.
constexpr int kLongestRing = 4096;

void require_valid_inference(const Inference& inference) {
  require_count_in(inference.new_tokens, 1, limits::kSequenceLength, "--new-tokens");
  require_count_in(inference.cached_tokens, 0, limits::kSequenceLength, "--cached-tokens");
  require_count_in(inference.batch, 1, limits::kGlobalBatch, "--batch");
  require_count_in(int64_t{inference.batch} * (inference.new_tokens + inference.cached_tokens), 1,
                   kMostBatchTokens, "the tokens of a batch (--batch x new and cached tokens)");
}

/// Data parallelism is only what the experts need to be spread over.
Strategy inference_sizes(const StrategyChoices& choices) {
  require_in_range(choices);
  Strategy strategy{.tp = choices.tp.value_or(1),
                    .cp = choices.cp.value_or(1),
                    .pp = choices.pp.value_or(1),
                    .ep = choices.ep.value_or(1),
                    .etp = choices.etp.value_or(choices.tp.value_or(1))};
  require_count_in(strategy.cp, 1, kLongestRing, "--cp, in inference,");
  const int64_t attention = int64_t{strategy.tp} * strategy.cp;
  const int64_t experts = int64_t{strategy.etp} * strategy.ep;
  const int64_t dp = choices.dp ? *choices.dp : experts / std::gcd(attention, experts);
  require_real_in(static_cast<double>(attention) * static_cast<double>(dp) * strategy.pp, 1,
                  limits::kDevices, "the devices of a replica (TP x CP x PP x DP)");
  strategy.dp = static_cast<int>(dp);
  strategy.rank_order = choices.rank_order.value_or(kDefaultRankOrder);
  return strategy;
}

void require_divides(int size, const char* option, int count, const char* what) {
  if (count % size == 0) return;
  throw Error(fmt::format("{} must divide the model's {} {}, but is {}", option, count, what, size),
              fmt::format("use a divisor of {}", count));
}

void require_servable(const Setting& setting, const Strategy& strategy) {
  const Model& model = setting.model;
  require_divides(strategy.tp, "--tp", model.heads, "attention heads");
  if (!model.mla && strategy.tp % model.kv_heads != 0) {
    require_divides(strategy.tp, "--tp", model.kv_heads, "key-value heads");
  }
  for (const Split& split :
       lists_blocks(model) ? Architecture(model).splits() : std::vector<Split>()) {
    const bool is_by_tp = split.axis == Split::Axis::tp || split.axis == Split::Axis::tp_cp;
    if (!is_by_tp || split.size % strategy.tp == 0 ||
        (split.may_replicate && strategy.tp % split.size == 0))
      continue;
    throw Error(
        fmt::format("{}, but --tp {} does not divide {}", split.rule, strategy.tp, split.size),
        fmt::format("use a divisor of {}", split.size));
  }
  if (model.experts) {
    require_divides(strategy.ep, "--ep", model.experts->count, "experts");
  } else if (strategy.ep > 1) {
    throw Error(fmt::format("--ep is {}, but {} has no experts", strategy.ep, model.name),
                "leave out --ep");
  }
  require_count_in(strategy.pp, 1, model.num_layers(), "--pp");
  if (const auto problem = find_grid_problem(rank_grid(strategy))) throw Error(*problem);

  const Cluster& cluster = setting.cluster;
  if (strategy.world_size() <= cluster.size()) return;
  throw Error(fmt::format("TP {} x CP {} x PP {} x DP {} takes {} devices, but the cluster has {}",
                          strategy.tp, strategy.cp, strategy.pp, strategy.dp, strategy.world_size(),
                          cluster.size()),
              fmt::format("use --nodes {}, or smaller sizes",
                          (strategy.world_size() - 1) / cluster.devices_in(Tier::host) + 1));
}

Strategy inference_strategy(const Setting& setting, const StrategyChoices& choices) {
  const Model& model = setting.model;
  Strategy strategy = inference_sizes(choices);
  require_servable(setting, strategy);
  strategy.layout = choices.layout
                        ? parse_stages(*choices.layout, strategy.pp, model.num_layers(), 0)
                        : spread_layers(strategy.pp, model.num_layers(), 0);
  if (choices.schedule.value_or(strategy.schedule) != strategy.schedule) {
    throw Error("--schedule orders the passes of training, but --phase asks for inference",
                "leave out --schedule");
  }
  if (choices.vpp.value_or(1) > 1 || std::ssize(strategy.layout) > strategy.pp) {
    throw Error("inference has one stage on each pipeline rank, but virtual stages were asked for",
                "leave out --vpp, and give a layout as many stages as --pp");
  }
  // Tensor-parallel ranks would otherwise each send the same tokens to the experts.
  strategy.sequence_parallel =
      strategy.tp > 1 && (model.experts || choices.sequence_parallel.value_or(false));
  strategy.overlap.tp = strategy.sequence_parallel && choices.overlap_tp.value_or(false);
  strategy.distributed_optimizer = false;
  return strategy;
}

/// Decode always passes queries: its cache is never the smaller message for long.
CpAlgorithm faster_algorithm(const Setting& setting, const Strategy& strategy,
                             Inference inference) {
  if (inference.phase == InferencePhase::decode) return CpAlgorithm::pass_q;
  const auto latency = [&](CpAlgorithm algorithm) {
    inference.cp_algorithm = algorithm;
    return InferenceStep(setting.model, setting.cluster, setting.job, profile_of(setting.job),
                         strategy, inference)
        .predict()
        .step_seconds;
  };
  return latency(CpAlgorithm::pass_q) < latency(CpAlgorithm::pass_kv) ? CpAlgorithm::pass_q
                                                                      : CpAlgorithm::pass_kv;
}

std::vector<std::string> inference_assumptions(const Setting& setting, const Strategy& strategy) {
  const Cluster& cluster = setting.cluster;
  std::vector<std::string> said = {
      "Inference was compared with one published study, of Llama 3 405B on H100s; elsewhere trust "
      "the comparisons more than the times. The range is that of a training job on unmeasured "
      "software.",
      "The KV cache holds 16-bit values, weights are in the precision of their GEMMs, and only "
      "each sequence's last token gets logits."};
  append(said, block_caveats(setting.model));
  if (strategy.cp > 1) {
    said.emplace_back(
        "Each ring step waits for the host as long as in that study, which shows as waiting "
        "(bubble_seconds).");
  }
  if (strategy.world_size() < cluster.size()) {
    said.push_back(fmt::format("One replica serves the batch, on {} of the {} devices.",
                               strategy.world_size(), cluster.size()));
  }
  if (strategy.world_size() > cluster.devices_per_node()) {
    said.push_back(fmt::format("Each device has {:g} Gbit/s to other nodes (--inter-node-gbps).",
                               cluster.device.interconnect.inter_node_gbps));
  }
  return said;
}

std::vector<std::string> inference_warnings(const JobRequest& request, const Model& model,
                                            const Inference& inference) {
  const StrategyChoices& choices = request.choices;
  std::vector<std::string> ignored;
  if (choices.micro_batch) ignored.emplace_back("--micro-batch-size");
  if (choices.recompute) ignored.emplace_back("--recompute");
  if (choices.cp_comm_type) ignored.emplace_back("--cp-comm-type (see --cp-algorithm)");
  if (choices.stage_sizes != StageSizes{}) ignored.emplace_back("stage sizes (see --layout)");
  if (request.job.optimizer != Optimizer::adam) ignored.emplace_back("--optimizer");
  std::vector<std::string> warnings;
  if (!ignored.empty()) warnings.push_back("inference ignores " + join(ignored, ", "));
  const int tokens = inference.cached_tokens + inference.new_tokens;
  if (model.max_positions > 0 && tokens > model.max_positions) {
    warnings.push_back(fmt::format("a context of {} tokens is past the {} positions of {}",
                                   with_commas(tokens), with_commas(model.max_positions),
                                   model.name));
  }
  return warnings;
}

}  // namespace

int replica_devices(const StrategyChoices& choices) {
  return inference_sizes(choices).world_size();
}

SimulateResult simulate_inference(const JobRequest& request, const Inference& inference,
                                  const SimulateOptions& options) {
  require_valid_inference(inference);
  JobRequest served = request;
  served.mtp_num_layers = 0;
  served.job.seq_length = inference.new_tokens;
  served.job.global_batch_size = inference.batch;
  SimulateResult result;
  result.setting = resolve_setting(served, &result.warnings);
  apply_options(options, result);
  const Setting& setting = result.setting;
  Plan& plan = result.plan;
  plan.strategy = inference_strategy(setting, request.choices);

  Inference& settled = result.inference.emplace(inference);
  if (settled.cp_algorithm == CpAlgorithm::automatic) {
    settled.cp_algorithm = faster_algorithm(setting, plan.strategy, inference);
  }
  const InferenceStep step(setting.model, setting.cluster, setting.job, profile_of(setting.job),
                           plan.strategy, settled);
  plan.prediction = step.predict();
  plan.device_order = setting.cluster.device.node.ids_at(step.device_order());
  const int local_ranks =
      std::min(setting.cluster.devices_in(Tier::host), plan.strategy.world_size());
  plan.device_order.resize(std::min<size_t>(plan.device_order.size(), local_ranks));
  plan.environment = device_environment(setting.cluster.device.vendor, plan.device_order);
  plan.launch_notes = environment_notes(setting.cluster.device.vendor, plan.device_order);
  result.kv_cache_gib = step.kv_cache_gib();
  if (result.engine == Engine::links) {
    run_programs(step.write_programs(), options, result);
  } else {
    result.report = step.count_traffic();
  }

  result.assumptions = inference_assumptions(setting, plan.strategy);
  describe_options(options, result);
  append(result.warnings, inference_warnings(request, setting.model, inference));
  if (auto risk = describe_skew_risk(setting, plan.prediction))
    result.warnings.push_back(std::move(*risk));
  if (!plan.prediction.fits) {
    result.problem = {"the pass does not fit: " + describe_overflow(setting, plan.prediction),
                      "use more TP or PP for the weights, and more CP for the cache; --cp-sweep "
                      "compares sizes"};
  }
  return result;
}

}  // namespace meshwright
