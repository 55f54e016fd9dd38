#include "meshwright/frameworks/scripts/script_notes.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

constexpr std::array<std::string_view, 10> kMachineFiles = {
    "activate",    "conda.sh", "mamba.sh",      "set_env.sh", "setvars.sh",
    "setenv.bash", ".bashrc",  ".bash_profile", ".profile",   ".zshrc"};

std::string place_in_words(const shell::Place& place) {
  return fmt::format("line {}{}{}", place.line, place.file.empty() ? "" : " of ", place.file);
}

std::string shown_file(const std::string& file) {
  constexpr size_t kLongestName = 200;
  const std::string name = shell::show_holes(file);
  const bool is_plain =
      name.size() <= kLongestName &&
      std::ranges::none_of(name, [](unsigned char letter) { return letter < ' '; });
  return is_plain ? name : excerpt(name);
}

bool comes_before_launch(const shell::OtherFile& file, const ScriptReading& reading) {
  return reading.command.words.empty() || file.commands_before <= reading.command.index;
}

/// Sourced before the training command, or the very script that the command runs.
bool may_hold_the_job(const shell::OtherFile& file, const ScriptReading& reading) {
  if (!file.path.empty() || sets_up_the_machine(file.name)) return false;
  if (file.is_sourced) return comes_before_launch(file, reading);
  const TrainingCommand& command = reading.command;

  return command.words.empty() || (file.commands_before == command.index &&
                                   std::ranges::none_of(command.words, names_python_file));
}

/// Whether the command reads a variable that the file may have set.
bool leaves_room_for(const shell::OtherFile& file, const ScriptReading& reading) {
  const Words& words = reading.command.words;
  const auto is_open = [](const std::string& word) {
    return !word.empty() && shell::is_blank(word);
  };
  // A flag's first value is asked for where it matters.
  const auto is_list = [&](const std::string& word, const std::string& next) {
    return is_open(next) &&
           (!is_flag_word(word) || to_lower(next).find("args") != std::string::npos);
  };
  return !file.is_sourced || reading.variables.defaulted().size() > file.defaults_before ||
         std::ranges::adjacent_find(words, is_list) != words.end();
}

void note_files(const ScriptReading& reading, Launch& launch) {
  Words read;
  Words of_the_machine;
  for (const shell::OtherFile& file : reading.trace.other_files) {
    const std::string name = shown_file(file.name);
    if (!file.path.empty()) {
      add_once(read, shown_file(file.path));
    } else if (sets_up_the_machine(file.name)) {
      add_once(of_the_machine, name);
    } else if (!may_hold_the_job(file, reading)) {
      continue;
    } else if (!leaves_room_for(file, reading)) {
      add_once(launch.warnings,
               fmt::format("{} sources {}, which cannot be found; it is taken to change no flag",
                           place_in_words(file.place), name));
    } else if (std::ranges::count(launch.unmodelled, name, &Unmodelled::name) == 0) {
      launch.unmodelled.push_back(
          {.name = name,
           .reason = fmt::format("{} {} it, but it cannot be found, and it may set part of the job",
                                 place_in_words(file.place), file.is_sourced ? "sources" : "runs"),
           .question =
               fmt::format("What does {} hold? Check the script where it can be found.", name)});
    }
  }
  if (!read.empty())
    launch.assumptions.push_back(fmt::format("The script is read with {}.", join(read, ", ")));
  if (!of_the_machine.empty()) {
    launch.assumptions.push_back(
        fmt::format("What sets up the machine is not read: {}.", join(of_the_machine, ", ")));
  }
}

void note_size(const ScriptReading& reading, const LaunchHints& hints, Launch& launch) {
  const shell::BatchRequest& request = reading.trace.batch_request;
  launch.nodes = request.nodes;
  launch.devices_per_node = request.devices_per_node;
  const auto compare = [&](std::optional<int> asked, std::optional<int> given, const char* option) {
    if (!asked || !given || asked == given) return;
    launch.warnings.push_back(
        fmt::format("the #SBATCH lines ask for {0} {1}, but the script is checked with {0} {2}",
                    option, *asked, *given));
  };
  compare(request.nodes, hints.nodes, "--nodes");
  compare(request.devices_per_node, hints.devices_per_node, "--devices-per-node");
  if (request.ignored_line > 0) {
    launch.warnings.push_back(fmt::format(
        "sbatch ignores the #SBATCH at line {}, since a command comes before it; move it up",
        request.ignored_line));
  }
  if (reading.trace.asks_the_machine) {
    launch.assumptions.emplace_back(
        "Where the script counts its nodes or devices, it finds those of this cluster.");
  }
}

void note_exit(const TrainingCommand& command, Launch& launch) {
  if (!command.is_started() || !command.started.exit_before) return;
  const shell::Exit& exit = *command.started.exit_before;
  if (exit.is_conditional) {
    launch.warnings.push_back(
        fmt::format("with the arguments and variables known here, the script exits at {}, before "
                    "it starts the job; give those that it will have with --set",
                    place_in_words(exit.place)));
  } else {
    launch.slips.push_back({exit.place.line, "the script exits here, before it starts the job",
                            "remove the exit", exit.place.file});
  }
}

std::optional<Problem> unfollowed_wrapper(const ScriptReading& reading) {
  const auto& files = reading.trace.other_files;
  const auto wrapper = std::ranges::find_if(
      files, [](const shell::OtherFile& file) { return !file.is_sourced && !file.path.empty(); });
  if (!reading.command.words.empty() || wrapper == files.end()) return std::nullopt;
  return Problem{fmt::format("{} runs {}, which cannot be followed as far as a training command",
                             place_in_words(wrapper->place), shown_file(wrapper->name)),
                 "check the command that it prints, or the log of a run"};
}

}  // namespace

bool sets_up_the_machine(std::string_view path) {
  return path.starts_with("/etc/") || path.find("/init/") != std::string_view::npos ||
         std::ranges::count(kMachineFiles, file_name_of(path)) > 0;
}

std::vector<shell::Slip> slips_before_launch(const ScriptReading& reading) {
  std::vector<shell::Slip> slips = reading.trace.slips;
  std::erase_if(slips, [&](const shell::Slip& slip) {
    return slip.statement > reading.command.started.statement;
  });
  return slips;
}

void note_script(const ScriptReading& reading, const LaunchHints& hints, Launch& launch) {
  const TrainingCommand& command = reading.command;
  launch.command = command.words;
  launch.environment = command.started.environment;
  // `env A=1`, `docker -e A=1` and `mpirun -x A=1`.
  for (const std::string& word : command.words) {
    if (names_python_file(word)) break;
    const std::string name = shell::leading_name(word);
    if (!name.empty() && word.starts_with(name + "=") && !shell::first_hole(word))
      launch.environment[name] = word.substr(name.size() + 1);
  }
  if (command.rival) {
    launch.warnings.push_back(
        fmt::format("the script launches more than one job, and only the last is checked, at {}",
                    place_in_words(command.started.place)));
  }
  note_exit(command, launch);
  note_size(reading, hints, launch);
  note_files(reading, launch);
  if (const Words& names = reading.variables.defaulted(); !names.empty()) {
    launch.assumptions.push_back(fmt::format(
        "The script's own defaults stand for {} (--set NAME=VALUE).", join(names, ", ")));
  }
}

std::optional<Problem> unread_files(const ScriptReading& reading) {
  Words clauses;
  Words settings;
  for (const shell::OtherFile& file : reading.trace.other_files) {
    if (!may_hold_the_job(file, reading)) continue;
    add_once(clauses, fmt::format("{} {} {}", place_in_words(file.place),
                                  file.is_sourced ? "sources" : "runs", shown_file(file.name)));
    const std::string variable = shell::first_hole(file.name).value_or("");
    if (!variable.empty() && variable != "0" && variable != "PWD")
      add_once(settings, fmt::format("--set {}=VALUE", variable));
  }
  if (clauses.empty()) return unfollowed_wrapper(reading);
  return Problem{join(clauses, " and ") + ", which cannot be found",
                 settings.empty() ? "check the script where that file is"
                                  : "give " + join(settings, " ") + " for its path"};
}

}  // namespace meshwright
