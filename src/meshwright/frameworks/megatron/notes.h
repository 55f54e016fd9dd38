#pragma once

#include <string>
#include <vector>

#include "meshwright/parallel/profile.h"

namespace meshwright {

/// Where these flags do something else than they seem to. It is said of a user's launch too.
std::vector<std::string> megatron_caveats(const Model& model, const Job& job,
                                          const Profile& profile, const Strategy& strategy);

/// The caveats, and what else to know before launching the flags that we print.
std::vector<std::string> megatron_notes(const Setting& setting, const Profile& profile,
                                        const Strategy& strategy);

}  // namespace meshwright
