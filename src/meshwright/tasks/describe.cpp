#include "meshwright/tasks/describe.h"

#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/predict/estimate/margins.h"

namespace meshwright {

std::string rounded_figure(double value) {
  return value < 100 ? fmt::format("{:.3g}", value) : with_commas(std::llround(value));
}

std::optional<std::string> describe_skew_risk(const Setting& setting,
                                              const Prediction& prediction) {
  const std::optional<double> most = prediction.max_routing_imbalance;
  if (!prediction.fits || !setting.job.has_free_routing() || !most || *most >= kSafeImbalance)
    return std::nullopt;
  return fmt::format(
      "It fits only while routing is nearly balanced: it runs out of memory once the busiest "
      "expert rank gets more than {:g} times the mean tokens, and real runs reach {:g} or more.",
      *most, kSafeImbalance);
}

std::vector<std::string> list_assumptions(const Setting& setting, const Estimator& estimator,
                                          const Strategy& strategy) {
  std::vector<std::string> assumptions = estimator.assumptions(strategy);
  assumptions.push_back(
      fmt::format("Rules and flags are those of {}.", profile_of(setting.job).title));
  if (setting.model.multimodal) {
    assumptions.emplace_back("Only the text model is counted, not the encoders beside it.");
  }
  return assumptions;
}

std::vector<std::string> list_warnings(const Setting& setting) {
  const Model& model = setting.model;
  std::vector<std::string> warnings;
  if (model.max_positions > 0 && setting.job.seq_length > model.max_positions) {
    warnings.push_back(
        fmt::format("--seq-length {} is past the {} positions of {}, {}", setting.job.seq_length,
                    with_commas(model.max_positions), model.name,
                    model.learned_positions > 0 ? "so its published position table cannot be loaded"
                                                : "whose rotary scaling may need to change"));
  }
  return warnings;
}

double over_gib(const Setting& setting, const Prediction& prediction) {
  return needed_gib(fullest_rank(prediction)) + setting.job.memory_headroom_gib -
         setting.cluster.device.memory_gib;
}

std::string describe_overflow(const Setting& setting, const Prediction& prediction) {
  const RankMemory& rank = fullest_rank(prediction);
  const double over = over_gib(setting, prediction);
  if (over <= 0 && !fits_on_host(setting.job, prediction)) {
    return fmt::format(
        "a host is over by {:.1f} GiB: it must hold {:.1f} GiB, and --host-memory-gib is {:g}",
        prediction.host_memory_gib - setting.job.host_memory_gib, prediction.host_memory_gib,
        setting.job.host_memory_gib);
  }
  const double headroom = setting.job.memory_headroom_gib;
  return fmt::format(
      "pipeline rank {} is over by {:.{}f} GiB: it needs {:.1f} GiB and a reserve of {:.1f}{}, and "
      "{} has {:.1f}",
      rank.pp_rank, over, over < 1 ? 2 : 1, rank.peak_gib, rank.reserve_gib,
      headroom > 0 ? fmt::format(", with {:g} to spare", headroom) : "",
      setting.cluster.device.name, setting.cluster.device.memory_gib);
}

}  // namespace meshwright
