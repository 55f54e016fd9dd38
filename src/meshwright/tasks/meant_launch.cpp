#include "meshwright/tasks/meant_launch.h"

#include <fmt/format.h>

#include "meshwright/tasks/launch.h"
#include "meshwright/tasks/simulate.h"

namespace meshwright {

std::string describe_meant_launch(const Launch& launch, const Cluster& cluster) {
  Launch meant = *launch.meant;
  copy_margins(launch.job, meant.job);
  const PlacedLaunch placed = place_launch(meant, cluster);
  const Strategy& strategy = placed.strategy;
  const std::string start = fmt::format(
      "The figures are those of the command that bash would start. With the lines that are cut "
      "off, "
      "the job has TP {}, CP {}, PP {} and EP {}",
      strategy.tp, strategy.cp, strategy.pp, strategy.ep);
  if (!placed.problems.empty())
    return fmt::format("{}, and is refused: {}.", start, placed.problems.front().message);
  const Prediction prediction = simulate(placed.setting, strategy).plan.prediction;
  return fmt::format("{}, takes {:.2f} s a step, and {} at {:.1f} GiB.", start,
                     prediction.step_seconds, prediction.fits ? "fits" : "does not fit",
                     prediction.peak_memory_gib);
}

}  // namespace meshwright
