#include "meshwright/parallel/rules.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/units.h"
#include "meshwright/model/architecture.h"
#include "meshwright/parallel/job_rules.h"
#include "meshwright/parallel/rank_groups.h"
#include "meshwright/parallel/rule_tally.h"
#include "meshwright/parallel/strategy_rules.h"

namespace meshwright {
namespace {

class StrategyRules : public RuleTally {
 public:
  using RuleTally::RuleTally;

  BrokenRules check_sizes() {
    block_sizes(Split::Axis::tp, "--tp", strategy.tp);
    block_sizes(Split::Axis::tp_cp, "TP x CP", strategy.tp * strategy.cp);
    context_size();
    expert_sizes();
    batch_size();
    if (own().sizes != nullptr) own().sizes(*this);
    if (strategy.rank_order != kDefaultRankOrder) rank_order();
    return broken();
  }

  BrokenRules check_all() {
    check_sizes();
    check_schedule(*this);
    pipeline_layout();
    sequence_parallelism();
    check_recompute(*this);
    check_fast_paths(*this);
    if (own().strategy != nullptr) own().strategy(*this);
    check_sharding(*this);
    check_recompute_is_offered(*this);
    check_cp_is_offered(*this);
    return broken();
  }

 private:
  const FrameworkRules& own() const { return rules.profile.rules; }

  void block_sizes(Split::Axis axis, std::string_view option, int size) {
    for (const Split& split : rules.splits()) {
      const bool replicates =
          split.may_replicate && rules.profile.can.replicate_kv_heads && size % split.size == 0;
      if (split.axis == axis && !replicates) require_divides(option, size, split.size, split.rule);
    }
  }

  void context_size() {
    const int cp = strategy.cp;
    if (cp > 1 &&
        must_explain(job.seq_length % (2 * cp) == 0, "2 x CP must divide the sequence length")) {
      explain(
          fmt::format("--cp is {} and --seq-length is {}", cp, job.seq_length),
          fmt::format("use --seq-length {}, or another --cp", round_up(job.seq_length, 2 * cp)));
    }
  }

  void expert_sizes() {
    const int ep = strategy.ep;
    const int etp = strategy.etp;
    block_sizes(Split::Axis::ep, "--ep", ep);
    block_sizes(Split::Axis::etp, "--etp", etp);
    if (!model.experts && must_explain(ep == 1, "EP needs a model with experts")) {
      explain(fmt::format("--ep is {} and {} has none", ep, model.name), "use --ep 1");
    }
    const int stage_devices = strategy.tp * strategy.cp * strategy.dp;
    if (must_explain(stage_devices % (int64_t{etp} * ep) == 0,
                     "EP x expert TP must divide the devices of a pipeline stage")) {
      explain(fmt::format("--ep {} x --etp {} does not divide {} ({} devices over --pp {})", ep,
                          etp, stage_devices, strategy.world_size(), strategy.pp),
              "change --ep, --etp, --pp or --nodes");
    }
  }

  void batch_size() {
    const int64_t batch = job.global_batch_size;
    if (must_explain(batch % step_batch() == 0, "micro-batch x DP must divide the global batch")) {
      explain(fmt::format("--micro-batch-size {} x DP {} does not divide --global-batch-size {}",
                          strategy.micro_batch, strategy.dp, batch),
              fmt::format("use --global-batch-size {}, or change the micro-batch or DP",
                          round_up(batch, step_batch())));
    }
    if (must_explain(micro_batches() <= limits::kMicroBatches,
                     "the micro-batches of a step must be within the limit")) {
      explain(fmt::format("there are {} and the limit is {}", with_commas(micro_batches()),
                          with_commas(limits::kMicroBatches)),
              "lower --global-batch-size, or raise --micro-batch-size");
    }
  }

  void rank_order() {
    const std::optional<Problem> problem = find_grid_problem(rank_grid(strategy));
    if (must_explain(!problem, "the rank order must suit the sizes") && problem) {
      explain(*problem);
    }
  }

  void pipeline_layout() {
    const Stages& layout = strategy.layout;
    const int64_t stages = int64_t{strategy.pp} * strategy.vpp;
    if (layout.empty()) {
      if (must_explain(stages <= rules.most_stages(), "every pipeline stage needs a layer")) {
        const bool are_joined = rules.most_stages() < model.num_layers() + 2;
        explain(fmt::format(
                    "--pp {} x --vpp {} is {} stages for {} layers{}", strategy.pp, strategy.vpp,
                    stages, model.num_layers(),
                    are_joined ? fmt::format(", which can be cut into only {}", rules.most_stages())
                               : ""),
                "lower --pp or --vpp");
      }
      return;
    }
    if (must_explain(std::ssize(layout) == stages, "a layout must have PP x VPP stages")) {
      explain(fmt::format("it has {} for --pp {} and --vpp {}", layout.size(), strategy.pp,
                          strategy.vpp),
              "change --pp, or leave out --vpp or the layout");
      return;
    }
    const std::optional<Problem> parted = find_parted_layer(model, layout);
    if (must_explain(!parted, "a layer that reads the one before it must share its stage") &&
        parted)
      explain(*parted);
    const auto has_mtp = [](const Stage& stage) { return stage.mtp > 0; };
    require(std::none_of(layout.begin(), layout.end() - strategy.pp, has_mtp),
            "MTP must be in the last chunk of its pipeline rank", "move m to a later stage");
  }

  void sequence_parallelism() {
    const int tp = strategy.tp;
    if (tp == 1) return;
    require(strategy.sequence_parallel || !model.experts,
            "training experts with TP needs sequence parallelism",
            "add --sequence-parallel, or use --tp 1");
    const int parts = tp * strategy.cp;
    if (strategy.sequence_parallel &&
        must_explain(job.seq_length % parts == 0,
                     "with sequence parallelism, TP x CP must divide the sequence length")) {
      explain(fmt::format("--tp {} x --cp {} does not divide --seq-length {}", tp, strategy.cp,
                          job.seq_length),
              fmt::format("use --seq-length {}", round_up(job.seq_length, parts)));
    }
  }
};

}  // namespace

int most_stages(const Model& model) {
  return static_cast<int>(
             std::ranges::count(model.layers, false, &LayerKind::reads_previous_layer)) +
         2;
}

std::optional<Problem> find_parted_layer(const Model& model, const Stages& layout) {
  int first = 0;
  for (size_t stage = 1; stage < layout.size(); ++stage) {
    first += layout[stage - 1].decoders;
    if (first >= model.num_layers() || !model.layers[first].reads_previous_layer) continue;
    return Problem{
        fmt::format("a layer that reuses keys, indices or token ids must share a stage with their "
                    "source, but the layout cuts the model before layer {}",
                    first),
        "move that cut, or leave out the layout and the stage sizes"};
  }
  return std::nullopt;
}

Rules::Rules(const Model& its_model, const Cluster& its_cluster, const Job& its_job,
             const Profile& its_profile)
    : model(its_model),
      cluster(its_cluster),
      job(its_job),
      profile(its_profile),
      architecture_(its_model),
      splits_(architecture_.splits()),
      layout_freedom_(profile.rules.layouts != nullptr
                          ? profile.rules.layouts(architecture_, profile)
                          : LayoutFreedom::any),
      most_stages_(meshwright::most_stages(its_model)) {
  if (model.mtp_layers > 0 && layout_freedom_ == LayoutFreedom::mtp_after_decoder) --most_stages_;
  for (const Layer& layer : architecture_.kinds()) {
    const std::vector<Linear> own = layer.weights(model).linears;
    linears_.insert(linears_.end(), own.begin(), own.end());
  }
  if (model.mtp_layers > 0) linears_.push_back(mtp_projection(model));
}

std::vector<Problem> Rules::job_problems() const {
  std::vector<Problem> problems;
  if (profile.rules.job != nullptr) problems = profile.rules.job(model, job, profile);
  std::ranges::move(common_job_problems(*this), std::back_inserter(problems));
  return problems;
}

std::vector<Problem> Rules::problems(const Strategy& strategy) const {
  std::vector<Problem> found;
  StrategyRules(*this, strategy, &found).check_all();
  return found;
}

BrokenRules Rules::broken(const Strategy& strategy) const {
  return StrategyRules(*this, strategy).check_all();
}

BrokenRules Rules::broken_sizes(const Strategy& strategy) const {
  return StrategyRules(*this, strategy).check_sizes();
}

}  // namespace meshwright
