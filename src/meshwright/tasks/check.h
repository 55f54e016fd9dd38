#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "meshwright/tasks/fixes.h"
#include "meshwright/tasks/launch.h"
#include "meshwright/tasks/plan.h"

namespace meshwright {

enum class Verdict { ok, does_not_fit, refused, cannot_tell };
constexpr auto names_of(Verdict /*tag*/) {
  return std::array{"ok", "does_not_fit", "refused", "cannot_tell"};
}

struct CheckResult {
  Launch launch;
  Setting setting;
  Strategy strategy;  ///< With no layout if the launch has no valid one.
  /// The job as it stands, if its framework accepts it.
  std::optional<Plan> current;
  /// What would be refused, or which rank runs out of memory. The launch's slips come first.
  std::vector<Problem> problems;
  /// On the same cluster, cheapest first. A job that runs has one only where its layout may be a
  /// leftover.
  std::vector<Fix> fixes;
  std::optional<Fix> more_nodes;
  /// For a job that does not fit: how long its sequences could be, with nothing else changed.
  std::optional<int> longest_seq_length;
  /// The fastest plan, beside a job that runs.
  std::optional<Plan> best;
  /// What the flags mean that may not have been meant.
  std::vector<std::string> notes;
  std::vector<std::string> assumptions;
  std::vector<std::string> warnings;
  Verdict verdict = Verdict::ok;
  /// What could change the verdict. Empty unless that is cannot_tell.
  std::vector<Unmodelled> unmodelled;
  /// What is not modelled and cannot turn it. Each is among the warnings too.
  std::vector<Unmodelled> disregarded;
  LaunchEdits edits_for_best;
};

/// Whether a launch would run on a cluster, how fast, and what would mend or better it.
CheckResult check(const Launch& launch, const Cluster& cluster);

}  // namespace meshwright
