#include "meshwright/calibrate/range_fit.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "meshwright/calibrate/folds.h"
#include "meshwright/calibrate/run_fit.h"
#include "meshwright/calibrate/timed_run.h"

namespace meshwright {
namespace {

/// Where the runs say little of a doubt, as of a kind of block that only one of them lacks, its
/// spread stays near these guesses: within a factor of e to the kSpreadLeeway.
constexpr ByDoubt kSpreadPriors = {0.05, 0.05, 0.2, 0.2, 0.05, 0.1, 0.1, 0.1, 0.05};
constexpr double kSpreadLeeway = 0.3;
/// The model's form was chosen with the published runs in view, so even left out they are easier
/// than new ones. Ranges must hold this share of them to hold kRangeCoverage of others.
constexpr double kPublishedCoverage = 0.94;

Traits run_traits(const Run& run) {
  const auto& [model, cluster, job] = run.setting;
  return traits_of({model, cluster, job, run.strategy, run_profile(run)});
}

/// Which traits the runs of a table have measured, with any one fold left out.
class MeasuredTraits {
 public:
  static constexpr int kNoFold = -1;

  MeasuredTraits(const std::vector<Run>& runs, const std::vector<int>& folds) {
    const std::vector<int> sources = folds_by_source(runs);
    for (size_t i = 0; i < runs.size(); ++i) {
      if (!can_fit_to(runs[i])) continue;
      for (const Trait& trait : run_traits(runs[i]))
        folds_[trait.name][sources[i]].insert(folds[i]);
    }
  }

  bool has(const Trait& trait, int left_out) const {
    const auto found = folds_.find(trait.name);
    if (found == folds_.end()) return false;
    const auto sources = std::ranges::count_if(found->second, [&](const auto& source) {
      return source.second.size() > source.second.count(left_out);
    });
    return sources >= (trait.doubt == Doubt::few_sources ? 2 : 1);
  }

  ByDoubt weigh(const Run& run, int fold, const Prediction& prediction) const {
    Traits unmeasured = run_traits(run);
    std::erase_if(unmeasured, [&](const Trait& trait) { return has(trait, fold); });
    return weigh_doubts(run.setting.model, prediction, unmeasured);
  }

 private:
  /// For each trait and each source that has it, the folds of those runs.
  std::map<std::string, std::map<int, std::set<int>>> folds_;
};

struct LeftOutError {
  const Run* run;
  int fold;
  double error;  ///< The logarithm of measured over predicted.
  ByDoubt weights;
  ByDoubt weights_if_measured;
  Traits traits;
  TraitNames calibrates;
};

/// Errors have long tails, so they are taken to follow Laplace's distribution.
double improbability(const RangeWidths& widths, const std::vector<LeftOutError>& errors) {
  double sum = 0;
  for (const LeftOutError& one : errors) {
    const double spread = widths.spread(one.weights);
    sum += std::log(spread) + std::abs(one.error) / spread;
  }
  for (size_t doubt = 0; doubt < kSpreadPriors.size(); ++doubt)
    sum += std::pow(std::log(widths.spreads[doubt] / kSpreadPriors[doubt]) / kSpreadLeeway, 2) / 2;
  return sum;
}

/// Moves one spread at a time, by ever smaller factors.
void fit_spreads(const std::vector<LeftOutError>& errors, RangeWidths& widths) {
  constexpr int kRefinements = 10;
  widths.spreads = kSpreadPriors;
  double least = improbability(widths, errors);
  const auto improves = [&](size_t doubt, double step) {
    RangeWidths trial = widths;
    trial.spreads[doubt] *= std::exp(step);
    const double value = improbability(trial, errors);
    if (value >= least) return false;
    least = value;
    widths = trial;
    return true;
  };
  for (int refinement = 1; refinement <= kRefinements;) {
    const double step = std::ldexp(1, -refinement);
    bool has_moved = false;
    for (size_t doubt = 0; doubt < kSpreadPriors.size(); ++doubt)
      has_moved |= improves(doubt, step) || improves(doubt, -step);
    if (!has_moved) ++refinement;
  }
}

/// The shortest stretch around the prediction that holds its share of the errors.
void fit_reach(const std::vector<LeftOutError>& errors, RangeWidths& widths) {
  std::vector<double> scaled;
  scaled.reserve(errors.size());
  for (const LeftOutError& one : errors) scaled.push_back(one.error / widths.spread(one.weights));
  std::ranges::sort(scaled);
  const auto held =
      static_cast<size_t>(std::ceil(kPublishedCoverage * static_cast<double>(scaled.size())));
  widths.above = std::numeric_limits<double>::infinity();
  for (size_t first = 0; first + held <= scaled.size(); ++first) {
    const double below = std::max(0.0, -scaled[first]);
    const double above = std::max(0.0, scaled[first + held - 1]);
    if (below + above >= widths.below + widths.above) continue;
    widths.below = below;
    widths.above = above;
  }
}

/// A calibration to one run takes that run's error off the others of its cluster and software.
/// Returns the share of their ranges that then holds as many of them.
double width_after_calibration(const std::vector<LeftOutError>& errors, const RangeWidths& widths,
                               Likeness likeness) {
  const auto is_peer = [&](const LeftOutError& one, const LeftOutError& timed) {
    const Setting& own = one.run->setting;
    const Setting& other = timed.run->setting;
    return &one != &timed && one.fold == timed.fold && one.run->software == timed.run->software &&
           own.cluster.device.name == other.cluster.device.name &&
           likeness_of(own.model, one.traits, timed.calibrates) == likeness;
  };
  // The share that each pair needs, and its weight: every run counts once, however many its peers.
  std::vector<std::pair<double, double>> needs;
  double runs = 0;
  for (const LeftOutError& one : errors) {
    const size_t first = needs.size();
    for (const LeftOutError& timed : errors) {
      if (!is_peer(one, timed)) continue;
      const double left = (one.error - timed.error) / widths.spread(one.weights_if_measured);
      needs.emplace_back(std::abs(left) / widths.even_reach(), 0);
    }
    for (size_t pair = first; pair < needs.size(); ++pair)
      needs[pair].second = 1 / static_cast<double>(needs.size() - first);
    runs += needs.size() > first ? 1 : 0;
  }
  std::ranges::sort(needs);
  double held = 0;
  for (const auto& [share, weight] : needs) {
    held += weight;
    if (held >= kRangeCoverage * runs) return std::min(share, 1.0);
  }
  return 1;
}

}  // namespace

TraitNames calibrated_traits(const Run& run) {
  TraitNames names = {model_trait(run.setting.model)};
  for (const Trait& trait : run_traits(run)) names.insert(trait.name);
  return names;
}

void set_left_out_ranges(const std::vector<Run>& runs, const std::vector<int>& folds,
                         std::vector<Prediction>& predictions) {
  const MeasuredTraits measured(runs, folds);
  const RangeWidths& widths = built_in_widths();
  for (size_t i = 0; i < runs.size(); ++i) {
    const ByDoubt weights = measured.weigh(runs[i], folds[i], predictions[i]);
    predictions[i].step_seconds_range =
        widths.range(predictions[i].step_seconds, widths.spread(weights));
  }
}

RangeWidths fit_range_widths(const std::vector<Run>& runs, const std::vector<int>& folds,
                             const std::vector<Prediction>& predictions) {
  const MeasuredTraits measured(runs, folds);
  std::vector<LeftOutError> errors;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    if (!can_fit_to(run) || !run.superseded_by.empty()) continue;
    errors.push_back({&run, folds[i],
                      std::log(run.step_seconds.value_or(0) / predictions[i].step_seconds),
                      measured.weigh(run, folds[i], predictions[i]),
                      weigh_doubts(run.setting.model, predictions[i], {}), run_traits(run),
                      calibrated_traits(run)});
  }
  RangeWidths widths;
  if (errors.empty()) return widths;
  fit_spreads(errors, widths);
  fit_reach(errors, widths);
  for (size_t like = 0; like < widths.calibrated.size(); ++like)
    widths.calibrated[like] = width_after_calibration(errors, widths, static_cast<Likeness>(like));
  for (const Run& run : runs) {
    if (!can_fit_to(run)) continue;
    for (const Trait& trait : run_traits(run)) {
      if (trait.doubt != Doubt::device && measured.has(trait, MeasuredTraits::kNoFold))
        widths.measured.insert(trait.name);
    }
  }
  return widths;
}

}  // namespace meshwright
