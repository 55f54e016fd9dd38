#include "meshwright/frameworks/megatron/read/log.h"

#include <algorithm>
#include <vector>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/shell/variables.h"

namespace meshwright {
namespace {

struct DumpedArgument {
  std::string_view name;
  std::string_view value;
};

/// From `[rank0]:  num_layers ........ 32`.
std::optional<DumpedArgument> dumped_argument(std::string_view line) {
  const size_t dots = line.find(" ..");
  // Scripts quote their logs in comments.
  if (dots == std::string_view::npos || trim(line).starts_with('#')) return std::nullopt;
  const size_t gap = line.find_first_not_of('.', dots + 1);
  if (gap == std::string_view::npos || line[gap] != ' ') return std::nullopt;
  size_t start = dots;
  while (start > 0 && shell::is_name_character(line[start - 1])) --start;
  if (start == dots) return std::nullopt;
  const std::string_view value = line.substr(gap);
  return DumpedArgument{line.substr(start, dots - start),
                        trim(value.substr(0, value.find('\x1b')))};
}

/// Every number that follows `label`.
std::vector<double> numbers_after(std::string_view log, std::string_view label) {
  std::vector<double> numbers;
  for (size_t at = log.find(label); at != std::string_view::npos; at = log.find(label)) {
    log.remove_prefix(std::min(log.find_first_not_of(' ', at + label.size()), log.size()));
    const std::optional<double> number =
        to_real(log.substr(0, log.find_first_not_of("0123456789.")));
    if (number && *number > 0) numbers.push_back(*number);
  }
  return numbers;
}

Flags dumped_flags(std::string_view log) {
  Flags flags;
  bool is_in_dump = true;
  for (const std::string_view line : split(log, '\n')) {
    // DeepSpeed prints its own settings in the same form, after Megatron's.
    if (line.find("- end of arguments -") != std::string_view::npos) is_in_dump = false;
    if (line.find("- arguments -") != std::string_view::npos) is_in_dump = true;
    const std::optional<DumpedArgument> argument = dumped_argument(line);
    if (!is_in_dump || !argument) continue;
    const bool is_empty = argument->value.empty() || argument->value == "[]";
    flags.add(argument->name, {is_empty ? "None" : shell::without_hole_marks(argument->value)});
  }
  return flags;
}

bool are_megatrons(const Flags& dumped) {
  return dumped.is_active("num-layers") || dumped.is_active("tensor-model-parallel-size") ||
         dumped.is_active("micro-batch-size");
}

/// The dump shows the arguments as Megatron has rewritten them.
void restore_given_flags(Flags& flags) {
  if (flags.is_on("use-layer-wise-distributed-optimizer")) {
    flags.add("use-distributed-optimizer", {"True"});
  }
  // Older versions have a default of 1.
  if (flags.peek("recompute-granularity") != "full") flags.add("recompute-num-layers", {"None"});
}

LoggedFigures logged_figures(std::string_view log) {
  LoggedFigures measured;
  std::vector<double> times = numbers_after(log, "elapsed time per iteration (ms):");
  // The first report includes compilation and the set-up of every communicator.
  if (times.size() > 1) times.erase(times.begin());
  std::ranges::sort(times);
  if (!times.empty()) {
    measured.step_seconds = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2 / 1000;
  }
  const std::vector<double> peaks = numbers_after(log, "max allocated:");
  if (!peaks.empty()) measured.peak_memory_gib = std::ranges::max(peaks) * kMiB / kGiB;
  return measured;
}

}  // namespace

bool holds_argument_dump(std::string_view text) {
  return are_megatrons(dumped_flags(text));
}

std::optional<Flags> read_log(std::string_view log, Launch& launch) {
  Flags flags = dumped_flags(log);
  if (!are_megatrons(flags)) return std::nullopt;
  restore_given_flags(flags);
  // The tokenizer is built after the dump, and has the last word on the vocabulary.
  const std::vector<double> vocabulary = numbers_after(log, "padded vocab (size:");
  if (!vocabulary.empty()) flags.add("vocab-size", {std::to_string(vocabulary.back())});
  launch.is_log = true;
  launch.world_size = flags.count("world-size", 1, limits::kDevices);
  launch.measured = logged_figures(log);
  return flags;
}

}  // namespace meshwright
