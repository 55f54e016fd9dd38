#include "meshwright/cluster/dumps/probe.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace meshwright {
namespace {

/// A tool that starts the driver on 16 idle devices takes some tens of seconds.
constexpr std::chrono::seconds kToolPatience{120};

/// A running tool, with both its output streams in one pipe.
class ToolProcess {
 public:
  explicit ToolProcess(std::string_view command) {
    std::vector<std::string> words;
    for (const std::string_view word : split_words(command)) words.emplace_back(word);
    std::vector<char*> arguments(words.size() + 1);
    for (size_t at = 0; at < words.size(); ++at) arguments[at] = words[at].data();

    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) throw Error(std::generic_category().message(errno), "");
    output_ = ends[0];
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (::posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ) != 0)
      id_ = 0;
    ::posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
  }
  ToolProcess(const ToolProcess&) = delete;
  ToolProcess& operator=(const ToolProcess&) = delete;
  ~ToolProcess() {
    ::close(output_);
    if (!started()) return;
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  bool started() const { return id_ > 0; }

  std::string read_to_end() const {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + kToolPatience;
    std::string bytes;
    std::array<char, 4096> block{};
    while (Clock::now() < deadline && std::ssize(bytes) <= limits::kFileBytes) {
      pollfd readable{output_, POLLIN, 0};
      if (::poll(&readable, 1, /*timeout=*/1000) <= 0) continue;
      const ssize_t count = ::read(output_, block.data(), block.size());
      if (count == 0) return bytes;
      if (count > 0) bytes.append(block.data(), count);
    }
    throw Error(fmt::format("it had not finished after {} s or {} MiB", kToolPatience.count(),
                            limits::kFileBytes >> 20),
                "");
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
};

/// Nothing if the tool is not installed.
std::optional<TopologyDump> ask_tool(const std::vector<std::string>& commands) {
  std::string text;
  for (const std::string& command : commands) {
    const ToolProcess tool(command);
    if (!tool.started()) return std::nullopt;
    text += decode_text(tool.read_to_end(), "its output") + "\n";
  }
  try {
    // The name of the tool may be all that tells its vendor.
    return parse_topology(text + commands[0], "its output");
  } catch (const Error& error) {
    throw Error(fmt::format("{} (it begins {})", error.message(), excerpt(trim(text))), "");
  }
}

}  // namespace

TopologyDump probe_topology() {
  // nvidia-smi comes last, as other vendors ship imitations of it.
  const std::vector<std::vector<std::string>> tools = {
      {"ppu-smi topo -m"},      {"mx-smi topo -m"},
      {"npu-smi info -t topo"}, {"rocm-smi --showtopo", "rocm-smi --shownodesbw"},
      {"amd-smi topology"},     {"nvidia-smi topo -m"}};
  std::vector<std::string> names;
  std::vector<std::string> failures;
  for (const std::vector<std::string>& commands : tools) {
    names.emplace_back(split_words(commands[0])[0]);
    try {
      if (std::optional<TopologyDump> dump = ask_tool(commands)) return *dump;
    } catch (const Error& error) {
      failures.push_back(fmt::format("{} failed: {}", commands[0], error.message()));
    }
  }
  throw Error(failures.empty() ? fmt::format("no topology was given, and none of {} is on PATH",
                                             join(names, ", "))
                               : join(failures, "; "),
              "save such a tool's output on the node and give it as --topology FILE, or name "
              "built-in wiring with --device NAME or --ppu-num-per-node 8|16");
}

}  // namespace meshwright
