#include "meshwright/predict/step_range.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include <fmt/format.h>

#include "meshwright/base/text.h"

namespace meshwright {
namespace {

struct RangePreset {
  std::string_view name;
  std::string_view text;
};

constexpr RangePreset kRangePresets[] = {
#include "presets/ranges.inc"
};

RangeWidths read_widths(const RangePreset& preset) {
  const Json json = Json::parse(preset.text, preset.name);
  const JsonField file(json, std::string(preset.name));
  constexpr double kMost = 100;
  RangeWidths widths{.below = file["below"].real(0, kMost), .above = file["above"].real(0, kMost)};
  for (size_t like = 0; like < widths.calibrated.size(); ++like)
    widths.calibrated[like] = file["calibrated"][names_of(Likeness{})[like]].real(0, 1);
  for (size_t doubt = 0; doubt < widths.spreads.size(); ++doubt)
    widths.spreads[doubt] = file["spreads"][names_of(Doubt{})[doubt]].real(0, kMost);
  for (const JsonField& trait : file["measured"].items()) widths.measured.insert(trait.text());
  return widths;
}

bool is_calibrated_to(const Device& device, const std::string& trait) {
  return std::ranges::count(device.accuracy.calibrated_to, trait) > 0;
}

/// The spread for few sources is pooled over such devices, but some were much further off than
/// others. Returns the factor that holds the usual share of this device's own errors.
double own_error_factor(const Accuracy& accuracy, const Traits& unmeasured) {
  if (std::ranges::count(unmeasured, Doubt::few_sources, &Trait::doubt) == 0) return 1;
  const double laplace_reach = -std::log(1 - kRangeCoverage) * accuracy.mean_error;
  return 1 + std::min(laplace_reach, accuracy.worst_error);
}

}  // namespace

Likeness likeness_of(const Model& model, const Traits& traits, const TraitNames& calibrated_to) {
  if (!calibrated_to.contains(model_trait(model))) return Likeness::cluster;
  const bool is_alike = std::ranges::all_of(traits, [&](const Trait& trait) {
    return trait.doubt <= Doubt::device || calibrated_to.contains(trait.name);
  });
  return is_alike ? Likeness::job : Likeness::model;
}

double RangeWidths::spread(const ByDoubt& weights) const {
  double whole = 0;
  for (size_t doubt = 0; doubt < spreads.size(); ++doubt)
    whole = std::hypot(whole, weights[doubt] * spreads[doubt]);
  return whole;
}

std::vector<double> RangeWidths::range(double seconds, double whole_spread) const {
  return {seconds * std::exp(-below * whole_spread), seconds * std::exp(above * whole_spread)};
}

const RangeWidths& built_in_widths() {
  static const RangeWidths widths = read_widths(kRangePresets[0]);
  return widths;
}

Json widths_to_json(const RangeWidths& widths) {
  const auto rounded = [](double value) { return std::round(1e4 * value) / 1e4; };
  Json spreads;
  for (size_t doubt = 0; doubt < widths.spreads.size(); ++doubt)
    spreads.set(names_of(Doubt{})[doubt], rounded(widths.spreads[doubt]));
  Json calibrated;
  for (size_t like = 0; like < widths.calibrated.size(); ++like)
    calibrated.set(names_of(Likeness{})[like], rounded(widths.calibrated[like]));
  return Json::Object{{"spreads", spreads},
                      {"below", rounded(widths.below)},
                      {"above", rounded(widths.above)},
                      {"calibrated", calibrated},
                      {"measured", Words(widths.measured.begin(), widths.measured.end())}};
}

ByDoubt weigh_doubts(const Model& model, const Prediction& prediction, const Traits& unmeasured) {
  ByDoubt weights{};
  const auto set = [&](Doubt doubt, double weight) {
    weights[static_cast<size_t>(doubt)] = weight;
  };
  set(Doubt::any_job, 1);
  set(Doubt::experts, model.experts ? 1 : 0);
  set(Doubt::host, prediction.compute_by_kind.host_wait_seconds / prediction.step_seconds);
  set(Doubt::communication, prediction.exposed_communication_seconds / prediction.step_seconds);
  for (const Trait& trait : unmeasured) set(trait.doubt, 1);
  return weights;
}

Traits unmeasured_traits(const WorkContext& context) {
  const Device& device = context.cluster.device;
  Traits traits = traits_of(context);
  std::erase_if(traits, [&](const Trait& trait) {
    // A device file may have any name, so the device itself says whether it was validated.
    if (trait.doubt == Doubt::device) return device.accuracy.runs > 0;
    if (trait.doubt == Doubt::few_sources && device.accuracy.runs == 0) return false;
    if (trait.doubt == Doubt::few_sources && !device.accuracy.calibrated_to.empty()) return true;
    return built_in_widths().measured.contains(trait.name) || is_calibrated_to(device, trait.name);
  });
  return traits;
}

std::vector<double> training_range(const WorkContext& context, const Prediction& prediction) {
  const RangeWidths& widths = built_in_widths();
  const Device& device = context.cluster.device;
  const Traits unmeasured = unmeasured_traits(context);
  const double seconds = prediction.step_seconds;
  const double spread = widths.spread(weigh_doubts(context.model, prediction, unmeasured));
  const std::vector<std::string>& timed = device.accuracy.calibrated_to;
  if (timed.empty()) {
    const std::vector<double> pooled = widths.range(seconds, spread);
    const double own = own_error_factor(device.accuracy, unmeasured);
    return {std::min(pooled[0], seconds / own), std::max(pooled[1], seconds * own)};
  }

  const Likeness like =
      likeness_of(context.model, traits_of(context), {timed.begin(), timed.end()});
  const double left = widths.calibrated[static_cast<size_t>(like)];
  // A calibration says nothing of what its runs did not have, and cannot promise more than it
  // reached on them.
  const double known = widths.spread(weigh_doubts(context.model, prediction, {}));
  const double narrowed = std::sqrt(spread * spread - (1 - left * left) * known * known);
  const double factor =
      std::exp(widths.even_reach() * std::max(narrowed, device.accuracy.mean_error));
  return {seconds / factor, seconds * factor};
}

std::vector<double> inference_range(const WorkContext& context, const Prediction& prediction) {
  // No inference engine is among the measured runs.
  Traits unmeasured = unmeasured_traits(context);
  unmeasured.insert(unmeasured.end(), {{Doubt::framework, ""}, {Doubt::strategy, ""}});
  const RangeWidths& widths = built_in_widths();
  return widths.range(prediction.step_seconds,
                      widths.spread(weigh_doubts(context.model, prediction, unmeasured)));
}

std::string describe_range(const WorkContext& context) {
  const Device& device = context.cluster.device;
  const Accuracy& accuracy = device.accuracy;
  std::string said = "The range is meant to hold 9 in 10 real runs";
  said += accuracy.calibrated_to.empty()
              ? ", as it did for published runs on clusters that the fit had not seen."
              : fmt::format(", and is narrower for jobs like the {} {}.", accuracy.runs,
                            accuracy.method);
  Words reasons;
  Words lacking;
  for (const Trait& trait : unmeasured_traits(context)) {
    if (trait.doubt > Doubt::device) lacking.push_back(trait.name);
    if (trait.doubt == Doubt::few_sources && accuracy.runs > 0) {
      reasons.push_back(fmt::format(
          "only one source has measured {} (its {} runs were off by {:.0f}% on average)",
          device.name, accuracy.runs, 100 * accuracy.mean_error));
    }
  }
  if (!lacking.empty()) reasons.push_back("no measured run has " + join(lacking, ", or "));
  if (!reasons.empty())
    said += fmt::format(" It is wider here, since {}.", join(reasons, ", and "));
  if (accuracy.runs > 0) return said;
  return fmt::format(
      "{} was never validated against a measured run: trust the ranking more than the times, and "
      "run `meshwright calibrate` once you have a step time. {}",
      device.name, said);
}

}  // namespace meshwright
