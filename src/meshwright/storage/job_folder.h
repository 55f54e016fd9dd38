#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "meshwright/storage/checkpoint_folder.h"

// A whole job's checkpoint is a folder with a subfolder for each save: save-1, save-2 and so on.
// A save is made of parts, which are checkpoint folders, and save.json, which ties them together.
// It gets its name only once it is complete. docs/checkpoint-format.md describes the format.

namespace meshwright::storage {

/// The ranks' files of each part, by the part's name.
using JobParts = std::map<std::string, std::vector<RankFile>>;

inline constexpr int kJobFormatVersion = 2;
inline constexpr const char* kLatestName = "latest.json";
inline constexpr const char* kSaveIndexName = "save.json";

/// What a load may try.
struct JobSaves {
  std::vector<std::filesystem::path> newest_first;  ///< Empty only if nothing was ever saved.
  std::vector<std::string> warnings;
};

/// The saves in `path`, or `path` itself if it is a save. Refuses a path that shows signs of saves
/// but has none, since its job would start afresh.
JobSaves find_job_saves(const std::filesystem::path& path);

/// Whether `path` is one save, and not a folder of them.
bool is_job_save(const std::filesystem::path& path);

struct JobSaveIndex {
  int format_version = kJobFormatVersion;
  int ranks = 0;         ///< That saved it. Version 1 does not say.
  std::string checksum;  ///< Tells this save from another that gets its name later.
};

/// Refuses a save whose index or manifests are missing, damaged or of different saves.
JobSaveIndex read_job_save(const std::filesystem::path& save);

std::string encode_job_save(const JobParts& parts);

/// What latest.json says. It is a pointer for people and scripts, and no load depends on it.
struct LatestSave {
  int64_t number = 0;  ///< 0 if the file is missing or damaged.
  int format_version = kJobFormatVersion;
  std::string damage;
};

LatestSave read_latest(const std::filesystem::path& folder);
std::string encode_latest(int64_t number);

}  // namespace meshwright::storage
