#pragma once

#include <string>

#include "meshwright/parallel/job.h"
#include "meshwright/parallel/strategy.h"

namespace meshwright::report {

/// In the terms of the software that does it: `ZeRO-2`, `FSDP`, `HSDP 8`.
std::string describe_sharding(const Job& job, const Strategy& strategy);
/// False for a distributed optimizer alone, which goes without saying.
bool is_sharding_notable(const Job& job, const Strategy& strategy);

}  // namespace meshwright::report
