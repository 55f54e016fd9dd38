#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// A checkpoint of several ranks is a folder: a file a rank, and a manifest that lists them. Files
// are never overwritten, and replacing the manifest is the one step that changes the checkpoint.
//
//   one rank:    FolderSave save(folder), and tells the others its number()
//   every rank:  writes folder / rank_file_name(number, rank), and reports its RankFile
//   that rank:   save.commit(files)

namespace meshwright::storage {

struct RankFile {
  std::string name;
  /// Ranks with the same stage share their parameters. Other stages hold other parameters.
  int stage = 0;
  std::string checksum;  ///< As CheckpointWriter::commit returned it.
};

/// Whether a save to a folder has ever begun at `path`.
bool is_checkpoint_folder(const std::filesystem::path& path);

std::string rank_file_name(int64_t save, int rank);

/// One save to a folder that other jobs may be saving to as well. The last to begin wins.
///
/// It takes no lock, since locks need not reach across NFS or Lustre. A save claims its number by
/// creating a file exclusively, and commits by renaming that file to the manifest. It begins by
/// unlinking all lower claims. The server puts a rename and an unlink in some order, so from then
/// on no lower save can commit, and their files can be removed without a race.
class FolderSave {
 public:
  /// Creates the folder if it is missing.
  explicit FolderSave(std::filesystem::path folder);
  FolderSave(const FolderSave&) = delete;
  FolderSave& operator=(const FolderSave&) = delete;

  int64_t number() const { return number_; }

  /// Makes `files`, in the order of their ranks, the checkpoint, and then removes the one before.
  void commit(const std::vector<RankFile>& files);
  /// Removes this save's files unless they were committed. No rank may still be writing one.
  void abandon() const;

 private:
  void claim_number();
  void cancel_lower_claims();
  std::filesystem::path claim() const;

  std::filesystem::path folder_;
  int64_t number_ = 0;
  bool has_cancelled_ = false;
  bool is_committed_ = false;
};

}  // namespace meshwright::storage
