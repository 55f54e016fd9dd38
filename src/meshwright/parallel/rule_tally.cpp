#include "meshwright/parallel/rule_tally.h"

#include <utility>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/units.h"

namespace meshwright {
namespace {

/// "use --tp 4 or 7": the divisors of `whole` on each side of `value`.
std::string use_a_divisor(std::string_view option, int64_t value, int whole) {
  const std::vector<int> all = divisors(whole);
  const auto above = std::ranges::upper_bound(all, value);
  if (above == all.end() || above == all.begin()) return fmt::format("use {} {}", option, whole);
  return fmt::format("use {} {} or {}", option, *(above - 1), *above);
}

}  // namespace

void RuleTally::explain(std::string_view values, std::string fix) {
  if (!values.empty()) problems_->back().message += fmt::format(", but {}", values);
  problems_->back().fix = std::move(fix);
}

void RuleTally::require_divides(std::string_view option, int size, int whole,
                                std::string_view rule) {
  if (must_explain(whole % size == 0, rule)) {
    explain(fmt::format("{} {} does not divide {}", option, size, whole),
            use_a_divisor(option, size, whole));
  }
}

void RuleTally::require_micro_batches(bool holds, std::string_view rule,
                                      std::string_view other_way) {
  if (!must_explain(holds, rule)) return;
  explain(fmt::format("--pp is {} and there are {} (--global-batch-size {} over DP {} and "
                      "--micro-batch-size {})",
                      strategy.pp, micro_batches(), job.global_batch_size, strategy.dp,
                      strategy.micro_batch),
          fmt::format("use --global-batch-size {}, or {}",
                      round_up(micro_batches(), int64_t{strategy.pp}) * step_batch(), other_way));
}

}  // namespace meshwright
