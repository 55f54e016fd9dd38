#pragma once

#include <filesystem>

#include "meshwright/base/json.h"
#include "meshwright/tasks/plan.h"

namespace meshwright {

/// A plan with its whole model, cluster and job, so that it depends on no other file or preset.
struct SavedPlan {
  Setting setting;
  Plan plan;

  bool operator==(const SavedPlan&) const = default;
};

void save_plan(const std::filesystem::path& path, const SavedPlan& saved);
/// The setting and the layout are checked; the prediction is taken as it was saved.
SavedPlan load_plan(const std::filesystem::path& path);

}  // namespace meshwright
