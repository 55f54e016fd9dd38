#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::storage {

/// A name that starts with "save-" and a number.
struct SaveName {
  std::string name;
  int64_t number = 0;
  std::string rest;  ///< What follows the number.
};

std::optional<SaveName> parse_save_name(const std::string& name);

/// Those in `folder`, highest number first. A folder that is not there has none, but one that
/// cannot be read is a FileError: taken for empty, it would restart the training.
std::vector<SaveName> list_save_names(const std::filesystem::path& folder);

/// Throws the FileError for a save that has lost to another.
[[noreturn]] void fail_as_overtaken(const std::filesystem::path& folder);

}  // namespace meshwright::storage
