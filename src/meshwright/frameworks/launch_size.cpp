#include "meshwright/frameworks/launch_size.h"

#include <algorithm>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"

namespace meshwright {

std::optional<int> count_up_to(const std::string& text, int most) {
  const int64_t count = to_count(text).value_or(0);
  return count >= 1 && count <= most ? std::optional(static_cast<int>(count)) : std::nullopt;
}

void state_size(const std::string& nodes, const std::string& devices_per_node, Launch& launch) {
  const std::optional<int> hosts = count_up_to(nodes, limits::kDevices);
  const std::optional<int> ranks = count_up_to(devices_per_node, limits::kDevicesPerNode);
  if (hosts) launch.nodes = hosts;
  if (ranks) launch.devices_per_node = ranks;
  if (hosts && ranks && int64_t{*hosts} * *ranks <= limits::kDevices)
    launch.world_size = *hosts * *ranks;
}

ExpectedSize expected_size(const LaunchHints& hints, const Launch& launch) {
  const int per_node = hints.devices_per_node.value_or(
      hints.nodes ? hints.usual_devices_per_node
                  : launch.devices_per_node.value_or(hints.usual_devices_per_node));
  const int64_t devices = int64_t{hints.nodes.value_or(launch.nodes.value_or(1))} * per_node;
  return {
      hints.devices.value_or(static_cast<int>(std::clamp<int64_t>(devices, 1, limits::kDevices))),
      per_node};
}

}  // namespace meshwright
