#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "meshwright/base/open_file.h"
#include "meshwright/storage/checkpoint_folder.h"
#include "meshwright/storage/header.h"
#include "meshwright/storage/tensor_info.h"

namespace meshwright::storage {

/// Where a reader stands among the ranks that load together.
struct Place {
  int rank = 0;  ///< Its file is tried first, so the same layout reads no other.
  int stage = 0;
  int stages = 1;
};

/// Reads a checkpoint file or folder in two passes: verify() all that is wanted, then read() it.
/// Pieces are assembled and cut as needed, so the ranks need not be those that saved.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& path, const Place& place = {});

  const std::string& description() const { return first_->header.description; }
  /// The tensors of a single file; of a folder, those of the first file that is tried.
  const std::vector<StoredTensor>& first_tensors() const { return first_->header.tensors; }

  /// Throws an Error unless the checkpoint holds all of `wanted`, alike in type and shape, and
  /// their bytes match their checksums.
  void verify(std::vector<TensorInfo> wanted, int threads);

  /// Fills `bytes` with wanted[index].
  void read(size_t index, std::span<std::byte> bytes, int threads) const;

 private:
  struct OpenFile {
    File file;
    Header header;
  };
  struct Source {
    std::shared_ptr<const OpenFile> opened;
    const StoredTensor* tensor;
  };
  struct Wanted {
    TensorInfo info;
    std::vector<Source> sources;
    int64_t missing_bytes = 0;
  };

  std::shared_ptr<const OpenFile> open(const RankFile& entry) const;
  static void take_pieces(const std::shared_ptr<const OpenFile>& opened,
                          std::vector<Wanted>& wanted);

  std::filesystem::path path_;
  std::shared_ptr<const OpenFile> first_;
  std::vector<RankFile> others_;  ///< Of this stage. Opened only while something is missing.
  std::vector<Wanted> verified_;
};

}  // namespace meshwright::storage
