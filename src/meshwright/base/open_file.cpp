#include "meshwright/base/open_file.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace meshwright {
namespace {

namespace fs = std::filesystem;

struct stat status_of(const File& file) {
  struct stat status {};
  if (::fstat(file.descriptor(), &status) != 0) fail_on_path("read", file.shown(), errno);
  return status;
}

}  // namespace

void fail_on_path(std::string_view verb, const fs::path& path, int code) {
  const bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  const std::string message =
      fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code));
  if (code == ENOENT) throw MissingFileError(message, "check the path");
  throw FileError(
      message,
      is_full ? "the disk or your quota is full: free some space, or name a path on another disk"
              : "check the path, its permissions and the disk");
}

void make_folder(const fs::path& folder) {
  std::error_code failure;
  if (fs::is_directory(folder, failure)) return;
  const fs::path parent = folder.has_parent_path() ? folder.parent_path() : ".";
  if (parent != folder) make_folder(parent);
  fs::create_directory(folder, failure);
  if (failure) fail_on_path("create the folder", folder, failure.value());
  sync_folder(parent);
}

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0 && errno == EACCES) return;  // One may write to a folder and not read it.
  if (descriptor < 0) fail_on_path("sync", folder, errno);
  const File opened(descriptor, folder);
  // EINVAL: this file system does not sync folders.
  if (::fsync(descriptor) != 0 && errno != EINVAL) fail_on_path("sync", folder, errno);
}

File::File(int descriptor, fs::path shown) : descriptor_(descriptor), shown_(std::move(shown)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), shown_(std::move(other.shown_)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File File::open_to_read(const fs::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_on_path("read", path, errno);
  File file(descriptor, path);
  if (!S_ISREG(status_of(file).st_mode)) {
    throw FileError(fmt::format("cannot read {}: it is not a plain file", path.string()),
                    "check the path");
  }
  return file;
}

int64_t File::size() const {
  return status_of(*this).st_size;
}

void File::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_on_path("read", shown_, count < 0 ? errno : ENODATA);
    offset += count;
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void File::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_on_path("write", shown_, count < 0 ? errno : ENOSPC);
    offset += count;
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) fail_on_path("write", shown_, errno);
}

}  // namespace meshwright
