#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/text.h"
#include "meshwright/shell/script.h"

namespace meshwright {

/// How many of a trainer's main options are among a command's words; 0 if it is no training
/// command.
using CommandScore = std::function<int(const Words& words)>;

/// The command of a script that starts the job.
struct TrainingCommand {
  /// As they were meant: flags that share a word are apart, and lines that a lost backslash has cut
  /// off are joined on. Empty if there is no such command.
  Words words;
  size_t started_words = 0;  ///< How many of them come before the first such cut.
  shell::Command started;    ///< What bash would start.
  size_t index = 0;          ///< Of that one, in the trace.
  int score = 0;
  std::vector<shell::Slip> slips;     ///< Of the cuts, and of flags that share a word.
  std::optional<shell::Place> rival;  ///< Of another command that starts another job.

  /// False for a bare list of flags, and for a command that is only printed.
  bool is_started() const;
};

/// The command with the best score, or the last of several.
TrainingCommand find_training_command(const std::vector<shell::Command>& commands,
                                      const CommandScore& score);

/// `"--fp8-format hybrid"` as two words, whichever way its array was expanded, and likewise a whole
/// command that is handed to ssh or a container as one.
Words separate_words(const Words& words);

}  // namespace meshwright
