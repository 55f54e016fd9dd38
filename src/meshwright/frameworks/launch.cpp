#include "meshwright/frameworks/launch.h"

#include <fmt/format.h>

namespace meshwright {

void Launch::approximate(std::string_view given, std::string_view treated_as) {
  warnings.push_back(fmt::format("{} is not modelled; it is treated as {}", given, treated_as));
}

void Launch::approximate(std::string given, std::string_view treated_as, Bearing bearing,
                         std::optional<MemoryReach> reach) {
  unmodelled.push_back({std::move(given),
                        fmt::format("not modelled; it is treated as {}", treated_as), bearing,
                        reach});
}

}  // namespace meshwright
