#include "meshwright/storage/checkpoint_writer.h"

#include <set>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"
#include "meshwright/storage/checksum.h"
#include "meshwright/storage/disk_space.h"

namespace meshwright::storage {
namespace {

/// Long enough for the disk to stream, and short enough to set it to work early.
constexpr int64_t kWriteBack = int64_t{8} << 20;

Header lay_out(std::vector<TensorInfo> tensors, std::string description) {
  Header header{.description = std::move(description)};
  std::set<std::string> names = {"__metadata__"};
  for (TensorInfo& tensor : tensors) {
    require_valid(tensor);
    if (!names.insert(tensor.name).second) {
      throw Error(fmt::format("the tensor name {} is already taken", excerpt(tensor.name)),
                  "give each tensor a name of its own");
    }
    header.tensors.push_back(
        {.info = std::move(tensor), .checksum = std::string(kChecksumDigits, '0')});
  }
  // Safetensors allows no gaps, so only the widest types first keeps every tensor aligned.
  int64_t offset = 0;
  for (const int64_t width : {8, 4, 2, 1}) {
    for (StoredTensor& tensor : header.tensors) {
      if (bytes_of(tensor.info.type) != width) continue;
      tensor.offset = offset;
      offset += tensor.info.piece_bytes();
    }
  }
  header.bytes = std::ssize(encode_header(header));
  return header;
}

std::filesystem::path in_existing_folder(const std::filesystem::path& path) {
  if (path.has_filename()) make_folder(follow_links(path).parent_path());
  return path;
}

}  // namespace

CheckpointWriter::CheckpointWriter(const std::filesystem::path& path,
                                   std::vector<TensorInfo> tensors, std::string description)
    : header_(lay_out(std::move(tensors), std::move(description))),
      draft_(in_existing_folder(path)),
      written_(header_.tensors.size()) {
  int64_t size = header_.bytes;
  for (const StoredTensor& tensor : header_.tensors) size += tensor.info.piece_bytes();
  reserve_disk_space(draft_.file(), size);
}

void CheckpointWriter::write(size_t index, std::span<const std::byte> bytes) {
  StoredTensor& tensor = header_.tensors.at(index);
  require_size(tensor.info, bytes.size());
  const int64_t start = header_.bytes + tensor.offset;
  tensor.checksum = checksum_of_blocks(std::ssize(bytes), [&](int64_t offset, size_t length) {
    // Through a copy, so that the sum is of the bytes in the file even if their owner changes them.
    block_.assign(bytes.begin() + offset, bytes.begin() + offset + static_cast<int64_t>(length));
    const int64_t begin = start + offset;
    draft_.file().write(begin, block_);
    // Starts the disk on each stretch of the file as it fills. The sync in commit() reports errors.
    if (writes_back_early_ && begin / kWriteBack < (begin + std::ssize(block_)) / kWriteBack) {
      ::sync_file_range(draft_.file().descriptor(), begin / kWriteBack * kWriteBack, kWriteBack,
                        SYNC_FILE_RANGE_WRITE);
    }
    return std::span<const std::byte>(block_);
  });
  written_[index] = true;
}

std::string CheckpointWriter::commit() {
  for (size_t index = 0; index < written_.size(); ++index) {
    if (written_[index]) continue;
    throw Error(fmt::format("tensor {} was not written", excerpt(header_.tensors[index].info.name)),
                "write every tensor before commit()");
  }
  std::string bytes = encode_header(header_);
  draft_.file().write(0, std::as_bytes(std::span(bytes)));
  draft_.commit();
  return seal_header(bytes);
}

}  // namespace meshwright::storage
