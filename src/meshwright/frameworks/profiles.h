#pragma once

#include <string_view>
#include <vector>

#include "meshwright/parallel/profile.h"

namespace meshwright {

/// Those of presets/frameworks/, in the order of their names.
const std::vector<Profile>& all_profiles();

/// That of the job's framework and version; by default the newest. An unknown version is an Error.
const Profile& profile_of(const Job& job);
/// The profile that a run table's `trainer` names. `what` names that field in an Error.
const Profile& find_trainer(std::string_view name, std::string_view what);

/// The framework of a job that names none. A `preferred` one other than Job's default stands.
Framework framework_for(const Device& device, Framework preferred = Job().framework);

}  // namespace meshwright
