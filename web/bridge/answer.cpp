#include "bridge/answer.h"

#include <filesystem>
#include <fstream>
#include <iterator>

#include <fmt/format.h>

#include "bridge/commands.h"
#include "bridge/form.h"
#include "bridge/next_steps.h"
#include "bridge/question.h"
#include "meshwright/base/encoding.h"
#include "meshwright/commands/plan_file.h"
#include "meshwright/report/report.h"
#include "meshwright/report/size_report.h"

namespace meshwright::web {
namespace {

Json download(const char* label, const std::string& name, std::string text) {
  return Json::Object{{"label", label}, {"name", name}, {"text", std::move(text)}};
}

/// Not read_text_file, whose limit a trace may pass.
std::string written_text(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Json plan_download(const Setting& setting, const Plan& plan) {
  constexpr const char* kPath = "/saved-plan.json";
  save_plan(kPath, {setting, plan});
  return download("Plan file", "plan.json", written_text(kPath));
}

/// What --output and --trace would write.
Json::Array files_of(const PlanCommand& /*command*/, const PlanResult& result) {
  if (result.plans.empty()) return {};
  return {plan_download(result.setting, result.plans.front())};
}

Json::Array files_of(const SimulateCommand& command, const SimulateResult& result) {
  Json::Array files;
  if (!result.inference) files.push_back(plan_download(result.setting, result.plan));
  if (!command.trace.empty())
    files.push_back(download("Trace", kTraceFile, written_text(kTraceFile)));
  return files;
}

Json::Array files_of(const auto& /*command*/, const auto& /*result*/) {
  return {};
}

/// The page has the report's style and script already. Users' text cannot hold these tags.
std::string main_element(const std::string& document) {
  constexpr std::string_view kEnd = "</main>";
  const size_t start = document.find("<main>");
  return document.substr(start, document.rfind(kEnd) + kEnd.size() - start);
}

template <class Command>
Json answer_with(Command& command, const Options& options, const JsonField& values) {
  const std::vector<GivenOption> given = read_fields(values, options);
  const DecodingWarnings decoding;
  try {
    options.apply(given);
    auto result = run(command);
    result.warnings = decoding.followed_by(result.warnings);
    const std::string document = html_report(result);
    Json::Array downloads = files_of(command, result);
    downloads.push_back(download("Report", options.command() + "-report.html", document));
    downloads.push_back(download("JSON", options.command() + "-result.json",
                                 to_json(result).dump(/*indented=*/true) + "\n"));
    return Json::Object{{"report", main_element(document)},
                        {"downloads", std::move(downloads)},
                        {"next_steps", next_steps(result)},
                        {"command_line", command_line(given, options)}};
  } catch (const Error& error) {
    return Json::Object{{"error", to_json(error.problem())},
                        {"warnings", decoding.all()},
                        {"faulty", options_named_in(error.message(), given, options)}};
  }
}

}  // namespace

Json answer(const JsonField& question) {
  const std::string name = question["command"].text();
  Json reply;
  for_each_command([&](auto& command, const Options& options) {
    if (options.command() == name) reply = answer_with(command, options, question["values"]);
  });
  if (reply.is_null()) throw Error(fmt::format("there is no command {}", excerpt(name)), "");
  return reply;
}

}  // namespace meshwright::web
