#include "meshwright/base/draft_file.h"

#include <cerrno>
#include <random>
#include <system_error>
#include <tuple>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchSuffix = ".part";

void remove_orphans(const fs::path& prefix) {
  const std::string start = prefix.filename().string();
  std::error_code ignored;
  for (fs::directory_iterator entry(prefix.parent_path(), ignored), end; entry != end;
       entry.increment(ignored)) {
    const std::string name = entry->path().filename().string();
    if (name.size() != start.size() + kRandomLetters + kScratchSuffix.size() ||
        !name.starts_with(start) || !name.ends_with(kScratchSuffix) ||
        name.find_first_not_of("0123456789abcdef", start.size()) != start.size() + kRandomLetters) {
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
    if (!contested && ::access(path.c_str(), F_OK) == 0) return file;
  }
}

fs::path replaceable_target(const fs::path& path) {
  std::error_code failure;
  fs::path target = follow_links(path);
  if (!target.has_filename() || names_descriptor(target) ||
      (fs::exists(path, failure) && !fs::is_regular_file(path, failure))) {
    throw FileError(
        fmt::format("cannot write \"{}\": it is not the name of a plain file", path.string()),
        "name a file");
  }
  require_writable(path);
  return target;
}

std::string draft_prefix(const fs::path& target) {
  constexpr size_t kLongestName = 200;  // With the random word, within the usual limit of 255.
  return target.parent_path() / (target.filename().string().substr(0, kLongestName) + ".");
}

/// The next contents of a private file are private from the start.
mode_t draft_mode(const fs::path& target) {
  struct stat old {};
  return ::stat(target.c_str(), &old) == 0 ? S_IRUSR | S_IWUSR : kOrdinaryMode;
}

}  // namespace

std::string random_word() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

fs::path follow_links(const fs::path& path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  std::error_code failure;
  fs::path target = fs::absolute(path, failure);
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::weakly_canonical(target.parent_path(), failure);
    if (!failure) target = folder / target.filename();
    if (names_descriptor(target) || !fs::is_symlink(target, failure)) return target;
    target = target.parent_path() / fs::read_symlink(target, failure);
  }
  fail_on_path("write", path, ELOOP);
}

bool names_descriptor(const fs::path& target) {
  return target.native().starts_with("/proc/") && target.parent_path().filename() == "fd";
}

void require_writable(const fs::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  // The mode counts for root too, as whom most containers run.
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
      ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) {
    throw FileError(fmt::format("cannot write {}: it is read-only", path.string()),
                    "name another file, or make this one writable");
  }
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
    : target_(replaceable_target(path)),
      scratch_(draft_prefix(target_), path, draft_mode(target_)) {}

void DraftFile::commit() {
  if (struct stat old{}; ::stat(target_.c_str(), &old) == 0) {
    // Only root may give a file away, and some file systems have neither owners nor modes.
    if (::fchown(file().descriptor(), old.st_uid, old.st_gid) != 0) {
      std::ignore = ::fchown(file().descriptor(), static_cast<uid_t>(-1), old.st_gid);
    }
    ::fchmod(file().descriptor(), old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
  }
  file().sync();
  scratch_.rename_to(target_);
  sync_folder(target_.parent_path());
}

void replace_file(const fs::path& path, std::string_view text) {
  DraftFile draft(path);
  draft.file().write(0, std::as_bytes(std::span(text)));
  draft.commit();
}

}  // namespace meshwright
