#include "meshwright/commands/check_command.h"

#include "meshwright/base/files.h"
#include "meshwright/commands/budget_options.h"
#include "meshwright/commands/job_options.h"
#include "meshwright/commands/layout_command.h"
#include "meshwright/commands/plan_fields.h"
#include "meshwright/frameworks/host_groups.h"
#include "meshwright/frameworks/launch_file.h"
#include "meshwright/model/load.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/report/report.h"
#include "meshwright/tasks/launch.h"

namespace meshwright {
namespace {

/// A bad margin is the command's fault, and must not be reported as the script's.
void require_valid_margins(Job margins, Model model, const Cluster& cluster) {
  margins.seq_length = margins.global_batch_size = 1;
  margins.precision = Precision::fp16;
  margins.framework_version.clear();
  model.mtp_layers = 0;
  require_valid(Setting{std::move(model), cluster, margins});
}

bool states_size(const ClusterRequest& request) {
  return request.nodes != 0 || request.devices;
}

bool states_host(const ClusterRequest& request) {
  return request.devices_per_node || request.devices || !request.topology.empty();
}

/// One node of it, where only the launch can tell its size.
Cluster given_cluster(ClusterRequest request) {
  if (!states_size(request)) request.nodes = 1;
  return resolve_cluster(request);
}

/// What the user gave wins.
ClusterRequest sized_by(Launch& launch, ClusterRequest request) {
  if (states_size(request)) return request;
  if (!states_host(request)) request.devices_per_node = launch.devices_per_node;
  if (launch.nodes) {
    request.nodes = *launch.nodes;
  } else if (launch.world_size) {
    request.devices = launch.world_size;
  } else {
    throw Error("--nodes is required, since the launch does not state its size",
                "give --nodes N, or --devices N");
  }
  launch.assumptions.emplace_back("The cluster's size is the launch's own (--nodes N).");
  return request;
}

std::vector<LayoutStage> placed_stages(const Strategy& strategy) {
  std::vector<LayoutStage> stages = list_stages(PipelineLayout(strategy.layout, strategy.pp));
  for (int stage = 0; stage < std::ssize(stages); ++stage)
    stages[stage].pp_rank = rank_of_stage(strategy, stage);
  return stages;
}

}  // namespace

Options options_of(CheckCommand& command) {
  Options options(
      "check",
      "Check a job before it is launched, from its script, its YAML or its log: "
      "what would be refused, whether it "
      "fits, how fast it runs, and the cheapest fixes. Nothing in the file is executed.",
      "echo --seq-length 8192 --micro-batch-size 1 --global-batch-size 64 --bf16 "
      "--tensor-model-parallel-size 2 --use-distributed-optimizer | "
      "meshwright check - --model llama-3.1-8b --device h100-sxm --nodes 1");
  options.begin_section("Job");
  options.add("file", command.file, "A launch script, a pasted command or a Megatron log.")
      .path()
      .positional()
      .required();
  options
      .add("model", command.model,
           "A config.json, its folder, a built-in name or a hub id, for what the flags leave open.")
      .path("MODEL");
  add_treat_as_option(options, command.treat_as);
  options
      .add("set", command.settings,
           "The value of a variable of the script (TP=4), of an argument (1=7B) or of a flag "
           "(vocab-size=32000). May be repeated.")
      .pairs();
  options
      .add("framework", command.framework,
           "Whose rules apply: megatron by default, and mindspeed on Ascend.")
      .choices = readable_frameworks();
  add_version_option(options, command.margins);
  options.add("precision", command.precision, "In place of what the flags say.");
  add_margin_options(options, command.margins);
  add_cluster_options(options, command.cluster, ClusterSize::optional);
  add_budget_options(options, command.budget);
  options.begin_section("Output");
  options.add("report", command.report, kReportHelp).output();
  return options;
}

CheckResult run(const CheckCommand& command) {
  require_valid(command.budget);
  std::vector<std::string> warnings;
  const Cluster given = given_cluster(command.cluster);
  LaunchHints hints{.settings = command.settings,
                    .framework = command.framework,
                    .usual_framework = usual_framework(given.device),
                    .framework_version = command.margins.framework_version};
  if (states_size(command.cluster)) {
    hints.nodes = given.hosts();
    hints.devices = given.size();
  }
  if (states_host(command.cluster)) hints.devices_per_node = ranks_per_host(given);
  hints.usual_devices_per_node = given.devices_in(Tier::host);
  if (!command.model.empty())
    hints.model = find_model({command.model, command.treat_as}, &warnings);
  Launch launch = read_launch_file(command.file, hints);
  const Cluster cluster = resolve_cluster(sized_by(launch, command.cluster), &warnings);
  launch.warnings.insert(launch.warnings.begin(), warnings.begin(), warnings.end());
  launch.job.precision = command.precision.value_or(launch.job.precision);
  require_valid_margins(command.margins, launch.model, cluster);
  copy_margins(command.margins, launch.job);
  CheckResult result = check(launch, cluster);
  add_training(result, command.budget);
  if (!command.report.empty()) write_text_file(command.report, html_report(result));
  return result;
}

void list_fields(Fields& fields, const LaunchEdits& edits) {
  fields.name("LaunchEdits", "What to change in a launch, in its own trainer's options.");
  fields.add("set", edits.set, "Options to add or replace, each with its values.");
  fields.add("drop", edits.drop, "Options to remove.");
  fields.add("exports", edits.exports, "Environment variables to export, as NAME=VALUE.");
}

void list_fields(Fields& fields, const Fix& fix) {
  fields.name("Fix",
              "A change after which the job is accepted and fits, and the whole job after it.");
  fields.add("change", fix.change, "The change in words, such as \"TP 4, recompute layernorm\".");
  fields.add("memory_saved_gib", fix.memory_saved_gib,
             "GiB saved on the fullest rank. It is 0 if the job as written is refused.");
  fields.add("seconds_lost", fix.seconds_lost,
             "Seconds added to a step; negative if the fix is faster. It is 0 if the job as "
             "written is refused.");
  fields.add("nodes", fix.nodes, "The number of nodes that the fixed job runs on.");
  fields.add("edits", fix.edits, "What to change in the launch.");
  list_fields(fields, fix.plan.strategy);
  list_fields(fields, fix.plan.prediction);
  list_launch_fields(fields, fix.plan);
  fields.add_if_present(
      "training", fix.plan.training,
      "The days and cost of the whole run. It needs --tokens and a job that fits.");
}

void list_fields(Fields& fields, const Slip& slip) {
  fields.name("Slip", "A mistake of writing that stops the real launch, or loses part of it.");
  fields.add("file", slip.file.empty() ? std::nullopt : std::optional(slip.file),
             "The file that has the mistake; null for the file that is checked.");
  fields.add("line", slip.line == 0 ? std::nullopt : std::optional(slip.line),
             "The line of the mistake, from 1; null if it is not known.");
  fields.add("message", slip.message, "What is wrong.");
  fields.add("fix", slip.fix, "How to correct it.");
}

void list_fields(Fields& fields, const Unmodelled& unmodelled) {
  fields.name("Unmodelled", "Something in a launch that could change the verdict.");
  fields.add("name", unmodelled.name, "The flag, variable or file, as you wrote it.");
  fields.add("reason", unmodelled.reason, "Why it could change the verdict.");
  fields.add("question", unmodelled.question, "What to find out to settle the verdict.");
}

void list_fields(Fields& fields, const LoggedOutOfMemory& error) {
  fields.name("LoggedOutOfMemory", "The first out-of-memory error of a log.");
  fields.add("line", error.line, "The line of the error in the log, from 1.");
  fields.add("text", error.text, "The start of the error message.");
  fields.add("requested_gib", error.requested_gib,
             "The size of the allocation that failed, in GiB.");
  fields.add("allocated_gib", error.allocated_gib, "What PyTorch had allocated by then, in GiB.");
  fields.add("capacity_gib", error.capacity_gib,
             "The device's memory as the error states it, in GiB.");
  fields.add("free_gib", error.free_gib, "The free memory as the error states it, in GiB.");
}

void list_fields(Fields& fields, const CheckResult& result) {
  fields.name("CheckResult",
              "The verdict on a launch. The prediction is None for one that is refused.");
  const Strategy& strategy = result.strategy;
  fields.add("ok", result.verdict == Verdict::ok, "Whether the verdict is ok.");
  fields.add("verdict", result.verdict, "Whether the job will run.");
  fields.add("unmodelled", result.unmodelled,
             "What is not modelled and could change the verdict. It is empty unless the verdict is "
             "cannot_tell.");
  fields.add("slips", result.launch.slips,
             "Typing mistakes that stop bash or the trainer's argument parser.");
  fields.add("problems", result.problems,
             "Each slip, then each rule that the job breaks or the rank that runs out of memory.");
  fields.add("fixes", result.fixes,
             "Changes that make the job run on the same cluster, cheapest first.");
  fields.add("more_nodes", result.more_nodes,
             "Your strategy on up to four times the nodes. If there is no other fix, any strategy "
             "on the fewest nodes that fit.");
  fields.add("longest_seq_length", result.longest_seq_length,
             "For a job that does not fit, the longest sequence that would, in tokens.");
  list_fields(fields, result.setting);
  fields.add("vocab", result.setting.model.vocab,
             "The size of the vocabulary that the figures are for, in tokens.");
  fields.add("job", result.setting.job, "The job as it was read from the launch.");
  list_fields(fields, strategy);
  fields.add("stages", placed_stages(strategy), "The pipeline stages in forward order.");
  fields.include(result.current ? std::optional(result.current->prediction) : std::nullopt);
  fields.add_if_present(
      "training", result.current ? result.current->training : std::nullopt,
      "The days and cost of the whole run. It needs --tokens and a job that fits.");
  fields.add("measured_step_seconds", result.launch.measured.step_seconds,
             "The step time that a log reports, in seconds.");
  fields.add("measured_peak_memory_gib", result.launch.measured.peak_memory_gib,
             "The most memory that any rank of a log reports as allocated, in GiB.");
  fields.add("measured_out_of_memory", result.launch.measured.out_of_memory,
             "The first out-of-memory error in a log.");
  fields.add("best_plan",
             result.best ? std::optional(JobPlan{result.setting.job, *result.best}) : std::nullopt,
             "For a job that runs, the fastest plan on the same cluster.");
  fields.add("edits_for_best_plan",
             result.best ? std::optional(result.edits_for_best) : std::nullopt,
             "What to change in the launch to get best_plan.");
  fields.add("ignored_flags", result.launch.ignored_flags,
             "The flags of the launch that play no part in the prediction, such as --lr.");
  fields.add("notes", result.notes, "Effects of the flags that you may not have intended.");
  fields.add("assumptions", result.assumptions,
             "What the answer takes for granted because the input did not say.");
  fields.add("warnings", result.warnings, "What you should know before you rely on the answer.");
}

}  // namespace meshwright
