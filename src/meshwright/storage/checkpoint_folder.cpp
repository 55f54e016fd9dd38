#include "meshwright/storage/checkpoint_folder.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "meshwright/base/error.h"
#include "meshwright/base/open_file.h"
#include "meshwright/storage/manifest.h"
#include "meshwright/storage/save_names.h"

namespace meshwright::storage {
namespace {

constexpr std::string_view kRankInfix = ".rank-";
constexpr std::string_view kClaimSuffix = ".claim";

bool is_claim(const SaveName& entry) {
  return entry.rest == kClaimSuffix;
}

/// The claims and the ranks' files in `folder`, finished or not, highest number first.
std::vector<SaveName> list_save_files(const std::filesystem::path& folder) {
  auto names = list_save_names(folder);
  std::erase_if(names, [](const SaveName& entry) {
    const bool is_rank_file =
        entry.rest.starts_with(kRankInfix) &&
        (entry.rest.ends_with(".safetensors") || entry.rest.ends_with(".part"));
    return !is_claim(entry) && !is_rank_file;
  });
  return names;
}

/// Removes the ranks' files of a save that can no longer commit, unless it already has.
void remove_unless_listed(const std::filesystem::path& folder, int64_t save) {
  std::error_code failure;
  try {
    std::vector<RankFile> listed;
    if (std::filesystem::exists(folder / kManifestName, failure) || failure) {
      listed = read_manifest(folder);
    }
    for (const SaveName& entry : list_save_files(folder)) {
      if (entry.number == save && !is_claim(entry) &&
          std::ranges::find(listed, entry.name, &RankFile::name) == listed.end()) {
        std::filesystem::remove(folder / entry.name, failure);
      }
    }
  } catch (const Error&) {
    return;  // Without a manifest to go by, any of the files may be the checkpoint.
  }
}

}  // namespace

bool is_checkpoint_folder(const std::filesystem::path& path) {
  return !list_save_files(path).empty();
}

std::string rank_file_name(int64_t save, int rank) {
  return fmt::format("save-{:06}{}{:05}.safetensors", save, kRankInfix, rank);
}

FolderSave::FolderSave(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code failure;
  if (std::filesystem::is_regular_file(folder_, failure)) {
    throw FileError(fmt::format("cannot save to {}: it is a file, but a checkpoint of several "
                                "ranks is a folder",
                                folder_.string()),
                    "name another path");
  }
  make_folder(folder_);
  if (std::filesystem::exists(folder_ / kManifestName, failure) && !is_checkpoint_folder(folder_)) {
    read_manifest(folder_);  // Refuses to replace another program's file of that name.
  }
  claim_number();
  cancel_lower_claims();
}

void FolderSave::claim_number() {
  const auto present = list_save_files(folder_);
  number_ = present.empty() ? 1 : present.front().number + 1;
  const int descriptor =
      ::open(claim().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kOrdinaryMode);
  if (descriptor < 0 && errno == EEXIST) fail_as_overtaken(folder_);
  if (descriptor < 0) fail_on_path("save to", folder_, errno);
  ::close(descriptor);
}

void FolderSave::cancel_lower_claims() {
  // Listed after the claim, so that of two saves at least one sees the other.
  for (const SaveName& entry : list_save_files(folder_)) {
    if (entry.name == claim().filename()) continue;
    if (entry.number >= number_) {
      ::unlink(claim().c_str());
      fail_as_overtaken(folder_);
    }
    if (!is_claim(entry)) continue;
    has_cancelled_ = true;
    if (::unlink((folder_ / entry.name).c_str()) == 0) {
      remove_unless_listed(folder_, entry.number);
    } else if (errno != ENOENT) {
      fail_on_path("remove", folder_ / entry.name, errno);
    }
  }
}

void FolderSave::commit(const std::vector<RankFile>& files) {
  try {
    require_rank_files(folder_, files);
    const int descriptor = ::open(claim().c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) fail_on_path("write", claim(), errno);
    const File manifest(descriptor, folder_ / kManifestName);
    const std::string text = encode_manifest(files);
    manifest.write(0, std::as_bytes(std::span(text)));
    manifest.sync();
    if (::rename(claim().c_str(), manifest.shown().c_str()) != 0) {
      fail_on_path("write", manifest.shown(), errno);
    }
  } catch (const FileError&) {
    if (::access(claim().c_str(), F_OK) != 0 && errno == ENOENT) fail_as_overtaken(folder_);
    throw;
  }
  is_committed_ = true;
  sync_folder(folder_);
  std::error_code ignored;
  for (const SaveName& entry : list_save_files(folder_)) {
    if (entry.number < number_) std::filesystem::remove(folder_ / entry.name, ignored);
  }
}

void FolderSave::abandon() const {
  if (is_committed_) return;
  remove_unless_listed(folder_, number_);
  // A save that this one cancelled may still be running. While this claim stays, no other gets
  // that save's number.
  if (!has_cancelled_) ::unlink(claim().c_str());
}

std::filesystem::path FolderSave::claim() const {
  return folder_ / fmt::format("save-{:06}{}", number_, kClaimSuffix);
}

}  // namespace meshwright::storage
