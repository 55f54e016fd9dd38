#include "meshwright/repair/ways_to_fit.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "meshwright/frameworks/planning.h"
#include "meshwright/parallel/sharding.h"

namespace meshwright {
namespace {

/// The rank that most recipes use.
constexpr int kUsualLoraRank = 16;

/// A job and its pins, after some options were added.
struct Attempt {
  Job job;
  StrategyChoices choices;
  Words options;

  Attempt with(const Words& more, auto change) const {
    Attempt next = *this;
    append(next.options, more);
    change(next);
    return next;
  }
};

using Way = std::optional<WayToFit>;

void keep_faster(Way& best, Way other) {
  if (other && (!best || other->plan.prediction.step_seconds < best->plan.prediction.step_seconds))
    best = std::move(other);
}

class WayFinder {
 public:
  WayFinder(const Setting& setting, int threads) : given_(setting), threads_(threads) {}

  /// PyTorch's own loss holds fp32 logits, which are the peak of most small jobs.
  Way by_loss(const Attempt& base) const {
    const Runtime& runtime = profile_of(base.job).runtime;
    if (base.job.fused_cross_entropy || runtime.has_fused_kernels) return {};
    Way way = plan(base.with({"--fused-cross-entropy"},
                             [](Attempt& next) { next.job.fused_cross_entropy = true; }));
    return way && way->job.fused_cross_entropy ? way : Way();
  }

  /// The levels that the search does not try unasked.
  Way by_sharding(const Attempt& base) const {
    if (base.choices.dp_sharding || base.choices.distributed_optimizer) return {};
    const Capabilities& can = profile_of(base.job).can;
    Way best;
    for (const DpSharding level : can.dp_shardings) {
      if (level <= std::ranges::max(can.usual_dp_shardings)) continue;
      keep_faster(best, plan(base.with({"--dp-sharding", std::string(name_of(level))},
                                       [&](Attempt& next) { next.choices.dp_sharding = level; })));
    }
    return best;
  }

  /// The least that is enough, since all that is offloaded crosses the host's link.
  Way by_offload(const Attempt& base) const {
    if (base.job.parameter_cpu_offload) return {};
    const Capabilities& can = profile_of(base.job).can;
    Way best;
    if (can.offload_optimizer && !base.job.optimizer_cpu_offload) {
      const Attempt whole = base.with({"--optimizer-cpu-offload"},
                                      [](Attempt& next) { next.job.optimizer_cpu_offload = true; });
      best = plan(whole);
      if (best && can.offload_optimizer_in_part) {
        keep_faster(best,
                    plan(whole.with({"--optimizer-offload-fraction", "0.5"}, [](Attempt& next) {
                      next.job.optimizer_offload_fraction = 0.5;
                    })));
      }
    }
    if (best || !can.offload_parameters) return best;
    return plan(base.with({"--parameter-cpu-offload"},
                          [](Attempt& next) { next.job.parameter_cpu_offload = true; }));
  }

  /// With `offloads`, a framework that is not enough alone is also tried with its sharding,
  /// and then with its offload.
  Way by_framework(const Attempt& base, bool offloads) const {
    const std::vector<Attempt> others = other_frameworks(base);
    Way best;
    for (const Attempt& other : others) keep_faster(best, plan(other));
    if (best || !offloads) return best;
    for (const Attempt& other : others) keep_faster(best, by_sharding(other));
    if (best) return best;
    for (const Attempt& other : others) keep_faster(best, by_offload(other));
    return best;
  }

  Way by_lora(const Attempt& base) const {
    Attempt adapted = base;
    if (base.job.lora_rank == 0) {
      adapted = base.with({"--lora-rank", std::to_string(kUsualLoraRank)},
                          [&](Attempt& next) { next.job.lora_rank = kUsualLoraRank; });
      if (Way way = in_any_framework(adapted)) return way;
    }
    if (base.job.base_precision == BasePrecision::nf4) return {};
    return in_any_framework(adapted.with({"--base-precision", "nf4"}, [](Attempt& next) {
      next.job.base_precision = BasePrecision::nf4;
    }));
  }

 private:
  Way in_any_framework(const Attempt& attempt) const {
    Way way = plan(attempt);
    return way ? way : by_framework(attempt, /*offloads=*/false);
  }

  /// Each at its newest version that takes the job.
  std::vector<Attempt> other_frameworks(const Attempt& base) const {
    const Framework usual = framework_for(given_.cluster.device);
    std::vector<Attempt> others;
    const std::vector<Profile>& profiles = all_profiles();
    for (auto profile = profiles.rbegin(); profile != profiles.rend(); ++profile) {
      const Framework framework = profile->framework;
      // Megatron and its ports each serve their own vendors.
      const bool is_bound = framework == Job().framework || !profile->usual_for.empty();
      if (profile->version.empty() || framework == base.job.framework ||
          (is_bound && framework != usual) ||
          (!others.empty() && others.back().job.framework == framework)) {
        continue;
      }
      Attempt other =
          base.with({"--framework", std::string(name_of(framework))}, [&](Attempt& next) {
            next.job.framework = framework;
            next.job.framework_version.clear();
          });
      if (&profile_of(other.job) != &*profile || !base.job.framework_version.empty()) {
        append(other.options, {"--framework-version", profile->version});
        other.job.framework_version = profile->version;
      }
      if (Rules(given_.model, given_.cluster, other.job, *profile).job_problems().empty())
        others.push_back(std::move(other));
    }
    return others;
  }

  Way plan(const Attempt& attempt) const {
    Setting setting = {given_.model, given_.cluster, attempt.job};
    Words warnings;
    settle_job(setting, warnings);
    // Another framework is no way out if it would run another job, or train another model.
    const bool is_other = attempt.job.framework != given_.job.framework;
    if (is_other && !warnings.empty()) return {};
    if (!rules_of(setting).job_problems().empty()) return {};
    std::optional<Plan> best = first_plan(setting, attempt.choices, threads_);
    if (!best || (is_other && !best->model_gaps.empty())) return {};
    return WayToFit{.options = attempt.options, .job = setting.job, .plan = std::move(*best)};
  }

  const Setting& given_;
  int threads_;
};

}  // namespace

std::vector<WayToFit> find_ways_to_fit(const Setting& setting, const StrategyChoices& choices,
                                       int threads) {
  const WayFinder finder(setting, threads);
  const Attempt base = {setting.job, choices};
  std::vector<WayToFit> ways;
  const auto add = [&](WayKind kind, Way way) {
    if (!way) return;
    way->kind = kind;
    ways.push_back(std::move(*way));
  };
  add(WayKind::loss, finder.by_loss(base));
  add(WayKind::sharding, finder.by_sharding(base));
  add(WayKind::offload, finder.by_offload(base));
  add(WayKind::framework, finder.by_framework(base, /*offloads=*/ways.empty()));
  add(WayKind::lora, finder.by_lora(base));
  return ways;
}

}  // namespace meshwright
