#include "meshwright/tasks/setting.h"

#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/model/validity.h"
#include "meshwright/parallel/dispatcher.h"
#include "meshwright/parallel/job_rules.h"
#include "meshwright/parallel/precision.h"

namespace meshwright {
namespace {

void require_valid_job(const Setting& setting) {
  const Job& job = setting.job;
  require_count_in(job.seq_length, 1, limits::kSequenceLength, "--seq-length");
  require_count_in(job.global_batch_size, 1, limits::kGlobalBatch, "--global-batch-size");
  require_count_in(job.powersgd_rank, 1, limits::kDimension, "--powersgd-rank");
  require_count_in(job.make_vocab_size_divisible_by, 1, limits::kHeads,
                   "--make-vocab-size-divisible-by");
  require_count_in(job.dispatcher_sms, 0, setting.cluster.device.compute_units,
                   "--moe-flex-dispatcher-num-sms");
  // At worst, the rank of one expert gets every token.
  require_real_in(job.routing_imbalance, 1,
                  setting.model.experts ? setting.model.experts->count : limits::kHeads,
                  "--routing-imbalance (the busiest rank's tokens over the mean)");
  require_real_in(job.memory_headroom_gib, 0, setting.cluster.device.memory_gib,
                  "--memory-headroom-gib");
}

void require_precision(const Device& device, const Job& job) {
  const NumberFormat format = recipe_of(job).mlp_gemms;
  if (has_gemms(device, format)) return;
  throw Error(fmt::format("--precision is {}, but {} has no {} GEMMs", name_of(job.precision),
                          device.name, row_of(format).name),
              has_gemms(device, NumberFormat::fp8) && is_quantized(format)
                  ? "use --precision fp8, with the tensorwise recipe"
                  : fmt::format("use --precision {}", device.has_bf16 ? "bf16" : "fp16"));
}

/// A rack is built for HybridEP, the one dispatcher of its own that uses NVLink between hosts.
Dispatcher usual_dispatcher(const Setting& setting) {
  const Device& device = setting.cluster.device;
  if (setting.job.dispatcher != Job().dispatcher || !setting.model.experts ||
      device.nvlink_domain == 0 || !has_hybridep(device)) {
    return setting.job.dispatcher;
  }
  Setting hybrid = setting;
  hybrid.job.dispatcher = Dispatcher::hybridep;
  return rules_of(hybrid).job_problems().empty() ? Dispatcher::hybridep : setting.job.dispatcher;
}

}  // namespace

void require_valid_threads(int threads) {
  constexpr int kMostThreads = 1024;
  require_count_in(threads, 0, kMostThreads, "--threads");
}

Framework usual_framework(const Device& device) {
  return framework_for(device);
}

Model resolve_model(const std::string& name_or_path, std::optional<int> mtp_num_layers) {
  return resolve_model({name_or_path, ""}, mtp_num_layers, nullptr);
}

Model resolve_model(const ModelRequest& request, std::optional<int> mtp_num_layers,
                    std::vector<std::string>* warnings) {
  Model model = find_model(request, warnings);
  model.mtp_layers = mtp_num_layers.value_or(model.mtp_layers);
  require_count_in(model.mtp_layers, 0, limits::kMtpLayers, "--mtp-num-layers");
  return model;
}

Setting resolve_setting(const JobRequest& request, std::vector<std::string>* warnings) {
  Setting setting = {
      .model = resolve_model({request.model, request.treat_as}, request.mtp_num_layers, warnings),
      .cluster = resolve_cluster(request.cluster, warnings),
      .job = request.job};
  const Device& device = setting.cluster.device;
  Job& job = setting.job;
  job.framework = request.framework.value_or(framework_for(device, job.framework));
  if (!request.precision && job.precision == Precision::bf16 && !device.has_bf16) {
    job.precision = Precision::fp16;
    if (warnings != nullptr)
      warnings->push_back(fmt::format("{} has no bf16, so the job is in fp16", device.name));
  }
  job.precision = request.precision.value_or(job.precision);
  job.dispatcher = request.dispatcher.value_or(usual_dispatcher(setting));
  require_valid(setting);
  return setting;
}

void require_in_range(const Setting& setting) {
  require_valid(setting.model, setting.model.name);
  require_valid(setting.cluster);
  require_valid_job(setting);
  require_valid_tuning(setting.model, setting.job);
  require_precision(setting.cluster.device, setting.job);
}

void require_valid(const Setting& setting) {
  require_in_range(setting);
  const std::vector<Problem> problems = rules_of(setting).job_problems();
  if (!problems.empty()) throw Error(problems.front());
}

}  // namespace meshwright
