#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace meshwright {

/// The decode_text() of a file of at most limits::kFileBytes; "-" is standard input.
std::string read_text_file(const std::filesystem::path& path);

/// Replaces a file as a DraftFile does. A pipe, a device or an open descriptor, such as
/// /dev/stdout, is written in place.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace meshwright
