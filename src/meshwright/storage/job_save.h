#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "meshwright/storage/job_folder.h"

//   one rank:    JobSave save(folder), and tells the others its draft_name()
//   every rank:  writes folder / draft_name / part / rank_file_name(1, rank), for each part
//   that rank:   save.commit(parts, own), and own.prune(folder, keep)

namespace meshwright::storage {

/// The saves that this run wrote or loaded. It removes no others.
class OwnSaves {
 public:
  void add(const std::filesystem::path& save, std::string checksum);
  /// Removes all but the last `keep` of those in `folder`.
  void prune(const std::filesystem::path& folder, int64_t keep);

 private:
  struct Entry {
    std::filesystem::path path;  ///< Its folder is canonical.
    std::string checksum;
  };
  std::vector<Entry> oldest_first_;
};

/// One save to a job's folder, which other jobs may be saving to as well.
///
/// It takes no lock, since locks need not reach across NFS or Lustre. It is written under a random
/// name and committed by a rename, which fails if another save has taken its number. It begins by
/// renaming away the drafts that it finds: those of killed jobs, and of live ones, which fail
/// unless they had yet to write anything.
class JobSave {
 public:
  /// Creates the folder if it is missing.
  explicit JobSave(std::filesystem::path folder);
  JobSave(const JobSave&) = delete;
  JobSave& operator=(const JobSave&) = delete;

  const std::string& draft_name() const { return draft_name_; }

  /// Makes the draft the newest save, and adds it to `own`.
  void commit(const JobParts& parts, OwnSaves& own) const;
  /// Removes the draft unless it was committed. No rank may still be writing in it.
  void abandon() const;

 private:
  std::filesystem::path folder_;
  int64_t number_ = 0;
  std::string draft_name_;
};

}  // namespace meshwright::storage
