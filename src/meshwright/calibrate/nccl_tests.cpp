#include "meshwright/calibrate/nccl_tests.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"

namespace meshwright {
namespace {

using LineWords = std::vector<std::string_view>;

/// The collective whose test program, or file, is named in `text`.
std::optional<Collective> named_collective(std::string text) {
  constexpr std::array<std::pair<std::string_view, Collective>, 5> kPrograms = {{
      {"allreduce", Collective::all_reduce},
      {"allgather", Collective::all_gather},
      {"reducescatter", Collective::reduce_scatter},
      {"alltoall", Collective::all_to_all},
      {"sendrecv", Collective::ring_shift},
  }};
  std::erase_if(text, [](char letter) { return letter == '_' || letter == '-'; });
  for (const auto& [name, collective] : kPrograms) {
    if (text.find(name) != std::string::npos) return collective;
  }
  return std::nullopt;
}

struct TimedSize {
  int64_t bytes;
  double microseconds;
  double bus_over_algorithm_rate;
  bool reduces;
};

/// `size count type [redop] [root] time algbw busbw ...`; releases differ in the middle columns.
std::optional<TimedSize> read_timed_size(const LineWords& words) {
  if (words.size() < 6 || !to_count(words[1]) || to_real(words[2])) return std::nullopt;
  const std::optional<int64_t> bytes = to_count(words[0]);
  const auto rate = [&](size_t at) {
    return words[at].find('.') == std::string_view::npos ? -1 : to_real(words[at]).value_or(-1);
  };
  for (size_t at = 3; bytes > 0 && at + 2 < words.size() && at <= 5; ++at) {
    const double time = to_real(words[at]).value_or(0);
    if (time < 1e-3 || rate(at + 1) < 0 || rate(at + 2) < 0) continue;
    return TimedSize{bytes.value_or(0), time, rate(at + 1) > 0 ? rate(at + 2) / rate(at + 1) : 0,
                     words[3] == "sum"};
  }
  return std::nullopt;
}

/// One run of a test program: its list of ranks, then its table.
class NcclRun {
 public:
  bool has_times() const { return !times_.empty(); }
  void name(std::optional<Collective> collective) { named_ = collective; }
  void add_time(const TimedSize& time) { times_.push_back(time); }

  /// `#  Rank  3 Group  0 Pid  71 on  host-a device  3 [0x4e] NVIDIA H100`
  void add_rank(const LineWords& words) {
    const auto on = std::ranges::find(words, "on");
    if (words.end() - on > 1) hosts_[words[2]] = on[1];
  }

  void finish(const std::string& source, std::optional<Collective> given,
              MeasurementSet& into) const {
    if (times_.empty()) return;
    if (hosts_.empty()) {
      throw Error(
          fmt::format("{} has times but no `# Rank` lines, which give the ranks and nodes", source),
          "give the whole output of nccl-tests");
    }
    std::set<std::string_view> nodes;
    for (const auto& [rank, host] : hosts_) nodes.insert(host);
    const Collective collective = given ? *given : named_ ? *named_ : implied(source);
    for (const TimedSize& time : times_) {
      into.collectives.push_back({"", collective, static_cast<int>(hosts_.size()),
                                  static_cast<int>(nodes.size()), time.bytes,
                                  time.microseconds * kMicro});
    }
  }

 private:
  /// The bus rate is the algorithm's times 2(n-1)/n for an all-reduce, and (n-1)/n for a
  /// reduce-scatter. The ones that do not reduce look alike.
  Collective implied(const std::string& source) const {
    if (const auto collective = named_collective(to_lower(source.substr(source.rfind('/') + 1)))) {
      return *collective;
    }
    const TimedSize& last = times_.back();
    const double steps =
        last.bus_over_algorithm_rate / (1 - 1.0 / static_cast<double>(hosts_.size()));
    if (last.reduces && std::abs(steps - 2) < 0.05) return Collective::all_reduce;
    if (last.reduces && std::abs(steps - 1) < 0.005) return Collective::reduce_scatter;
    throw Error(fmt::format("{} does not say which collective it timed", source),
                "name it with --collective, or in the file's name");
  }

  std::optional<Collective> named_;
  std::map<std::string_view, std::string_view> hosts_;
  std::vector<TimedSize> times_;
};

}  // namespace

bool is_nccl_tests_output(std::string_view text) {
  return to_lower(text).find("busbw") != std::string::npos;
}

void read_nccl_tests(std::string_view text, const std::string& source,
                     std::optional<Collective> collective, MeasurementSet& into) {
  const std::string lowered = to_lower(text);
  const size_t rows_before = into.collectives.size();
  NcclRun run;
  const auto start_next = [&] {
    if (!run.has_times()) return;
    run.finish(source, collective, into);
    run = {};
  };
  for (const std::string_view line : split(lowered, '\n')) {
    LineWords words = split_words(line);
    // mpirun and srun can put a tag in front of every line.
    if (!words.empty() && words[0].ends_with(':')) words.erase(words.begin());
    if (words.size() > 2 && words[0] == "#" && words[1] == "rank") {
      start_next();
      run.add_rank(words);
    } else if (const std::optional<TimedSize> time = read_timed_size(words)) {
      run.add_time(*time);
    } else if (line.find("_perf") != std::string_view::npos &&
               line.find("concluded") == std::string_view::npos) {
      start_next();
      const std::optional<Collective> named = named_collective(std::string(line));
      if (!named && !collective) {
        throw Error(
            fmt::format("{} times a collective that no job here uses: {}", source, excerpt(line)),
            "give all_reduce, all_gather, reduce_scatter, alltoall or sendrecv");
      }
      run.name(named);
    }
  }
  start_next();
  if (into.collectives.size() == rows_before) {
    throw Error(fmt::format("{} has the header of nccl-tests but no times", source),
                "check that the test ran to its end");
  }
}

}  // namespace meshwright
