#include "meshwright/cluster/request.h"
#include "meshwright/report/job_page.h"
#include "meshwright/report/plan_summary.h"
#include "meshwright/report/report.h"
#include "meshwright/report/simulate_cards.h"
#include "meshwright/report/simulate_summary.h"
#include "meshwright/report/training_summary.h"
#include "meshwright/tasks/unmodelled.h"

namespace meshwright {
namespace report {
namespace {

Verdict job_verdict(std::string_view command, const Setting& setting, bool yes,
                    std::string answer) {
  return {command, yes ? Tone::good : Tone::bad, std::move(answer), describe_setting(setting),
          describe_job(setting)};
}

Alternative after_fix(const Setting& setting, const Fix& fix, size_t number) {
  Alternative alternative{std::to_string(number), "Fix: " + fix.change, setting, fix.plan};
  if (fix.nodes != setting.cluster.hosts())
    alternative.setting.cluster = with_hosts(setting.cluster, fix.nodes);
  alternative.setting.job.swap_optimizer = fix.swap_optimizer;
  return alternative;
}

}  // namespace
}  // namespace report

std::string html_report(const PlanResult& result) {
  const bool found = !result.problem;
  report::JobPage page{
      .verdict = report::job_verdict("plan", result.setting, found, found ? "Fits" : "No plan"),
      .ranking_title =
          fmt::format("The best of {} scored", counted(result.candidates, "candidate")),
      .warnings = result.warnings,
      .assumptions = result.assumptions,
      .ranking_remark = kTieRemark};
  if (result.problem) page.problems = {*result.problem};
  for (const Plan& plan : result.plans) {
    page.alternatives.push_back(
        {std::to_string(page.alternatives.size() + 1), "", result.setting, plan});
  }
  if (const auto& part = result.fewer_nodes) {
    const std::string remark = describe_fewer_nodes(result, *part);
    page.warnings.insert(page.warnings.begin(), remark);
    page.alternatives.push_back({"★", remark, part->setting, part->plan});
  }
  if (result.shortfall) {
    page.alternatives.push_back(
        {"", "The strategy that comes closest", result.setting, result.shortfall->closest});
  }
  return report::job_document(std::move(page));
}

std::string html_report(const SimulateResult& result) {
  const bool fits = !result.problem;
  report::JobPage page{.verdict = report::job_verdict("simulate", result.setting, fits,
                                                      fits ? "Fits" : "Does not fit"),
                       .alternatives = {{.note = describe_slowdown(result),
                                         .setting = result.setting,
                                         .plan = result.plan,
                                         .kv_cache_gib = result.kv_cache_gib,
                                         .more = report::traffic_cards(result)}},
                       .overview = report::sweep_card(result),
                       .warnings = result.warnings,
                       .assumptions = result.assumptions};
  if (result.problem) page.problems = {*result.problem};
  if (result.inference) page.verdict.summary = describe_inference_pass(result, *result.inference);
  if (result.report.healthy_step_seconds && !result.inference) {
    page.assumptions.emplace_back("The timeline shows the step with nothing slowed.");
  }
  return report::job_document(std::move(page));
}

std::string html_report(const CheckResult& result) {
  const bool runs = result.current && result.current->prediction.fits;
  constexpr std::array kAnswers = {"Runs", "Does not fit", "Would be refused", "Cannot tell"};
  report::JobPage page{
      .verdict = report::job_verdict("check", result.setting, result.verdict == Verdict::ok,
                                     kAnswers.at(static_cast<size_t>(result.verdict))),
      .problems = result.problems,
      .ranking_title = runs ? "Other ways to run it" : "Fixes, cheapest first",
      .warnings = result.warnings,
      .assumptions = result.assumptions};
  if (result.verdict == Verdict::cannot_tell) page.verdict.tone = Tone::caution;
  std::vector<Problem> doubts;
  for (const Unmodelled& one : result.unmodelled)
    doubts.push_back({describe_unmodelled({one}).front(), one.question});
  page.problems.insert(page.problems.begin(), doubts.begin(), doubts.end());
  page.warnings.insert(page.warnings.end(), result.notes.begin(), result.notes.end());
  if (result.current)
    page.alternatives.push_back({"0", "The job as written", result.setting, *result.current});
  for (size_t index = 0; index < result.fixes.size(); ++index) {
    page.alternatives.push_back(report::after_fix(result.setting, result.fixes[index], index + 1));
  }
  if (result.best)
    page.alternatives.push_back({"★", "The fastest plan", result.setting, *result.best});
  return report::job_document(std::move(page));
}

}  // namespace meshwright
