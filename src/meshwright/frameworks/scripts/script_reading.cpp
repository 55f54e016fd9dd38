#include "meshwright/frameworks/scripts/script_reading.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/scripts/script_notes.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/shell/typos.h"

namespace meshwright {
namespace {

using shell::Typo;
using TypoFilter = std::function<bool(const Typo&)>;

/// Follows one script, with any choice of its typos mended.
class ScriptFollower {
 public:
  ScriptFollower(std::string_view text, const shell::Environment& pinned, const LaunchHints& hints,
                 const CommandScore& score)
      : text_(text), pinned_(pinned), hints_(hints), score_(score) {}

  ScriptReading follow(const TypoFilter& should_mend) {
    ScriptReading reading{shell::Variables(pinned_)};
    const auto mended = [&](std::string_view text, const std::string& file) {
      reading.variables.budget.scan(text.size());
      return shell::mend_typos(text, file, should_mend);
    };
    shell::Surroundings surroundings{.script_path = hints_.files.path,
                                     .working_folder = hints_.files.working_folder,
                                     .nodes = hints_.nodes,
                                     .devices_per_node = hints_.devices_per_node,
                                     .usual_devices_per_node = hints_.usual_devices_per_node};
    surroundings.read_file = [&](const std::string& path) -> std::optional<std::string> {
      if (!hints_.files.read || sets_up_the_machine(path)) return std::nullopt;
      if (!files_.contains(path)) files_[path] = hints_.files.read(path);
      const std::optional<std::string>& text = files_[path];
      return text ? std::optional(mended(*text, path)) : std::nullopt;
    };
    reading.trace = shell::trace_script(mended(text_, ""), reading.variables, surroundings);
    reading.command = find_training_command(reading.trace.commands, score_);
    if (reading.command.words.empty()) follow_documents(reading, surroundings);
    return reading;
  }

  /// Nothing if bash could not read the script so.
  std::optional<ScriptReading> try_to_follow(const TypoFilter& should_mend) {
    try {
      return follow(should_mend);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  /// A wrapper writes its job into a here-document, for sbatch or a container.
  void follow_documents(ScriptReading& reading, const shell::Surroundings& surroundings) const {
    for (const auto& [place, document] : reading.trace.here_documents) {
      const Words words = separate_words({document});

      if (std::ranges::none_of(words, names_python_file) || score_(words) == 0) continue;
      // So that its lines have the numbers that they have in the file.
      const std::string text = std::string(place.line, '\n') + document;
      shell::Trace inner = shell::trace_script(text, reading.variables, surroundings);
      reading.command = find_training_command(inner.commands, score_);
      if (reading.command.words.empty()) continue;
      if (!inner.batch_request.is_batch) inner.batch_request = reading.trace.batch_request;
      inner.written_files.merge(reading.trace.written_files);
      for (shell::OtherFile& file : reading.trace.other_files) {
        file.commands_before = 0;
        inner.other_files.push_back(std::move(file));
      }
      reading.trace = std::move(inner);
      return;
    }
  }

  std::string_view text_;
  const shell::Environment& pinned_;
  const LaunchHints& hints_;
  const CommandScore& score_;
  std::map<std::string, std::optional<std::string>> files_;
};

bool starts_alike(const std::optional<ScriptReading>& one, const ScriptReading& other) {
  const auto launch_of = [](const ScriptReading& reading) {
    return std::tuple(reading.command.started.words, reading.command.words,
                      slips_before_launch(reading).size());
  };
  return one && launch_of(*one) == launch_of(other);
}

/// The kernel and sbatch read the first line before bash does.
bool spoils_first_line(const Typo& typo, std::string_view text) {
  const bool is_of_file =
      typo.kind == Typo::Kind::line_ends || typo.kind == Typo::Kind::byte_order_mark;
  if (!is_of_file || !typo.place.file.empty()) return false;
  if (text.find("#SBATCH") != std::string_view::npos) return true;
  return typo.kind == Typo::Kind::line_ends && typo.place.line == 1 && text.starts_with("#!");
}

/// Those with which, each alone, bash starts something else than was meant.
std::vector<Typo> harmful_typos(const std::set<Typo>& typos, const ScriptReading& meant,
                                ScriptFollower& follower) {
  // Each is tried by following the script once more.
  constexpr size_t kMostTrials = 64;
  size_t trials =
      std::min<uint64_t>(kMostTrials, shell::Budget::kMostWork / meant.variables.budget.work());
  std::vector<Typo> harmful;
  for (const Typo& typo : typos) {
    if (trials-- == 0) break;
    const auto is_another = [&](const Typo& other) { return other != typo; };
    if (!starts_alike(follower.try_to_follow(is_another), meant)) harmful.push_back(typo);
  }
  if (harmful.empty()) harmful.push_back(*typos.rbegin());
  return harmful;
}

void add_shell_slips(const ScriptReading& meant, std::string_view text,
                     std::vector<shell::Slip>& slips) {
  // Round a command in Markdown there is prose, which is not for bash.
  const bool has_prose = text.starts_with("```") || text.find("\n```") != std::string_view::npos;
  for (const shell::Slip& slip : slips_before_launch(meant)) {
    if (!has_prose || slip.statement == meant.command.started.statement) slips.push_back(slip);
  }
  slips.insert(slips.end(), meant.command.slips.begin(), meant.command.slips.end());
}

}  // namespace

ScriptReading read_script(std::string_view text, const shell::Environment& pinned,
                          const LaunchHints& hints, const CommandScore& score, Launch& launch) {
  ScriptFollower follower(text, pinned, hints, score);
  std::set<Typo> typos;
  const auto note = [&](const Typo& typo) {
    constexpr size_t kMostTypos = 4096;
    if (typos.size() < kMostTypos) typos.insert(typo);
    return true;
  };
  std::optional<ScriptReading> meant;
  std::optional<ScriptReading> written;
  const auto follow_as_written = [&] {
    if (!typos.empty()) written = follower.try_to_follow([](const Typo&) { return false; });
  };
  try {
    meant = follower.follow(note);
    follow_as_written();
  } catch (const Error&) {
    follow_as_written();
    if (!written || written->command.words.empty()) throw;
  }
  // What looked like a typo may be sound.
  if (!meant || (written && written->command.score > meant->command.score)) meant = written;

  std::vector<shell::Slip> slips;
  if (meant->command.is_started()) {
    std::set<Typo> harmful;
    if (!typos.empty() && !starts_alike(written, *meant)) {
      for (const Typo& typo : harmful_typos(typos, *meant, follower)) harmful.insert(typo);
    }
    for (const Typo& typo : typos) {
      if (harmful.contains(typo) || spoils_first_line(typo, text)) slips.push_back(slip_of(typo));
    }
    add_shell_slips(*meant, text, slips);
  }
  std::ranges::stable_sort(slips, {}, &shell::Slip::place);
  for (const shell::Slip& slip : slips)
    launch.slips.push_back({slip.place.line, slip.message, slip.fix, slip.place.file});
  note_script(*meant, hints, launch);
  return std::move(*meant);
}

}  // namespace meshwright
