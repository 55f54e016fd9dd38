#pragma once

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include <sys/resource.h>

#include "meshwright/storage/checkpoint.h"
#include "meshwright/storage/header.h"
#include "meshwright/storage/job_save.h"

namespace meshwright::storage {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "meshwright-test-XXXXXX";
    path_ = ::mkdtemp(name.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Stands in for a full disk: while it lives, no file of this process grows past `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{.rlim_cur = bytes, .rlim_max = before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

inline std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

inline std::string contents_of(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

inline void overwrite(const std::filesystem::path& path, const std::string& bytes) {
  // A new file, because some file systems flush one that is truncated and written again.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

/// Vectors of three floats, which count up from `first`.
struct Vectors {
  Vectors(size_t count, float first) : values(3 * count) {
    std::iota(values.begin(), values.end(), first);
  }

  std::vector<StateTensor> tensors() {
    std::vector<StateTensor> all;
    for (size_t i = 0; i < values.size() / 3; ++i) {
      all.push_back({.info = {.name = "v" + std::to_string(i), .shape = {3}},
                     .mirror = Mirror(std::as_writable_bytes(std::span(&values[3 * i], 3)))});
    }
    return all;
  }

  bool operator==(const Vectors&) const = default;

  std::vector<float> values;
};

/// Writes the one file of a job's save, and returns what its commit takes.
inline JobParts write_job_files(const std::filesystem::path& draft, Vectors state) {
  const std::string name = rank_file_name(1, 0);
  save_checkpoint(draft / "weights" / name, state.tensors());
  const Header header = read_header(File::open_to_read(draft / "weights" / name));
  return {{"weights", {{.name = name, .checksum = header.checksum}}}};
}

inline void save_job(const std::filesystem::path& folder, const Vectors& state, OwnSaves& own,
                     int keep = 1) {
  const JobSave save(folder);
  save.commit(write_job_files(folder / save.draft_name(), state), own);
  own.prune(folder, keep);
}

}  // namespace meshwright::storage
