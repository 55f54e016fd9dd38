#include "meshwright/base/command_files.h"

#include <utility>

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "meshwright/base/draft_file.h"
#include "meshwright/base/error.h"

namespace meshwright {
namespace {

thread_local CommandFiles* innermost_files = nullptr;

/// Replacing the file that a standard stream writes to would lose all that the stream wrote.
void require_no_redirection(const struct stat& file, const std::string& shown) {
  for (const auto& [descriptor, name] :
       {std::pair(STDOUT_FILENO, "stdout"), std::pair(STDERR_FILENO, "stderr")}) {
    struct stat stream {};
    if (::fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev &&
        stream.st_ino == file.st_ino) {
      throw Error(fmt::format("{} is the file that {} goes to", shown, name),
                  fmt::format("name another file, or /dev/{} to add to this one", name));
    }
  }
}

}  // namespace

CommandFiles::CommandFiles() : outer_(std::exchange(innermost_files, this)) {}

CommandFiles::~CommandFiles() {
  innermost_files = outer_;
}

void CommandFiles::add_input(int descriptor, std::string_view source) {
  struct stat status {};
  if (innermost_files == nullptr || ::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return;
  }
  innermost_files->add(
      {.shown = std::string(source), .device = status.st_dev, .inode = status.st_ino});
}

void CommandFiles::add_output(const std::filesystem::path& path, std::string_view option) {
  if (innermost_files == nullptr || path.empty()) return;
  Use use{.shown = fmt::format("{} {}", option, path.string()), .is_output = true};
  const std::filesystem::path target = follow_links(path);
  if (struct stat status{}; ::stat(path.c_str(), &status) != 0) {
    use.future_path = target;
  } else if (S_ISCHR(status.st_mode)) {
    return;  // A terminal or /dev/null can take any number of outputs.
  } else {
    if (S_ISREG(status.st_mode) && !names_descriptor(target)) {
      require_writable(path);
      require_no_redirection(status, use.shown);
    }
    use.device = status.st_dev;
    use.inode = status.st_ino;
  }
  innermost_files->add(std::move(use));
}

void CommandFiles::add(Use use) {
  for (const Use& other : uses_) {
    const bool is_same = other.device == use.device && other.inode == use.inode &&
                         other.future_path == use.future_path;
    if (!is_same || !(use.is_output || other.is_output)) continue;
    if (use.is_output && other.is_output) {
      throw Error(fmt::format("{} and {} are the same file", other.shown, use.shown),
                  "give each output a file of its own");
    }
    const auto [output, input] = use.is_output ? std::pair(use, other) : std::pair(other, use);
    throw Error(fmt::format("{} would overwrite an input, {}", output.shown, input.shown),
                "name another file for the output");
  }
  uses_.push_back(std::move(use));
}

}  // namespace meshwright
