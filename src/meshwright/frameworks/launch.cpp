#include "meshwright/frameworks/launch.h"

#include <fmt/format.h>

namespace meshwright {

void Launch::approximate(std::string_view given, std::string_view priced_as) {
  warnings.push_back(fmt::format("{} is not modelled; it is priced as {}", given, priced_as));
}

}  // namespace meshwright
