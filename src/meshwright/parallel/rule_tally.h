#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/parallel/rules.h"

namespace meshwright {

/// One strategy, held to rules. It counts those that are broken, and writes their problems out only
/// if it is given a place for them.
class RuleTally {
 public:
  RuleTally(const Rules& all, const Strategy& checked, std::vector<Problem>* problems = nullptr)
      : rules(all),
        model(all.model),
        cluster(all.cluster),
        job(all.job),
        strategy(checked),
        problems_(problems) {}

  /// Records a rule that does not hold. If it returns true, explain() must follow.
  bool must_explain(bool holds, std::string_view rule) {
    if (holds) return false;
    if (broken_.count++ == 0) broken_.first = rule;
    if (problems_ != nullptr) problems_->push_back({std::string(rule), ""});
    return problems_ != nullptr;
  }
  void explain(std::string_view values, std::string fix);
  /// In place of the rule's own words.
  void explain(Problem problem) { problems_->back() = std::move(problem); }

  void require(bool holds, std::string_view rule, std::string_view fix) {
    if (must_explain(holds, rule)) explain("", std::string(fix));
  }
  void require_divides(std::string_view option, int size, int whole, std::string_view rule);

  /// A rule on the micro-batches of a step, which more of them would mend, or else `other_way`.
  void require_micro_batches(bool holds, std::string_view rule, std::string_view other_way);

  bool recomputes(RecomputeModule module) const {
    return std::ranges::count(strategy.recompute_modules, module) > 0;
  }
  int64_t step_batch() const { return int64_t{strategy.micro_batch} * strategy.dp; }
  int64_t micro_batches() const { return job.global_batch_size / step_batch(); }
  const BrokenRules& broken() const { return broken_; }

  const Rules& rules;
  const Model& model;
  const Cluster& cluster;
  const Job& job;
  const Strategy& strategy;

 private:
  std::vector<Problem>* problems_;
  BrokenRules broken_;
};

}  // namespace meshwright
