#include "meshwright/tasks/unmodelled.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/tasks/describe.h"

namespace meshwright {
namespace {

/// One question for all of `open`, since their effects add up.
std::string question_about(const std::vector<Unmodelled>& open, const CheckResult& result) {
  const std::string names = list_names(open);
  const char* verb = open.size() == 1 ? "Does" : "Do";
  const bool changes_only_memory =
      std::ranges::count(open, Bearing::everything, &Unmodelled::bearing) == 0;
  if (result.current && changes_only_memory) {
    const double over = over_gib(result.setting, result.current->prediction);
    // Otherwise it is a host that is full.
    if (result.current->prediction.fits || over > 0) {
      return fmt::format("{} {} {} {:.1f} GiB on the fullest device? If so, the job fits.", verb,
                         names, over > 0 ? "save at least" : "add less than", std::abs(over));
    }
  }
  return fmt::format(
      "{} {} leave the model, its parallel sizes and its memory as they are shown here? If so, the "
      "job {}.",
      verb, names, outcome_as_modelled(result));
}

}  // namespace

std::string list_names(const std::vector<Unmodelled>& unmodelled) {
  constexpr size_t kMostNames = 6;
  Words names;
  for (const Unmodelled& one : unmodelled) {
    if (std::ranges::count(names, one.name) == 0) names.push_back(one.name);
    if (names.size() <= kMostNames) continue;
    names.back() = "more";
    break;
  }
  if (names.size() < 2) return join(names, "");
  return fmt::format("{} and {}", join({names.begin(), names.end() - 1}, ", "), names.back());
}

std::vector<std::string> describe_unmodelled(const std::vector<Unmodelled>& unmodelled) {
  std::map<std::string, Words> names_by_reason;
  Words reasons;
  for (const Unmodelled& one : unmodelled) {
    if (!names_by_reason.contains(one.reason)) reasons.push_back(one.reason);
    names_by_reason[one.reason].push_back(one.name);
  }
  Words lines;
  for (const std::string& reason : reasons) {
    const Words& names = names_by_reason[reason];
    const char* link = !reason.starts_with("not ") ? ":" : names.size() == 1 ? " is" : " are";
    lines.push_back(fmt::format("{}{} {}", join(names, ", "), link, reason));
  }
  return lines;
}

void add_questions(CheckResult& result) {
  std::vector<Unmodelled> open = result.unmodelled;
  std::erase_if(open, [](const Unmodelled& one) { return !one.question.empty(); });
  for (Unmodelled& one : result.unmodelled) {
    if (one.question.empty()) one.question = question_about(open, result);
  }
}

std::string outcome_as_modelled(const CheckResult& result) {
  if (!result.current) return "would be refused";
  return result.current->prediction.fits ? "fits" : "would run out of memory";
}

}  // namespace meshwright
