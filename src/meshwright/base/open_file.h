#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include <sys/types.h>

#include "meshwright/base/error.h"

namespace meshwright {

/// Narrowed by the umask, as for any new file.
inline constexpr mode_t kOrdinaryMode = 0666;

/// A file that is not there.
class MissingFileError : public FileError {
 public:
  using FileError::FileError;
};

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
  /// Returns once all that was written is on the disk.
  void sync() const;

 private:
  int descriptor_;
  std::filesystem::path shown_;
};

}  // namespace meshwright
