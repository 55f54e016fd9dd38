#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "meshwright/base/json.h"
#include "meshwright/storage/checkpoint_folder.h"

// The small JSON files that say what a folder holds.

namespace meshwright::storage {

inline constexpr const char* kManifestName = "manifest.json";

/// The text of an index file: the format, the checksum of `contents`, and `contents` under `key`.
std::string encode_index(int version, const std::string& key, const Json& contents);

/// The JSON of an index file of our format, in a version up to `newest`.
Json read_index(const std::filesystem::path& path, int newest);

/// Refuses an index that is not what encode_index gave, but for its spacing.
void require_intact(const Json& index, const std::string& encoded,
                    const std::filesystem::path& path);

std::string encode_manifest(const std::vector<RankFile>& files);

/// The files that make up the checkpoint in `folder`, by rank.
std::vector<RankFile> read_manifest(const std::filesystem::path& folder);

/// Stands for every byte of a checkpoint, since each file's checksum covers its tensors'.
std::string checksum_of_files(const std::vector<RankFile>& files);

/// Refuses to commit files that this host cannot see.
void require_rank_files(const std::filesystem::path& folder, const std::vector<RankFile>& files);

}  // namespace meshwright::storage
