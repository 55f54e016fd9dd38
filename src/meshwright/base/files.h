#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace meshwright {

/// The decode_text() of a file of at most limits::kFileBytes; "-" is standard input.
std::string read_text_file(const std::filesystem::path& path);

/// Writes `text` to `path`, so that a failure leaves an existing file as it was.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace meshwright
