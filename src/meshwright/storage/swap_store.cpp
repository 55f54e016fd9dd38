#include "meshwright/storage/swap_store.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "meshwright/base/draft_file.h"
#include "meshwright/base/error.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/units.h"
#include "meshwright/storage/disk_space.h"
#include "meshwright/storage/tensor_info.h"

namespace meshwright::storage {
namespace {

/// A cache line, and the widest vector load.
constexpr int64_t kMirrorAlignment = 64;
/// The system maps a huge page whole, so less than this cannot be evicted.
constexpr int64_t kHugePage = int64_t{2} << 20;
/// MADV_POPULATE_READ and _WRITE of Linux 5.14, which older C libraries do not name.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;
constexpr mode_t kPrivateMode = 0600;

/// The host is in the name because a lock may not reach across a shared file system, and so
/// cannot tell whether another host's file is an orphan.
std::string swap_file_prefix() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("meshwright-swap.{}.", host.data());
}

}  // namespace

class SwapFile {
 public:
  SwapFile(const std::filesystem::path& folder, int64_t size)
      : scratch_(folder / swap_file_prefix(), folder, kPrivateMode), size_(size) {
    const File& file = scratch_.file();
    reserve_disk_space(file, size);
    void* start = ::mmap(nullptr, static_cast<size_t>(size), PROT_READ | PROT_WRITE, MAP_SHARED,
                         file.descriptor(), 0);
    if (start == MAP_FAILED) fail_on_path("map a swap file in", folder, errno);
    start_ = static_cast<std::byte*>(start);
    // Where the file system has huge pages, they make fetching and evicting several times cheaper.
    advise(0, size, MADV_HUGEPAGE);
  }
  SwapFile(const SwapFile&) = delete;
  SwapFile& operator=(const SwapFile&) = delete;
  ~SwapFile() { ::munmap(start_, static_cast<size_t>(size_)); }

  std::byte* start() const { return start_; }
  void remove() noexcept { scratch_.remove(); }

  /// Calls action(file, begin, end) on ranges that cover `mirrors` and start on multiples of
  /// `page`. Neighbours are joined, because each range costs system calls.
  template <class Action>
  static void for_each_range(std::span<const Mirror> mirrors, int64_t page, Action action) {
    const SwapFile* file = nullptr;
    int64_t begin = 0;
    int64_t end = 0;
    for (const Mirror& mirror : mirrors) {
      if (!mirror.file_ || mirror.bytes_.empty()) continue;
      const int64_t offset = mirror.bytes_.data() - mirror.file_->start_;
      const int64_t first = offset / page * page;
      const int64_t last =
          std::min(round_up(offset + std::ssize(mirror.bytes_), page), mirror.file_->size_);
      const bool joins = mirror.file_.get() == file && first <= end && last >= begin;
      if (!joins && file != nullptr) action(*file, begin, end);
      begin = joins ? std::min(begin, first) : first;
      end = joins ? std::max(end, last) : last;
      file = mirror.file_.get();
    }
    if (file != nullptr) action(*file, begin, end);
  }

  void fetch(int64_t begin, int64_t end, Access access) const {
    const File& file = scratch_.file();
    // This reports any failure to write back since the last call, which would lose state silently.
    if (::sync_file_range(file.descriptor(), 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT)) {
      fail_on_path("write a swap file in", file.shown(), errno);
    }
    const int populate = access == Access::read ? kPopulateRead : kPopulateWrite;
    int code = EINTR;
    while (code == EINTR) code = advise(begin, end, populate);
    if (code == EINVAL) {
      advise(begin, end, MADV_WILLNEED);  // An older kernel can only read ahead.
    } else if (code == EFAULT) {
      throw FileError(fmt::format("cannot use a swap file in {}: the disk is full or has "
                                  "failed, or the file was cut short",
                                  file.shown().string()),
                      "free some space or swap to another disk, and resume from a checkpoint");
    } else if (code != 0) {
      fail_on_path("fetch from a swap file in", file.shown(), code);
    }
  }

  /// On a shared mapping this loses nothing: written pages pass to the page cache.
  void evict(int64_t begin, int64_t end) const { advise(begin, end, MADV_DONTNEED); }

 private:
  /// The errno, or 0.
  int advise(int64_t begin, int64_t end, int advice) const {
    return ::madvise(start_ + begin, static_cast<size_t>(end - begin), advice) == 0 ? 0 : errno;
  }

  ScratchFile scratch_;
  int64_t size_;
  std::byte* start_ = nullptr;
};

void Mirror::fetch(std::span<const Mirror> mirrors, Access access) {
  SwapFile::for_each_range(
      mirrors, ::sysconf(_SC_PAGESIZE),
      [&](const SwapFile& file, int64_t begin, int64_t end) { file.fetch(begin, end, access); });
}

void Mirror::evict(std::span<const Mirror> mirrors) noexcept {
  SwapFile::for_each_range(
      mirrors, kHugePage,
      [](const SwapFile& file, int64_t begin, int64_t end) { file.evict(begin, end); });
}

SwapStore::SwapStore(const std::filesystem::path& folder) {
  // Absolute, so that the files are still found after the working directory changes.
  std::error_code failure;
  folder_ = std::filesystem::absolute(folder, failure);
  if (failure) fail_on_path("swap to", folder, failure.value());
  make_folder(folder_);
  if (::access(folder_.c_str(), W_OK | X_OK) != 0) fail_on_path("swap to", folder, errno);
}

std::vector<Mirror> SwapStore::allocate(std::span<const int64_t> sizes) {
  int64_t total = 0;
  for (const int64_t size : sizes) {
    require_count_in(size, 0, kMostBytes - total, "the size of a mirror");
    total += round_up(size, kMirrorAlignment);
  }
  std::vector<Mirror> mirrors(sizes.size(), Mirror({}));
  if (total == 0) return mirrors;

  make_folder(folder_);  // A scratch folder may have been cleaned since the last call.
  const auto file = std::make_shared<SwapFile>(folder_, total);
  files_.push_back(file);
  std::byte* next = file->start();
  for (size_t i = 0; i < sizes.size(); ++i) {
    mirrors[i].bytes_ = {next, static_cast<size_t>(sizes[i])};
    mirrors[i].file_ = file;
    next += round_up(sizes[i], kMirrorAlignment);
  }
  return mirrors;
}

void SwapStore::close() noexcept {
  for (const auto& entry : files_) {
    if (const auto file = entry.lock()) file->remove();
  }
  files_.clear();
}

}  // namespace meshwright::storage
