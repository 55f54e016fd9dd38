#include "meshwright/commands/simulate_command.h"

#include "meshwright/base/files.h"
#include "meshwright/commands/launch_folder.h"
#include "meshwright/commands/plan_fields.h"
#include "meshwright/commands/plan_file.h"
#include "meshwright/commands/plan_text.h"
#include "meshwright/report/report.h"
#include "meshwright/report/trace.h"

namespace meshwright {
namespace {

std::optional<Inference> inference_of(const SimulateCommand& command) {
  if (!command.phase) {
    if (!command.new_tokens && !command.cached_tokens && !command.batch && !command.cp_algorithm) {
      return std::nullopt;
    }
    throw Error("--new-tokens, --cached-tokens, --batch and --cp-algorithm describe inference",
                "put --phase prefill or decode in place of --seq-length and --global-batch-size");
  }
  if (command.phase == InferencePhase::prefill && !command.new_tokens) {
    throw Error("--phase prefill needs the length of the prompt", "add --new-tokens N");
  }
  if (command.phase == InferencePhase::decode && !command.cached_tokens) {
    throw Error("--phase decode needs the length of the context", "add --cached-tokens N");
  }
  if (!command.output.empty()) {
    throw Error("--output saves a training plan, but --phase asks for inference",
                "keep the result with --json instead");
  }
  if (!command.write_launch.empty()) {
    throw Error("--write-launch starts training, but --phase asks for inference", "leave it out");
  }
  return Inference{*command.phase, command.new_tokens.value_or(1),
                   command.cached_tokens.value_or(0), command.batch.value_or(1),
                   command.cp_algorithm.value_or(CpAlgorithm::automatic)};
}

SimulateResult simulate_as_asked(const SimulateCommand& command) {
  SimulateOptions options = command.options;
  options.trace = !command.trace.empty();
  if (command.plan) {
    const SavedPlan saved = load_plan(*command.plan);
    return simulate(saved.setting, saved.plan.strategy, options);
  }
  const std::optional<Inference> inference = inference_of(command);
  if (!command.cp_sweep.empty()) {
    return sweep_cp(command.request, inference, command.cp_sweep, options);
  }
  return inference ? simulate_inference(command.request, *inference, options)
                   : simulate(command.request, options);
}

}  // namespace

SimulateResult run(const SimulateCommand& command) {
  require_valid(command.budget);
  SimulateResult result = simulate_as_asked(command);
  add_training(result, command.budget);
  if (!command.output.empty()) save_plan(command.output, {result.setting, result.plan});
  if (!command.report.empty()) write_text_file(command.report, html_report(result));
  if (!command.write_launch.empty())
    write_launch_folder(command.write_launch, result.plan, result.warnings);
  if (!command.trace.empty()) {
    write_text_file(command.trace,
                    trace_json(result.report.tracks, describe_setting(result.setting)));
  }
  return result;
}

namespace engine {

void list_fields(Fields& fields, const Traffic& traffic) {
  fields.name("Traffic", "Payload that one kind of group sends, summed over all ranks.");
  fields.add("group", traffic.group, "The kind of process group, such as tp.");
  fields.add("domain", traffic.domain, "The tier of the network that the bytes cross.");
  fields.add("bytes", traffic.bytes, "The payload of one step, in bytes.");
}

void list_fields(Fields& fields, const LinkUse& use) {
  fields.name("LinkUse", "One direction of a link, and the time that its bytes take at full rate.");
  fields.add("link", use.link, "The name of the link, with its direction.");
  fields.add("bytes", use.bytes, "The bytes that cross it in one step, relayed ones included.");
  fields.add("busy_seconds", use.busy_seconds,
             "The seconds that those bytes take at the link's full rate.");
}

}  // namespace engine

void list_fields(Fields& fields, const Inference& inference) {
  fields.name("Inference", "One prefill or decode pass.");
  fields.add("phase", inference.phase, "The kind of pass.");
  fields.add("new_tokens", inference.new_tokens,
             "The tokens that the pass computes for each sequence.");
  fields.add("cached_tokens", inference.cached_tokens,
             "The tokens of each sequence that are already in the KV cache.");
  fields.add("batch", inference.batch, "The number of sequences.");
}

void list_fields(Fields& fields, const CpSweepRow& row) {
  fields.name("CpSweepRow", "One context-parallel size; `speedup` is over the smallest.");
  fields.add("cp", row.cp, "The context parallel size.");
  fields.add("nodes", row.nodes, "The number of nodes used at this size.");
  fields.add("speedup", row.speedup,
             "The time at the smallest size divided by the time at this one.");
  list_fields(fields, row.prediction);
  fields.add("cp_algorithm", row.cp_algorithm,
             "In inference, what the CP ranks pass round their ring.");
  fields.add("kv_cache_gib", row.kv_cache_gib,
             "In inference, the KV cache of the device that holds the most, in GiB.");
}

void list_fields(Fields& fields, const SimulateResult& result) {
  fields.name("SimulateResult", "One job and its prediction; `problem` is set if it does not fit.");
  list_fields(fields, result.setting);
  list_fields(fields, JobPlan{result.setting.job, result.plan});
  fields.add("engine", result.engine, "The engine that made the prediction.");
  fields.add("communication_seconds", result.report.communication_seconds,
             "Seconds of communication, hidden or not, on the rank that has the most.");
  fields.add(
      "contention_seconds", result.report.contention_seconds,
      "Seconds that transfers lost to others on the same links, on the rank that lost the most.");
  fields.add("traffic", result.report.traffic,
             "The payload of each kind of group on each tier. Traffic to a device's own memory is "
             "not listed.");
  fields.add("busiest_links", result.report.busiest_links,
             "Under the link engine, the links that are busy for the longest.");
  fields.add("healthy_step_seconds", result.report.healthy_step_seconds,
             "With --slow-device or --slow-link, the step time with nothing slowed, in seconds.");
  fields.add("inference", result.inference, "With --phase, the pass that was simulated.");
  fields.add("cp_algorithm",
             result.inference ? std::optional(result.inference->cp_algorithm) : std::nullopt,
             "In inference, what the CP ranks pass round their ring.");
  fields.add("kv_cache_gib", result.kv_cache_gib,
             "In inference, the KV cache of the device that holds the most, in GiB.");
  fields.add("cp_sweep", result.cp_sweep, "One row for each size of --cp-sweep.");
  fields.add("problem", result.problem,
             "If the job does not fit, which rank is over and by how much.");
  fields.add("assumptions", result.assumptions,
             "What the answer takes for granted because the input did not say.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
}

}  // namespace meshwright
