#include "meshwright/frameworks/scripts/training_command.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/configs/config.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

bool only_prints(const Words& words) {
  return words[0] == "echo" || words[0] == "printf";
}

/// Not a whole command in quotes that ends in one.
bool is_python_file(const std::string& word) {
  return names_python_file(word) && word.find(' ') == std::string::npos;
}

/// Those that hand their words to the trainer as they are.
bool is_direct_launcher(std::string_view program) {
  program = file_name_of(program);
  return program.starts_with("python") || program == "torchrun" || program == "msrun";
}

/// Those that hand them to another shell, which splits them again.
bool splits_again(const std::string& program) {
  return program == "ssh" || program == "pdsh" || program == "watch" || program == "tmux";
}

/// Whether `next` is a line that only a backslash would have joined to `words`.
bool is_cut_off(const Words& next, const Words& words) {
  // `a.b=c` is an override, and no assignment.
  if (is_flag_word(next[0]) || (is_override(next[0]) && next[0].find('.') < next[0].find('=')))
    return true;
  return is_python_file(next[0]) && is_direct_launcher(words[0]) &&
         std::ranges::none_of(words, is_python_file) && std::ranges::count(words, "-m") == 0 &&
         std::ranges::count(words, "-c") == 0;
}

/// A word such as `"--a 1 --b 2"`, which the trainer's parser gets whole.
std::optional<std::string> glued_word(const Words& words) {
  const auto script = std::ranges::find_if(words, is_python_file);
  if (script == words.end() || std::none_of(words.begin(), script, is_direct_launcher) ||
      std::any_of(words.begin(), script, splits_again)) {
    return std::nullopt;
  }
  for (auto word = script + 1; word != words.end(); ++word) {
    const std::vector<std::string_view> pieces = split_words(*word);
    const bool has_space = word->find_first_of(" \t\n") < word->find('=');
    const bool is_value = is_flag_word(word[-1]) && word[-1].ends_with("args");
    if (has_space && !is_value && !pieces.empty() && is_flag_word(pieces[0]) &&
        !shell::flag_if_possible(pieces[0])) {
      return *word;
    }
  }
  return std::nullopt;
}

/// Whatever starts the trainer.
bool is_same_job(const Words& one, const Words& other) {
  const auto job = [](const Words& words) {
    const auto script = std::ranges::find_if(words, is_python_file);
    return std::span(script == words.end() ? words.begin() : script + 1, words.end());
  };
  return std::ranges::equal(job(one), job(other));
}

std::vector<TrainingCommand> join_cut_lines(const std::vector<shell::Command>& commands) {
  std::vector<TrainingCommand> joined;
  for (size_t index = 0; index < commands.size(); ++index) {
    Words words = separate_words(commands[index].words);
    if (words.empty()) continue;
    if (joined.empty() || !is_cut_off(words, joined.back().words)) {
      const size_t count = words.size();
      joined.push_back({.words = std::move(words), .started_words = count, .index = index});
      continue;
    }
    TrainingCommand& above = joined.back();
    above.slips.push_back(
        {commands[index].place,
         fmt::format("no backslash joins this line to the command above, so bash ends the command "
                     "before {}",
                     excerpt(shell::show_holes(words[0]))),
         "end the line above with a backslash, and leave no comment or empty line between"});
    append(above.words, words);
  }
  return joined;
}

}  // namespace

bool TrainingCommand::is_started() const {
  // `MODEL_ARGS:` heads a list in YAML.
  return !started.words.empty() && !words.empty() && !is_flag_word(words[0]) &&
         !words[0].ends_with(':') && !only_prints(words);
}

Words separate_words(const Words& words) {
  Words separate;
  for (const std::string& word : words) {
    const std::vector<std::string_view> pieces = split_words(word);
    if (std::ranges::any_of(pieces, is_flag_word)) {
      separate.insert(separate.end(), pieces.begin(), pieces.end());
    } else if (!pieces.empty() && word != "-") {
      separate.push_back(word);
    }
  }
  return separate;
}

TrainingCommand find_training_command(const std::vector<shell::Command>& commands,
                                      const CommandScore& score) {
  TrainingCommand best;
  for (TrainingCommand& next : join_cut_lines(commands)) {
    const int options = score(next.words);
    if (options == 0) continue;
    // A script often prints the command that it then runs.
    next.score = 2 * options - (only_prints(next.words) ? 1 : 0);
    next.started = commands[next.index];
    const auto& exit = next.started.exit_before;
    const bool is_past_the_end = exit && best.is_started() && exit->place > best.started.place;
    if (next.score < best.score || (is_past_the_end && !exit->is_conditional)) continue;
    if (next.score == best.score) {
      if (is_past_the_end) continue;
      next.rival = is_same_job(next.words, best.words) ? best.rival : best.started.place;
    }
    best = std::move(next);
  }
  if (const std::optional<std::string> glued = glued_word(best.started.words)) {
    best.slips.push_back(
        {best.started.place,
         fmt::format("quotes make one word of {}, which the trainer's parser refuses",
                     excerpt(shell::show_holes(*glued))),
         "expand a list of flags as \"${ARRAY[@]}\" with one word an item, or without quotes"});
  }
  if (!best.is_started()) best.slips.clear();
  return best;
}

}  // namespace meshwright
