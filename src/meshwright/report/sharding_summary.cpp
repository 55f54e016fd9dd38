#include "meshwright/report/sharding_summary.h"

#include <fmt/format.h>

#include "meshwright/frameworks/profiles.h"
#include "meshwright/parallel/sharding.h"

namespace meshwright::report {

std::string describe_sharding(const Job& job, const Strategy& strategy) {
  const DpSharding level = strategy.sharding();
  if (level == DpSharding::none) return "none";
  const bool is_partial = strategy.shard_size() != strategy.dp * strategy.cp;
  const std::string size = is_partial ? fmt::format(" {}", strategy.shard_size()) : "";
  if (level != DpSharding::parameters ||
      sharder_of(job, strategy, profile_of(job)) == Sharder::deepspeed) {
    return fmt::format("ZeRO-{}{}", static_cast<int>(level), size);
  }
  return (is_partial ? "HSDP" : "FSDP") + size + (strategy.reshard_after_forward ? "" : " kept");
}

bool is_sharding_notable(const Job& job, const Strategy& strategy) {
  return strategy.sharding() >= DpSharding::gradients || strategy.dp_shard_size > 0 ||
         sharder_of(job, strategy, profile_of(job)) != Sharder::none;
}

}  // namespace meshwright::report
