#include "meshwright/base/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/format.h>
#include <unistd.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"

namespace meshwright {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail_on_file(std::string_view verb, const std::filesystem::path& path, int code) {
  throw FileError(
      fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code)),
      code == ENOSPC ? "free some space, or name a path on another disk"
                     : "check the path and its permissions");
}

void write_bytes(const std::filesystem::path& path, std::string_view text,
                 const std::filesystem::path& shown) {
  const OpenFile file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fflush(file.get()) != 0) {
    fail_on_file("write", shown, errno);
  }
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const bool is_stdin = path == "-";
  const OpenFile opened(is_stdin ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = is_stdin ? stdin : opened.get();
  if (file == nullptr) fail_on_file("read", path, errno);
  const std::string source = is_stdin ? "standard input" : path.string();

  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file)) {
    bytes.append(block.data(), count);
    if (std::ssize(bytes) > limits::kFileBytes) {
      throw Error(
          fmt::format("{} is larger than the limit of {} MiB", source, limits::kFileBytes >> 20),
          "check that it is the right file, or cut it to the part that matters");
    }
  }
  if (std::ferror(file) != 0) fail_on_file("read", path, errno);
  return decode_text(bytes, source);
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  namespace fs = std::filesystem;
  if (path == "-") {
    throw Error("a file to write cannot be -, since standard output carries the result",
                "name a file, or use --json");
  }
  std::error_code failure;
  // A pipe or a device cannot be replaced, only written to.
  if (fs::exists(path, failure) && !fs::is_regular_file(path, failure)) {
    write_bytes(path, text, path);
    return;
  }
  fs::path target = fs::weakly_canonical(path, failure);
  if (failure) target = path;
  const fs::path draft = fmt::format("{}.{}.part", target.string(), ::getpid());
  try {
    write_bytes(draft, text, path);
    if (std::rename(draft.c_str(), target.c_str()) != 0) fail_on_file("write", path, errno);
  } catch (const FileError&) {
    fs::remove(draft, failure);
    throw;
  }
}

}  // namespace meshwright
