#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "meshwright/base/open_file.h"

namespace meshwright {

inline constexpr size_t kRandomLetters = 16;

/// kRandomLetters hexadecimal digits, for a name that no other process has.
std::string random_word();

/// Where `path` leads, with every link followed but one to an open descriptor: /dev/stdout gives
/// /proc/PID/fd/1. What it leads to need not exist.
std::filesystem::path follow_links(const std::filesystem::path& path);

/// Whether a result of follow_links() is an open descriptor.
bool names_descriptor(const std::filesystem::path& target);

/// Refuses a file that is read-only, which a rename would replace all the same.
void require_writable(const std::filesystem::path& path);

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
/// held before or all of these. A link is followed, and a file keeps its mode and, if the system
/// allows, its owner. A read-only file is refused.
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

}  // namespace meshwright
