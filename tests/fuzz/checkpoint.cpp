#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <unistd.h>

#include "meshwright/base/error.h"
#include "meshwright/storage/checkpoint_reader.h"
#include "meshwright/storage/header.h"
#include "meshwright/storage/job_folder.h"

namespace {

using namespace meshwright;
using namespace meshwright::storage;

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directory(path); }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("meshwright-fuzz-" + std::to_string(::getpid()));
};

/// Mends the header's checksum, at which nearly every mutation would otherwise stop.
std::string resealed(const std::string& bytes) {
  uint64_t length = 0;
  if (bytes.size() < sizeof length) return bytes;
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > bytes.size() - sizeof length) return bytes;
  std::string header = bytes.substr(0, sizeof length + length);
  seal_header(header);
  return header + bytes.substr(header.size());
}

void read_all(const std::filesystem::path& path) {
  CheckpointReader reader(path);
  for (const StoredTensor& stored : reader.first_tensors()) {
    TensorInfo whole = stored.info;
    whole.piece.clear();
    for (const TensorInfo& wanted : {stored.info, whole}) {
      reader.verify({wanted}, 1);
      // What was verified lies in the file, so this allocation is no larger than the input.
      std::vector<std::byte> bytes(static_cast<size_t>(wanted.piece_bytes()));
      try {
        reader.read(0, bytes, 1);
      } catch (const Error&) {
        std::abort();  // A load would have changed the optimizer by now.
      }
    }
  }
}

}  // namespace

/// Input that starts with '{' is a folder's manifest, or with a "save" key its latest.json. Any
/// other is a checkpoint file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ScratchFolder folder;
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const bool is_json = bytes.starts_with('{');
  const bool is_index = is_json && bytes.find("\"save\"") != std::string::npos;
  const char* json_name = is_index ? "latest.json" : "manifest.json";
  const auto file = folder.path / (is_json ? json_name : "checkpoint");
  std::filesystem::remove(file);
  std::ofstream(file, std::ios::binary) << resealed(bytes);
  try {
    if (is_index) {
      find_job_saves(folder.path);
    } else {
      read_all(is_json ? folder.path : file);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
