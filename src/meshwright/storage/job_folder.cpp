#include "meshwright/storage/job_folder.h"

#include <algorithm>
#include <climits>
#include <system_error>

#include <fmt/format.h>

#include "meshwright/base/json.h"
#include "meshwright/base/open_file.h"
#include "meshwright/storage/checksum.h"
#include "meshwright/storage/damage.h"
#include "meshwright/storage/header.h"
#include "meshwright/storage/manifest.h"
#include "meshwright/storage/save_names.h"

namespace meshwright::storage {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) {
  std::error_code failure;
  const bool found = fs::exists(path, failure);
  if (failure) fail_on_path("read", path, failure.value());
  return found;
}

bool is_version_1(const fs::path& save) {
  return !is_present(save / kSaveIndexName) && !is_present(save / "ranks");
}

/// Refuses a path without saves that is not simply new.
void require_unused(const fs::path& path, const LatestSave& latest) {
  std::error_code ignored;
  if (is_present(path) && !fs::is_directory(path, ignored)) {
    throw Error(fmt::format("{} is a file, but a job's checkpoint is a folder", path.string()),
                "give the folder that was saved to");
  }
  if (is_checkpoint_folder(path)) {
    throw Error(fmt::format("{} holds an optimizer's checkpoint, not a job's", path.string()),
                "give the job's folder, or load this one with load_state_dict_from_file");
  }
  if (!latest.damage.empty()) throw DamageError(latest.damage, "");
  if (latest.number > 0) {
    throw MissingFileError(fmt::format("{} names save-{}, but the folder has no save",
                                       (path / kLatestName).string(), latest.number),
                           "copy the whole folder again, or remove that file to start afresh");
  }
  const fs::path whole = (fs::absolute(path, ignored) / "").lexically_normal().parent_path();
  const auto name = parse_save_name(whole.filename());
  if (name && name->rest.empty() && is_present(whole.parent_path() / kLatestName)) {
    throw MissingFileError(fmt::format("there is no save in {}", path.string()),
                           "give the folder above it, to load its newest save");
  }
}

}  // namespace

JobSaves find_job_saves(const fs::path& path) {
  if (is_job_save(path)) return {.newest_first = {path}};
  // Before the listing: a save is there before latest.json names it.
  const LatestSave latest = read_latest(path);
  JobSaves saves;
  int64_t highest = 0;
  for (const SaveName& entry : list_save_names(path)) {
    if (!entry.rest.empty()) continue;
    // Version 1 wrote a save under its final name, and committed it in latest.json.
    const bool is_unfinished = latest.format_version == 1 && entry.number > latest.number &&
                               is_version_1(path / entry.name);
    if (is_unfinished) {
      saves.warnings.push_back(
          fmt::format("{} is passed over: {} does not say that it was finished",
                      (path / entry.name).string(), kLatestName));
      continue;
    }
    highest = std::max(highest, entry.number);
    saves.newest_first.push_back(path / entry.name);
  }
  const std::string pointer = (path / kLatestName).string();
  if (saves.newest_first.empty()) {
    require_unused(path, latest);
  } else if (!latest.damage.empty()) {
    saves.warnings.push_back(latest.damage);
  } else if (latest.number == 0) {
    saves.warnings.push_back(pointer + " is missing");
  } else if (latest.number > highest) {
    saves.warnings.push_back(
        fmt::format("{} names save-{}, which is missing", pointer, latest.number));
  }
  return saves;
}

bool is_job_save(const fs::path& path) {
  if (is_present(path / kLatestName)) return false;
  return is_present(path / kSaveIndexName) ||
         (is_checkpoint_folder(path / "optimizer") && is_present(path / "weights"));
}

JobSaveIndex read_job_save(const fs::path& save) {
  if (is_version_1(save)) {
    return {.format_version = 1, .checksum = checksum_of_files(read_manifest(save / "optimizer"))};
  }
  const fs::path path = save / kSaveIndexName;
  const Json index = read_index(path, kJobFormatVersion);
  const JsonField root(index, path.string());
  const JsonField listed = or_damaged(path.string(), [&] { return root["parts"]; });
  require_intact(index, encode_index(kJobFormatVersion, "parts", listed.json()), path);
  JobSaveIndex found{.checksum = root["checksum"].text()};
  for (const std::string& part : listed.keys()) {
    const std::vector<RankFile> files = read_manifest(save / part);
    if (checksum_of_files(files) != listed[part].text()) {
      fail_as_damaged(save.string(),
                      fmt::format("{}/{} is from another save", part, kManifestName));
    }
    found.ranks = static_cast<int>(files.size());
  }
  return found;
}

std::string encode_job_save(const JobParts& parts) {
  Json::Object checksums;
  for (const auto& [part, files] : parts) checksums.emplace_back(part, checksum_of_files(files));
  return encode_index(kJobFormatVersion, "parts", checksums);
}

LatestSave read_latest(const fs::path& folder) {
  const fs::path path = folder / kLatestName;
  if (!is_present(path)) return {};
  try {
    const Json index = read_index(path, kJobFormatVersion);
    const JsonField root(index, path.string());
    const int number = or_damaged(path.string(), [&] { return root["save"].count(1, INT_MAX); });
    const int version = root["format_version"].count(1, kJobFormatVersion);
    if (version > 1) require_intact(index, encode_latest(number), path);
    return {.number = number, .format_version = version};
  } catch (const DamageError& error) {
    return {.damage = error.message()};
  }
}

std::string encode_latest(int64_t number) {
  return encode_index(kJobFormatVersion, "save", number);
}

}  // namespace meshwright::storage
