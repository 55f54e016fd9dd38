#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// How figures are written, on a terminal and in a report alike.

namespace meshwright {

enum class Tone { plain, strong, good, bad, caution, faint };

using TableRow = std::vector<std::string>;

/// With a unit that leaves three or four digits: `12.35 s`, `843 ms`.
std::string format_seconds(double seconds);
/// `671.0B`, `124M`.
std::string format_quantity(double count);
/// `1 node`, `2,048 nodes`.
std::string counted(int64_t count, std::string_view noun);

}  // namespace meshwright
