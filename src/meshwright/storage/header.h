#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/json.h"
#include "meshwright/base/open_file.h"
#include "meshwright/storage/damage.h"
#include "meshwright/storage/tensor_info.h"

// The header of a checkpoint file: that of safetensors, with our own entries in its metadata.
// docs/checkpoint-format.md describes the format.

namespace meshwright::storage {

inline constexpr std::string_view kFormatName = "meshwright-checkpoint";
inline constexpr int kFormatVersion = 1;

struct StoredTensor {
  TensorInfo info;
  int64_t offset = 0;  ///< From the end of the header.
  std::string checksum;
};

struct Header {
  std::string description;
  std::vector<StoredTensor> tensors;
  int64_t bytes = 0;     ///< Of the header in its file. Set by read_header.
  std::string checksum;  ///< Of the header, and so of the whole file. Set by read_header.
};

/// The first bytes of the file. Their number does not depend on the values of the checksums.
std::string encode_header(const Header& header);

/// Makes the checksum inside encoded header bytes match them, and returns it; "" if they have none.
std::string seal_header(std::string& bytes);

/// Refuses a file that is cut short, foreign or newer, or whose header is damaged.
Header read_header(const File& file);

/// Refuses a "format" other than ours, and a "format_version" above `newest`.
void require_known_format(const JsonField& metadata, std::string_view source, int newest);

/// Throws the DamageError for a file that has changed since it was saved.
[[noreturn]] void fail_as_damaged(std::string_view source, std::string_view cause);

/// We write every header and index ourselves, so one that does not parse was damaged.
template <class Parse>
auto or_damaged(std::string_view source, Parse parse) {
  try {
    return parse();
  } catch (const Error& error) {
    fail_as_damaged(source, error.message());
  }
}

}  // namespace meshwright::storage
