#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace meshwright {

/// One of presets/models/.
struct BuiltInModel {
  std::string name;
  std::string_view config;  ///< The text of its config.json.
};

/// By a name as people type it, such as "Llama3.1_70B-Instruct". With `is_exact`, numbers must also
/// part at the same places: on the hub, Llama-3-18B is not Llama-3.1-8B.
std::optional<BuiltInModel> find_built_in_model(std::string_view name, bool is_exact);

}  // namespace meshwright
