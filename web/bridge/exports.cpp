// The one function that worker.js calls.

#include <exception>
#include <new>

#include <fmt/format.h>

#include "bridge/answer.h"
#include "bridge/dropped_files.h"
#include "bridge/form.h"
#include "bridge/question.h"
#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/commands/plan_fields.h"

namespace meshwright::web {
namespace {

Json reply_to(const JsonField& question) {
  const std::string task = question["task"].text();
  if (task == "describe") return describe_forms();
  name_files(question["files"]);
  return task == "place" ? place_dropped_files(question) : answer(question);
}

Json failure(const Problem& problem) {
  return Json::Object{{"error", to_json(problem)}};
}

Json reply() {
  try {
    const Json question = Json::parse(read_file_bytes("/given/question"), "the form");
    return reply_to(JsonField(question, "the form"));
  } catch (const Error& error) {
    return failure(error.problem());
  } catch (const std::bad_alloc&) {
    return failure({"this needs more memory than the browser gives a page, which is at most 2 GiB",
                    "ask about a smaller job, or use the meshwright command"});
  } catch (const std::exception& error) {
    return failure({fmt::format("internal error: {}", error.what()),
                    "please report it, with a link to this page"});
  }
}

}  // namespace
}  // namespace meshwright::web

/// Reads the question in /given/question, and returns the reply. Both are JSON.
extern "C" const char* meshwright_reply() {
  static std::string text;
  text = meshwright::web::reply().dump();
  return text.c_str();
}
