#include "meshwright/tasks/describe.h"

#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/cluster/environment.h"
#include "meshwright/parallel/megatron_args.h"
#include "meshwright/parallel/rules.h"
#include "meshwright/parallel/transformer_engine.h"
#include "meshwright/predict/margins.h"

namespace meshwright {

Plan make_plan(const Setting& setting, Estimator& estimator, Strategy strategy,
               Prediction prediction) {
  const Device& device = setting.cluster.device;
  Plan plan = {.strategy = std::move(strategy), .prediction = std::move(prediction)};
  plan.device_order = device.node.ids_at(estimator.device_order(plan.strategy));
  plan.environment = device_environment(device.vendor, plan.device_order);
  plan.environment.merge(megatron_environment(device, setting.job, plan.strategy));
  plan.megatron_args = megatron_args(setting.model, device, setting.job, plan.strategy);
  plan.files = megatron_files(setting.job);
  plan.model_gaps = megatron_model_gaps(setting.model, setting.job);
  plan.launch_notes = environment_notes(device.vendor, plan.device_order);
  append(plan.launch_notes, megatron_notes(setting.model, device, setting.job, plan.strategy));
  plan.prediction.max_routing_imbalance = estimator.max_routing_imbalance(plan.strategy);
  return plan;
}

void settle_attention(Setting& setting, std::vector<std::string>& warnings) {
  Job& job = setting.job;
  if (job.framework != Framework::megatron || !job.flash_attention) return;
  const std::optional<std::string> cause =
      why_attention_is_unfused(setting.model, setting.cluster.device);
  if (!cause) return;
  job.flash_attention = false;
  warnings.push_back(*cause +
                     ", so Transformer Engine runs attention unfused, and it is priced so");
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
      fmt::format("Rules and flags are those of {}.", framework_version(setting.job.framework)));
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
  const double headroom = setting.job.memory_headroom_gib;
  return fmt::format(
      "pipeline rank {} is over by {:.{}f} GiB: it needs {:.1f} GiB and a reserve of {:.1f}{}, and "
      "{} has {:.1f}",
      rank.pp_rank, over, over < 1 ? 2 : 1, rank.peak_gib, rank.reserve_gib,
      headroom > 0 ? fmt::format(", with {:g} to spare", headroom) : "",
      setting.cluster.device.name, setting.cluster.device.memory_gib);
}

}  // namespace meshwright
