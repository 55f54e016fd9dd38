#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/commands/plan_text.h"
#include "meshwright/commands/simulate_command.h"
#include "meshwright/report/simulate_summary.h"

namespace meshwright {
namespace {

void print_verdict(Terminal& terminal, const SimulateResult& result) {
  const Prediction& prediction = result.plan.prediction;
  const std::string subject = describe_setting(result.setting);
  if (result.problem) {
    terminal.paragraph(fmt::format("Does not fit: {}.", subject), Tone::bad);
    print_why_and_fix(terminal, *result.problem);
  } else if (result.inference) {
    terminal.paragraph(
        fmt::format("Fits: {}, with a latency of {} (likely {}), {} tokens/s.", subject,
                    format_seconds(prediction.step_seconds), format_range(prediction),
                    format_quantity(prediction.tokens_per_second)),
        Tone::good);
  } else {
    terminal.paragraph(fmt::format("Fits: {}, at {}.", subject, describe_speed(prediction)),
                       Tone::good);
  }
  print_cautions(terminal, result.setting, result.plan);
  if (result.report.healthy_step_seconds)
    terminal.paragraph(describe_slowdown(result), Tone::caution);
}

void print_inference_memory(Terminal& terminal, const SimulateResult& result) {
  const Prediction& prediction = result.plan.prediction;
  const double device_gib = result.setting.cluster.device.memory_gib;
  terminal.heading(fmt::format("Where memory goes, in GiB of the device's {:.1f}", device_gib));
  const RankMemory& fullest = fullest_rank(prediction);
  const double cache = std::min(result.kv_cache_gib.value_or(0), fullest.activations_gib);
  const double total = prediction.peak_memory_gib + prediction.reserve_gib;
  TableRow row;
  for (const double gib : {fullest.weights_gib, cache, fullest.activations_gib - cache,
                           prediction.reserve_gib, total, device_gib - total}) {
    row.push_back(fmt::format("{:.1f}", gib));
  }
  terminal.table({{"weights", "KV cache", "activations", "reserve", "total", "free"}, row},
                 "rrrrrr");
}

void print_sweep(Terminal& terminal, const SimulateResult& result) {
  if (result.cp_sweep.empty()) return;
  terminal.heading("By context-parallel size, with GiB for each device");
  terminal.table(sweep_table(result), result.inference ? "rrrrrrrrl" : "rrrrrrr");
  terminal.line("  " + describe_sweep(result.cp_sweep));
}

void print_traffic(Terminal& terminal, const SimulateResult& result) {
  const StepReport& report = result.report;
  if (report.traffic.empty()) return;
  terminal.heading("Bytes sent by all ranks");
  terminal.table(traffic_table(report), "lrr");
  terminal.line("  " + describe_traffic(report));
  if (report.busiest_links.empty()) return;
  terminal.heading("Busiest links");
  terminal.table(busiest_links_table(result), "lrr");
  terminal.line("  " + describe_contention(report));
}

}  // namespace

void print(Terminal& terminal, const SimulateResult& result) {
  print_verdict(terminal, result);
  if (result.inference) {
    terminal.paragraph(describe_inference_pass(result, *result.inference));
  } else {
    terminal.paragraph(describe_job(result.setting));
    terminal.blank();
    print_plans(terminal, result.setting, {result.plan}, {""});
  }
  print_sweep(terminal, result);
  print_time(terminal, result.plan.prediction, /*trains=*/!result.inference);
  if (result.inference) {
    print_inference_memory(terminal, result);
  } else {
    print_memory(terminal, result.setting, result.plan);
  }
  print_traffic(terminal, result);
  terminal.list("Assumptions", result.assumptions);
  if (!result.problem && !result.inference) print_launch(terminal, result.setting, result.plan);
}

}  // namespace meshwright
