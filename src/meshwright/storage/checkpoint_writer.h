#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "meshwright/base/draft_file.h"
#include "meshwright/storage/header.h"
#include "meshwright/storage/tensor_info.h"

namespace meshwright::storage {

/// Writes one checkpoint file, a tensor at a time. Until commit() the path is as it was.
class CheckpointWriter {
 public:
  /// Claims the disk space. `description` is UTF-8 text that is kept for the reader.
  CheckpointWriter(const std::filesystem::path& path, std::vector<TensorInfo> tensors,
                   std::string description);

  /// Leaves the disk idle until commit(). write() then runs at the speed of the page cache, not of
  /// the disk, which counts when something waits for the tensors; the whole save takes longer.
  void defer_write_back() { writes_back_early_ = false; }

  /// Writes tensors[index], in any order.
  void write(size_t index, std::span<const std::byte> bytes);

  /// Replaces the path atomically, syncs it, and returns the file's checksum.
  std::string commit();
  /// Removes what was written unless it was committed, as the destructor does.
  void discard() noexcept { draft_.discard(); }

 private:
  Header header_;
  DraftFile draft_;
  std::vector<bool> written_;
  std::vector<std::byte> block_;
  bool writes_back_early_ = true;
};

}  // namespace meshwright::storage
