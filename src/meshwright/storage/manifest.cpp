#include "meshwright/storage/manifest.h"

#include <algorithm>
#include <system_error>

#include <fmt/format.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/json.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/open_file.h"
#include "meshwright/storage/checksum.h"
#include "meshwright/storage/damage.h"
#include "meshwright/storage/header.h"

namespace meshwright::storage {
namespace {

Json encode_files(const std::vector<RankFile>& files) {
  Json::Array entries;
  for (const RankFile& file : files) {
    entries.emplace_back(
        Json::Object{{"name", file.name}, {"stage", file.stage}, {"checksum", file.checksum}});
  }
  return entries;
}

}  // namespace

std::string encode_index(int version, const std::string& key, const Json& contents) {
  const Json root = Json::Object{{"format", kFormatName},
                                 {"format_version", version},
                                 {"checksum", checksum_of(contents.dump())},
                                 {key, contents}};
  return root.dump(/*indented=*/true);
}

Json read_index(const std::filesystem::path& path, int newest) {
  const std::string source = path.string();
  const File file = File::open_to_read(path);
  if (file.size() > limits::kFileBytes) fail_as_damaged(source, "it is too large");
  std::string bytes(static_cast<size_t>(file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  Json index =
      or_damaged(source, [&] { return Json::parse(decode_text(bytes, "it"), "its text"); });
  require_known_format(JsonField(index, source), source, newest);
  return index;
}

void require_intact(const Json& index, const std::string& encoded,
                    const std::filesystem::path& path) {
  const Json expected = Json::parse(encoded, path.string());
  const JsonField found(index, path.string());
  const std::vector<std::string> keys = found.keys();
  for (const auto& [key, value] : *expected.get_if<Json::Object>()) {
    const auto member = found.find(key);
    if (std::ranges::count(keys, key) != 1 || !member || member->json().dump() != value.dump()) {
      fail_as_damaged(path.string(), "it does not match its checksum");
    }
  }
}

std::string encode_manifest(const std::vector<RankFile>& files) {
  return encode_index(kFormatVersion, "files", encode_files(files));
}

std::vector<RankFile> read_manifest(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kManifestName;
  std::error_code failure;
  if (!std::filesystem::exists(path, failure) && !failure) {
    throw MissingFileError(fmt::format("{} holds no checkpoint: it has no {}, which a save writes "
                                       "once every rank has finished",
                                       folder.string(), kManifestName),
                           "check the path, or load an earlier checkpoint");
  }
  const Json index = read_index(path, kFormatVersion);
  std::vector<RankFile> files;
  or_damaged(path.string(), [&] {
    for (const JsonField& entry : JsonField(index, "its text")["files"].items()) {
      files.push_back({.name = entry["name"].text(),
                       .stage = entry["stage"].count(0, limits::kDevices),
                       .checksum = entry["checksum"].text()});
      if (files.back().name.find('/') != std::string::npos) {
        throw Error("it names a file outside its folder", "");
      }
    }
  });
  if (files.empty()) fail_as_damaged(path.string(), "it lists no file");
  require_intact(index, encode_manifest(files), path);
  return files;
}

std::string checksum_of_files(const std::vector<RankFile>& files) {
  return checksum_of(encode_files(files).dump());
}

void require_rank_files(const std::filesystem::path& folder, const std::vector<RankFile>& files) {
  for (const RankFile& file : files) {
    std::error_code failure;
    if (std::filesystem::is_regular_file(folder / file.name, failure)) continue;
    throw FileError(
        fmt::format("cannot finish the checkpoint in {}: a rank wrote {}, but it is not "
                    "there",
                    folder.string(), file.name),
        "give every rank the same path, on a file system that all of them share, and "
        "let no other job save to it");
  }
}

}  // namespace meshwright::storage
