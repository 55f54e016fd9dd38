#include "meshwright/storage/job_save.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "meshwright/base/draft_file.h"
#include "meshwright/storage/damage.h"
#include "meshwright/storage/manifest.h"
#include "meshwright/storage/save_names.h"

namespace meshwright::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftSuffix = ".part";
constexpr std::string_view kRemovedSuffix = ".removed";

/// Whether `entry` is named "save-N.", a random word and `suffix`.
bool has_scratch_name(const SaveName& entry, std::string_view suffix) {
  return entry.rest.size() == 1 + kRandomLetters + suffix.size() && entry.rest.ends_with(suffix);
}

/// Removes what a save of either version consists of. Files that the user has put beside that stay.
void erase_save(const fs::path& save) {
  std::error_code ignored;
  std::vector<fs::path> ours;
  if (!fs::is_symlink(save, ignored)) {
    for (fs::directory_iterator entry(save, ignored), end; entry != end; entry.increment(ignored)) {
      const std::string name = entry->path().filename();
      if (name == "weights" || name == "optimizer" || name == "ranks" ||
          name.starts_with(kSaveIndexName) ||
          (name.starts_with("rank-") && name.ends_with(".pt"))) {
        ours.push_back(entry->path());
      }
    }
  }
  for (const fs::path& path : ours) fs::remove_all(path, ignored);
  fs::remove(save, ignored);
}

/// Renames first, so that nothing which is half removed can be loaded or committed.
void remove_save(const fs::path& save) {
  const int64_t number = parse_save_name(save.filename()).value_or(SaveName()).number;
  const fs::path removed =
      save.parent_path() / fmt::format("save-{}.{}{}", number, random_word(), kRemovedSuffix);
  if (::rename(save.c_str(), removed.c_str()) == 0) erase_save(removed);
}

fs::path resolved(const fs::path& folder) {
  std::error_code failure;
  const fs::path path = fs::canonical(folder.empty() ? "." : folder, failure);
  return failure ? folder : path;
}

bool is_intact(const fs::path& save, const std::string& checksum) {
  try {
    return read_job_save(save).checksum == checksum;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void OwnSaves::add(const fs::path& save, std::string checksum) {
  const fs::path path = resolved(save.parent_path()) / save.filename();
  std::erase_if(oldest_first_, [&](const Entry& entry) { return entry.path == path; });
  oldest_first_.push_back({.path = path, .checksum = std::move(checksum)});
}

void OwnSaves::prune(const fs::path& folder, int64_t keep) {
  const fs::path home = resolved(folder);
  int64_t kept = 0;
  for (size_t index = oldest_first_.size(); index-- > 0;) {
    const Entry& entry = oldest_first_[index];
    if (entry.path.parent_path() != home) continue;
    // One that has gone, or was replaced by another run's, neither counts nor is removed.
    if (is_intact(entry.path, entry.checksum)) {
      if (++kept <= keep) continue;
      remove_save(entry.path);
    }
    oldest_first_.erase(oldest_first_.begin() + static_cast<int64_t>(index));
  }
}

JobSave::JobSave(fs::path folder) : folder_(std::move(folder)) {
  if (is_job_save(folder_)) {
    throw Error(fmt::format("cannot save to {}: it is itself a save", folder_.string()),
                "give the folder above it, or a new one");
  }
  make_folder(folder_);
  const LatestSave latest = read_latest(folder_);
  int64_t highest = 0;
  for (const SaveName& entry : list_save_names(folder_)) {
    if (entry.rest.empty()) highest = std::max(highest, entry.number);
    if (has_scratch_name(entry, kDraftSuffix)) remove_save(folder_ / entry.name);
    if (has_scratch_name(entry, kRemovedSuffix)) erase_save(folder_ / entry.name);
  }
  // Beside no save, it is another program's file.
  if (highest == 0 && !latest.damage.empty()) throw Error(latest.damage, "name another folder");
  number_ = std::max(highest, latest.number) + 1;
  draft_name_ = fmt::format("save-{}.{}{}", number_, random_word(), kDraftSuffix);
  make_folder(folder_ / draft_name_);
}

void JobSave::commit(const JobParts& parts, OwnSaves& own) const {
  const fs::path draft = folder_ / draft_name_;
  const fs::path save = folder_ / fmt::format("save-{}", number_);
  std::string checksum;
  try {
    for (const auto& [part, files] : parts) {
      replace_file(draft / part / kManifestName, encode_manifest(files));
    }
    replace_file(draft / kSaveIndexName, encode_job_save(parts));
    checksum = read_job_save(draft).checksum;
  } catch (const MissingFileError&) {
    fail_as_overtaken(folder_);
  }
  // A rank that writes after its draft was taken away makes a new one, which lacks the earlier
  // files.
  for (const auto& [part, files] : parts) require_rank_files(draft / part, files);
  // Written before the commit, so that a full disk cannot fail a save that already stands.
  DraftFile latest(folder_ / kLatestName);
  const std::string pointer = encode_latest(number_);
  latest.file().write(0, std::as_bytes(std::span(pointer)));
  latest.file().sync();
  if (::rename(draft.c_str(), save.c_str()) != 0) {
    if (errno == ENOENT || errno == ENOTEMPTY || errno == EEXIST) fail_as_overtaken(folder_);
    fail_on_path("write", save, errno);
  }
  own.add(save, checksum);
  sync_folder(folder_);
  latest.commit();
}

void JobSave::abandon() const {
  remove_save(folder_ / draft_name_);
}

}  // namespace meshwright::storage
