#include "meshwright/storage/header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstring>
#include <set>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/storage/checksum.h"

namespace meshwright::storage {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kSealMark = R"("header_checksum":")";
/// In the order of StoredType.
constexpr std::array<std::string_view, 5> kSafetensorsTypes = {"F32", "BF16", "F16", "F64", "U8"};

/// What safetensors has no place for: the checksum, and where a piece lies in the whole tensor.
Json encode_extras(const StoredTensor& tensor) {
  Json extras;
  extras.set("checksum", tensor.checksum);
  if (tensor.info.piece.empty()) return extras;
  Json::Array dimensions;
  for (const std::vector<Run>& runs : tensor.info.piece) {
    Json::Array pairs;
    for (const Run& run : runs) pairs.emplace_back(std::vector{run.start, run.length});
    dimensions.emplace_back(std::move(pairs));
  }
  return extras.set("whole_shape", tensor.info.shape).set("runs", std::move(dimensions));
}

Json encode_entry(const StoredTensor& tensor) {
  return Json::Object{
      {"dtype", kSafetensorsTypes[static_cast<size_t>(tensor.info.type)]},
      {"shape", tensor.info.piece_shape()},
      {"data_offsets", std::vector{tensor.offset, tensor.offset + tensor.info.piece_bytes()}}};
}

std::vector<int64_t> read_sizes(const JsonField& field) {
  std::vector<int64_t> sizes;
  for (const JsonField& item : field.items()) sizes.push_back(item.integer(0, kMostBytes));
  return sizes;
}

std::array<int64_t, 2> read_pair(const JsonField& field) {
  const std::vector<int64_t> sizes = read_sizes(field);
  if (sizes.size() != 2) throw Error(field.where() + " must hold two numbers", "");
  return {sizes[0], sizes[1]};
}

Region read_region(const JsonField& field) {
  Region region;
  for (const JsonField& dimension : field.items()) {
    std::vector<Run>& runs = region.emplace_back();
    for (const JsonField& item : dimension.items()) {
      const auto [start, length] = read_pair(item);
      runs.push_back({.start = start, .length = length});
    }
  }
  return region;
}

StoredTensor read_entry(const std::string& name, const Json& value, const JsonField& extras) {
  const JsonField entry(value, "tensor " + excerpt(name));
  const auto type = std::ranges::find(kSafetensorsTypes, entry["dtype"].text());
  if (type == kSafetensorsTypes.end()) throw Error(entry.where() + " has an unknown dtype", "");
  const std::vector<int64_t> stored_shape = read_sizes(entry["shape"]);
  TensorInfo info{.name = name,
                  .type = static_cast<StoredType>(type - kSafetensorsTypes.begin()),
                  .shape = stored_shape};
  if (extras.has("runs")) {
    info.shape = read_sizes(extras["whole_shape"]);
    info.piece = read_region(extras["runs"]);
  }
  require_valid(info);
  const auto [begin, end] = read_pair(entry["data_offsets"]);
  if (info.piece_shape() != stored_shape || end - begin != info.piece_bytes()) {
    throw Error(entry.where() + " has a shape that does not fit its bytes", "");
  }
  return {.info = std::move(info), .offset = begin, .checksum = extras["checksum"].text()};
}

std::vector<StoredTensor> read_entries(const Json& root, const JsonField& metadata) {
  const Json extras_json = Json::parse(metadata["tensors"].text(), "its list of checksums");
  const std::vector<JsonField> extras = JsonField(extras_json, "its list of checksums").items();
  std::vector<StoredTensor> tensors;
  std::set<std::string_view> names;
  for (const auto& [name, value] : *root.get_if<Json::Object>()) {
    if (name == kMetadataKey) continue;
    if (tensors.size() == extras.size() || !names.insert(name).second) {
      throw Error(fmt::format("tensor {} has no checksum of its own", excerpt(name)), "");
    }
    tensors.push_back(read_entry(name, value, extras[tensors.size()]));
  }
  return tensors;
}

/// The bytes that the tensors take, which must follow each other without gaps.
int64_t data_bytes(const std::vector<StoredTensor>& tensors, std::string_view source) {
  std::vector<Run> extents;
  extents.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) {
    extents.push_back({.start = tensor.offset, .length = tensor.info.piece_bytes()});
  }
  std::sort(extents.begin(), extents.end());
  int64_t end = 0;
  for (const Run& extent : extents) {
    if (extent.start != end) fail_as_damaged(source, "its tensors overlap or leave a gap");
    end += extent.length;
  }
  return end;
}

void require_file_bytes(const File& file, int64_t needed) {
  if (file.size() >= needed) return;
  throw DamageError(fmt::format("{} is truncated: it has {} bytes, but needs at least {}",
                                file.shown().string(), file.size(), needed),
                    "copy it again, or load an earlier checkpoint");
}

std::string read_header_bytes(const File& file) {
  std::string bytes(kLengthBytes + 1, '\0');
  require_file_bytes(file, std::ssize(bytes));
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  if (bytes.back() != '{' || length > limits::kFileBytes) {
    throw DamageError(
        fmt::format("{} is not a Meshwright checkpoint, or its start is damaged: it has no "
                    "safetensors header of at most {} MiB",
                    file.shown().string(), limits::kFileBytes >> 20),
        bytes.starts_with("PK") ? "for a file from torch.save, use "
                                  "load_state_dict(torch.load(path))"
                                : "check that it is the right file");
  }
  require_file_bytes(file, static_cast<int64_t>(kLengthBytes + length));
  bytes.resize(kLengthBytes + length);
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace

std::string encode_header(const Header& header) {
  Json::Array extras;
  Json::Object root = {{std::string(kMetadataKey), Json()}};
  for (const StoredTensor& tensor : header.tensors) {
    extras.push_back(encode_extras(tensor));
    root.emplace_back(tensor.info.name, encode_entry(tensor));
  }
  root.front().second = Json::Object{{"header_checksum", std::string(kChecksumDigits, '0')},
                                     {"format", kFormatName},
                                     {"format_version", std::to_string(kFormatVersion)},
                                     {"description", header.description},
                                     {"tensors", Json(std::move(extras)).dump()}};
  std::string bytes = std::string(kLengthBytes, '\0') + Json(std::move(root)).dump();
  // Padded, so that a reader which maps the file finds the widest type aligned.
  bytes.resize(round_up(bytes.size(), sizeof(double)), ' ');
  const uint64_t length = bytes.size() - kLengthBytes;
  if (length > limits::kFileBytes) {
    throw Error(fmt::format("the header for {} tensors would pass the limit of {} MiB",
                            header.tensors.size(), limits::kFileBytes >> 20),
                "split the parameters between several optimizers");
  }
  std::memcpy(bytes.data(), &length, kLengthBytes);
  seal_header(bytes);
  return bytes;
}

std::string seal_header(std::string& bytes) {
  const size_t mark = bytes.find(kSealMark);
  if (mark == std::string::npos || bytes.size() < mark + kSealMark.size() + kChecksumDigits) {
    return "";
  }
  const size_t at = mark + kSealMark.size();
  bytes.replace(at, kChecksumDigits, kChecksumDigits, '0');
  std::string checksum = checksum_of(bytes);
  bytes.replace(at, kChecksumDigits, checksum);
  return checksum;
}

Header read_header(const File& file) {
  const std::string source = file.shown().string();
  const std::string bytes = read_header_bytes(file);
  const Json root = or_damaged(source, [&] {
    return Json::parse(std::string_view(bytes).substr(kLengthBytes), "its header");
  });
  const JsonField top(root, "its header");
  const JsonField metadata = top.find(kMetadataKey).value_or(top);
  // Before the checksum, which a newer format may compute in another way.
  require_known_format(metadata, source, kFormatVersion);

  std::string sealed = bytes;
  Header header{.bytes = std::ssize(bytes), .checksum = seal_header(sealed)};
  if (header.checksum.empty() || sealed != bytes) {
    fail_as_damaged(source, "its header does not match its checksum");
  }
  header.description = or_damaged(source, [&] { return metadata["description"].text(); });
  header.tensors = or_damaged(source, [&] { return read_entries(root, metadata); });

  const int64_t end = header.bytes + data_bytes(header.tensors, source);
  require_file_bytes(file, end);
  if (file.size() > end) {
    fail_as_damaged(source, fmt::format("{} bytes follow its last tensor", file.size() - end));
  }
  return header;
}

void require_known_format(const JsonField& metadata, std::string_view source, int newest) {
  const bool is_object = metadata.json().get_if<Json::Object>() != nullptr;
  const auto format = is_object ? metadata.find("format") : std::nullopt;
  const auto* name = format ? format->json().get_if<std::string>() : nullptr;
  if (name == nullptr || *name != kFormatName) {
    throw DamageError(
        fmt::format("{} is not a Meshwright checkpoint, or is damaged: its format is not "
                    "given as \"{}\"",
                    source, kFormatName),
        "give the path of a checkpoint that Meshwright saved");
  }
  const int version =
      or_damaged(source, [&] { return metadata["format_version"].count(1, INT_MAX); });
  if (version > newest) {
    throw Error(fmt::format("{} has format version {}, which is newer than version {} that this "
                            "Meshwright reads",
                            source, version, newest),
                "upgrade Meshwright");
  }
}

void fail_as_damaged(std::string_view source, std::string_view cause) {
  throw DamageError(fmt::format("{} is damaged: {}", source, cause),
                    "copy it again, or load an earlier checkpoint");
}

}  // namespace meshwright::storage
