#pragma once

#include <optional>
#include <string>
#include <vector>

#include "meshwright/model/load.h"
#include "meshwright/parallel/setting.h"
#include "meshwright/tasks/requests.h"

namespace meshwright {

// Each throws an Error for input that cannot be used, and adds to `warnings` what it had to guess.
Model resolve_model(const std::string& name_or_path, std::optional<int> mtp_num_layers);
Model resolve_model(const ModelRequest& request, std::optional<int> mtp_num_layers,
                    std::vector<std::string>* warnings);

Setting resolve_setting(const JobRequest& request, std::vector<std::string>* warnings = nullptr);
/// The checks of resolve_setting(), for a Setting that was made another way.
void require_valid(const Setting& setting);
/// The same without the framework's rules, which a saved plan may be older than.
void require_in_range(const Setting& setting);

/// For --threads, where 0 is every core.
void require_valid_threads(int threads);

/// The framework of a job that names none.
Framework usual_framework(const Device& device);

}  // namespace meshwright
