#include <string_view>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/commands/budget_options.h"
#include "meshwright/commands/job_options.h"
#include "meshwright/commands/launch_folder.h"
#include "meshwright/commands/simulate_command.h"
#include "meshwright/report/report.h"

namespace meshwright {
namespace {

struct Slowed {
  std::vector<int> devices;
  double factor = engine::SlowDevice().factor;
};

/// `3`, `3-4`, or either with `:FACTOR`.
Slowed parse_slowed(std::string_view text, size_t devices, const char* option,
                    const char* example) {
  const std::vector<std::string_view> parts = split(text, ':');
  const std::vector<std::string_view> ends = split(parts[0], '-');
  if (parts.size() > 2 || ends.size() != devices) {
    throw Error(fmt::format("{} is {}, which is not {} and a factor", option, excerpt(text),
                            devices == 1 ? "a device" : "two devices"),
                fmt::format("write it like {} {}", option, example));
  }
  Slowed slowed;
  for (const std::string_view end : ends) {
    const std::string what = fmt::format("a device of {}", option);
    const int64_t device = parse_count(end, what);
    require_count_in(device, 0, limits::kDevices, what);
    slowed.devices.push_back(static_cast<int>(device));
  }
  if (parts.size() == 2)
    slowed.factor = parse_real(parts[1], fmt::format("the factor of {}", option));
  return slowed;
}

void add_inference_options(Options& options, SimulateCommand& command) {
  options.begin_section("Inference and context parallelism");
  options.add("phase", command.phase, "Simulate one inference pass, not a training step.")
      .replaces({"seq-length", "global-batch-size"});
  options.add("new-tokens", command.new_tokens, "Of each sequence; 1 by default in decode.");
  options.add("cached-tokens", command.cached_tokens, "Already in each sequence's KV cache.");
  options.add("batch", command.batch, "Sequences; 1 by default.");
  options.add("cp-algorithm", command.cp_algorithm,
              "What goes round the ring; auto, the default, takes the faster.");
  options.add("cp-sweep", command.cp_sweep, "Compare these CP sizes, such as 1,2,4,8.");
}

void add_engine_options(Options& options, SimulateOptions& settings) {
  options.begin_section("Engine");
  options.add("engine", settings.engine,
              "fast, the default, uses closed forms; links runs every chip and link.");
  options.add("routing", settings.routing, "Which links a flow takes; shortest by default.");
  options.add("collective-algorithm", settings.collective_algorithm,
              "Used wherever it applies; auto takes the fastest of ring, tree and in-switch.");
  options
      .add_action<Words>(
          "slow-device",
          [&settings](const Words& words) {
            for (const std::string& word : split_at_commas(words)) {
              const Slowed slowed = parse_slowed(word, 1, "--slow-device", "3:1.5");
              settings.slow_devices.push_back({slowed.devices[0], slowed.factor});
            }
          },
          "This device computes FACTOR times slower; 2 by default.")
      .shown_as("N[:FACTOR]");
  options
      .add_action<Words>(
          "slow-link",
          [&settings](const Words& words) {
            for (const std::string& word : split_at_commas(words)) {
              const Slowed slowed = parse_slowed(word, 2, "--slow-link", "0-8:4");
              settings.slow_links.push_back({slowed.devices[0], slowed.devices[1], slowed.factor});
            }
          },
          "The links between these devices are FACTOR times slower; 2 by default.")
      .shown_as("A-B[:FACTOR]");
}

}  // namespace

Options options_of(SimulateCommand& command) {
  Options options(
      "simulate",
      "Predict the time and memory of one training step or inference pass, given by options or by "
      "a saved plan.",
      "meshwright simulate llama-3.1-8b --device h100-sxm --nodes 2 --seq-length 8k "
      "--global-batch-size 128 --tp 2");
  add_job_options(options, command.request);
  add_strategy_options(options, command.request,
                       "Strategy: unnamed sizes are 1, and DP takes the rest");
  add_inference_options(options, command);
  const Words job_options = options.names();
  options.begin_section("Input and output");
  options.add("plan", command.plan, "A file from plan --output, in place of all the above.")
      .path()
      .replaces(job_options);
  options.add("output", command.output, "Save the job as a plan file.").output();
  options.add("report", command.report, kReportHelp).output();
  options.add("write-launch", command.write_launch, kWriteLaunchHelp).path("FOLDER");
  options.add("trace", command.trace, "Write the step as a trace for ui.perfetto.dev.").output();
  add_budget_options(options, command.budget);
  add_engine_options(options, command.options);
  return options;
}

}  // namespace meshwright
