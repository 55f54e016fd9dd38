#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "meshwright/frameworks/launch.h"
#include "meshwright/frameworks/megatron/read/flags.h"

namespace meshwright {

/// The list that a Python expression such as `([0]*3+[1]*58)` stands for. `what` names it in
/// errors.
std::vector<int> parse_layer_pattern(std::string_view expression, std::string_view what);

/// A 0 or a 1 for each layer of the launch's model, or none if the flag is absent. A single number
/// N marks those for which `rule` holds. A list of another length is a problem of the launch.
std::vector<int> read_layer_marks(Flags& flags, const std::string& name, Launch& launch,
                                  bool (*rule)(int layer, int n));

}  // namespace meshwright
