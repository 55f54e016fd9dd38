#include "meshwright/predict/estimate/margins.h"

#include <cstdint>
#include <numeric>

namespace meshwright {

std::optional<double> most_routing_imbalance(const WorkContext& context,
                                             const std::function<bool(double)>& fits) {
  if (!context.model.experts) return std::nullopt;
  if (!fits(1)) return 0;
  // At worst, the rank of one expert gets every token.
  const int worst = context.model.experts->count;
  if (fits(context.rank_imbalance(worst))) return worst;
  constexpr double kSteps = 1000;
  auto fitting = static_cast<int64_t>(kSteps);
  int64_t too_much = fitting * context.strategy.ep;
  while (too_much - fitting > 1) {
    const int64_t middle = std::midpoint(fitting, too_much);
    (fits(static_cast<double>(middle) / kSteps) ? fitting : too_much) = middle;
  }
  return static_cast<double>(fitting) / kSteps;
}

}  // namespace meshwright
