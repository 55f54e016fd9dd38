#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <sys/types.h>

namespace meshwright::storage {

/// Narrowed by the umask, as for any new file.
inline constexpr mode_t kOrdinaryMode = 0666;
inline constexpr size_t kRandomLetters = 16;

/// kRandomLetters hexadecimal digits, for a name that no other process has.
std::string random_word();

/// Throws the FileError for `code`, an errno, as "cannot VERB PATH: ...".
[[noreturn]] void fail_on_path(std::string_view verb, const std::filesystem::path& path, int code);

/// Creates `folder` and its parents where they are missing, durably.
void make_folder(const std::filesystem::path& folder);
/// Makes the names in `folder` survive a power cut.
void sync_folder(const std::filesystem::path& folder);

/// An open file. Every failure is a FileError that names it. Threads may share one.
class File {
 public:
  /// Takes over `descriptor`; `shown` is the name in messages.
  File(int descriptor, std::filesystem::path shown);
  File(File&& other) noexcept;
  File& operator=(File&& other) = delete;
  ~File();

  static File open_to_read(const std::filesystem::path& path);

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& shown() const { return shown_; }
  int64_t size() const;

  void read(int64_t offset, std::span<std::byte> bytes) const;
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  /// Claims disk space for the first `bytes`, so that a full disk shows now. They read as zeros.
  void reserve(int64_t bytes) const;
  /// Returns once all that was written is on the disk.
  void sync() const;

 private:
  int descriptor_;
  std::filesystem::path shown_;
};

/// A new file with a unique name, which goes when this object does unless it was renamed.
///
/// It is locked while its process lives. That is how the next one with the same prefix can tell,
/// and remove, the files that killed processes left behind.
class ScratchFile {
 public:
  /// Named `prefix`, a random word and ".part". Messages name `shown`.
  ScratchFile(const std::filesystem::path& prefix, const std::filesystem::path& shown, mode_t mode);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { remove(); }

  const File& file() const { return file_; }
  /// Does nothing in a forked child, whose parent still uses the file.
  void remove() noexcept;
  void rename_to(const std::filesystem::path& target);

 private:
  std::filesystem::path path_;  ///< Empty once removed or renamed.
  pid_t creator_;
  File file_;
};

/// The next contents of a path. Whenever the process or the machine stops, the path holds what it
/// held before or all of these.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& path);

  const File& file() const { return scratch_.file(); }
  void commit();
  void discard() noexcept { scratch_.remove(); }

 private:
  std::filesystem::path target_;
  ScratchFile scratch_;
};

/// Makes `text` the contents of `path`, as a DraftFile does.
void replace_file(const std::filesystem::path& path, std::string_view text);

}  // namespace meshwright::storage
