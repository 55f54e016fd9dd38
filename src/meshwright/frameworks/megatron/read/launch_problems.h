#pragma once

#include <string>
#include <vector>

#include "meshwright/frameworks/launch.h"

namespace meshwright {

/// The flags that the device, or the job's version of the framework, does not take.
std::vector<Problem> unavailable_flags(const Launch& launch, const Device& device);

/// The rules speak of our short options, and a script has Megatron's.
void use_megatron_names(std::string& text);

}  // namespace meshwright
