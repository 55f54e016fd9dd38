#include "meshwright/storage/file.h"

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "meshwright/storage/damage.h"

namespace meshwright::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchSuffix = ".part";

struct stat status_of(const File& file) {
  struct stat status {};
  if (::fstat(file.descriptor(), &status) != 0) fail_on_path("read", file.shown(), errno);
  return status;
}

void remove_orphans(const fs::path& prefix) {
  const std::string start = prefix.filename().string();
  std::error_code ignored;
  for (fs::directory_iterator entry(prefix.parent_path(), ignored), end; entry != end;
       entry.increment(ignored)) {
    const std::string name = entry->path().filename().string();
    if (name.size() != start.size() + kRandomLetters + kScratchSuffix.size() ||
        !name.starts_with(start) || !name.ends_with(kScratchSuffix)) {
      continue;
    }
    const File file(::open(entry->path().c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW), entry->path());
    if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) ::unlink(entry->path().c_str());
  }
}

File create_locked(const fs::path& prefix, const fs::path& shown, mode_t mode, fs::path& path) {
  remove_orphans(prefix);
  while (true) {
    path = fmt::format("{}{}{}", prefix.string(), random_word(), kScratchSuffix);
    const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0) fail_on_path("write", shown, errno);
    File file(descriptor, shown);
    // Where the file system has no locks this fails, and nothing is taken for an orphan either.
    const bool contested = ::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    // Until it was locked, another process could take it for an orphan.
    if (!contested && status_of(file).st_nlink > 0) return file;
  }
}

/// Where the contents of `path` really lie, in a folder that exists.
fs::path replaceable_target(const fs::path& path) {
  std::error_code failure;
  fs::path target = fs::weakly_canonical(fs::absolute(path, failure), failure);
  if (!target.has_filename() ||
      (fs::exists(path, failure) && !fs::is_regular_file(path, failure))) {
    throw FileError(
        fmt::format("cannot write \"{}\": it is not the name of a plain file", path.string()),
        "name a file, such as run/optimizer.safetensors");
  }
  make_folder(target.parent_path());
  return target;
}

}  // namespace

std::string random_word() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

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

void File::reserve(int64_t bytes) const {
  int code = EINTR;
  while (code == EINTR) code = ::posix_fallocate(descriptor_, 0, bytes);
  if (code != 0) fail_on_path(fmt::format("write {} bytes to", bytes), shown_, code);
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) fail_on_path("write", shown_, errno);
}

ScratchFile::ScratchFile(const fs::path& prefix, const fs::path& shown, mode_t mode)
    : creator_(::getpid()), file_(create_locked(prefix, shown, mode, path_)) {}

void ScratchFile::remove() noexcept {
  if (!path_.empty() && creator_ == ::getpid()) ::unlink(path_.c_str());
  path_.clear();
}

void ScratchFile::rename_to(const fs::path& target) {
  if (::rename(path_.c_str(), target.c_str()) != 0) {
    if (errno != ENOENT) fail_on_path("write", file_.shown(), errno);
    throw FileError(
        fmt::format("cannot write {}: its draft was removed meanwhile", file_.shown().string()),
        "let no other job write to the same place");
  }
  path_.clear();
}

DraftFile::DraftFile(const fs::path& path)
    : target_(replaceable_target(path)), scratch_(target_.string() + ".", path, kOrdinaryMode) {}

void DraftFile::commit() {
  file().sync();
  scratch_.rename_to(target_);
  sync_folder(target_.parent_path());
}

void replace_file(const fs::path& path, std::string_view text) {
  DraftFile draft(path);
  draft.file().write(0, std::as_bytes(std::span(text)));
  draft.commit();
}

}  // namespace meshwright::storage
