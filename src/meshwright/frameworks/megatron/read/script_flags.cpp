#include "meshwright/frameworks/megatron/read/script_flags.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/launch_size.h"
#include "meshwright/frameworks/megatron/read/dialects.h"
#include "meshwright/frameworks/megatron/read/flag_names.h"
#include "meshwright/frameworks/megatron/read/known_flags.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

/// By which the training command is told from the script's others.
constexpr std::array<std::string_view, 9> kTellingFlags = {"num-layers",
                                                           "hidden-size",
                                                           "seq-length",
                                                           "max-length",
                                                           "micro-batch-size",
                                                           "global-batch-size",
                                                           "tensor-model-parallel-size",
                                                           "pipeline-model-parallel-size",
                                                           "expert-model-parallel-size"};

/// Only those of the script itself have a line.
Flags sort_into_flags(std::span<const std::string> words, const shell::Trace& trace) {
  Flags flags;
  for (auto flag = std::ranges::find_if(words, is_flag_word); flag != words.end();) {
    const auto next = std::find_if(flag + 1, words.end(), is_flag_word);
    Words values(flag + 1, next);
    const size_t equals = flag->find('=');
    if (equals != std::string::npos) values.insert(values.begin(), flag->substr(equals + 1));
    const std::string spelling = flag->substr(0, equals);
    const auto place = trace.flag_places.find(spelling);
    const bool has_line = place != trace.flag_places.end() && place->second.file.empty();
    flags.add(spelling, std::move(values), has_line ? place->second.line : 0);
    flag = next;
  }
  return flags;
}

/// For a file that only defines lists of flags, and leaves the launch to another.
Words flags_in_variables(const shell::Variables& variables) {
  Words words;
  for (const Words& value : variables.in_order()) {
    const Words separate = separate_words(value);
    if (!separate.empty() && is_flag_word(separate[0])) append(words, separate);
  }
  return words;
}

bool is_harmless(const std::string& name) {
  for (size_t owner = 0; owner < names_of(FlagOwner{}).size(); ++owner) {
    if (const KnownFlag* known = find_flag(static_cast<FlagOwner>(owner), name))
      return known->effect == "harmless";
  }
  return false;
}

/// A flag that only some ways through the script add is asked for if it is a main one, and left out
/// otherwise. Then the launch lists it, unless it is harmless.
Words without_possible_flags(std::span<const std::string> words, Launch& launch) {
  Words certain;
  std::map<std::string, Words> by_cause;
  for (const std::string& word : words) {
    const std::string flag(shell::flag_if_possible(word).value_or(""));
    if (flag.size() <= 2) {
      certain.push_back(word);
    } else if (count_main_flags({flag}) > 0) {
      append(certain, {flag, shell::hole_from(word)});
    } else if (!is_harmless(dashed_name(flag))) {
      by_cause[shell::first_hole(word).value_or("")].push_back(flag);
    }
  }
  for (const auto& [cause, flags] : by_cause) {
    launch.unmodelled.push_back(
        {.name = join(flags, ", "),
         .reason = fmt::format("only running the script would tell whether or how it is given; {}",
                               cause.empty() ? "write it out" : "give --set " + cause + "=VALUE"),
         .question = fmt::format("Does the script pass {}, and with what?", join(flags, ", "))});
  }
  return certain;
}

/// `-seq-length` and `-- seq-length`, each listed as a slip and read as the flag that was meant.
Words with_mended_dashes(std::span<const std::string> words, const shell::Trace& trace,
                         Launch& launch) {
  Words mended;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string& word = words[index];
    const bool is_split = word == "--" && index + 1 < words.size();
    const std::string rest = is_split                ? words[index + 1]
                             : word.starts_with('-') ? word.substr(1)
                                                     : "";
    const std::string name = rest.substr(0, rest.find('='));
    if (name.empty() || name.starts_with('-') || find_flag(FlagOwner::megatron, name) == nullptr) {
      mended.push_back(word);
      continue;
    }
    const auto place = trace.flag_places.find(is_split ? word : "-" + name);
    const bool has_place = place != trace.flag_places.end();
    launch.slips.push_back(
        {has_place ? place->second.line : 0,
         fmt::format("Megatron's parser has no {}{}", is_split ? "-- " : "-", name),
         "write --" + name, has_place ? place->second.file : ""});
    mended.push_back("--" + rest);
    if (is_split) ++index;
  }
  return mended;
}

/// How many words come before the training script's own flags.
size_t launcher_length(const Words& words) {
  const auto script = std::ranges::find_if(words, names_python_file);
  if (script == words.end() || count_main_flags({words.begin(), script}) > 0) return 0;
  return script - words.begin();
}

void read_launcher_size(const Flags& flags, Launch& launch) {
  const auto stated = [&](std::initializer_list<const char*> names, const char* variable) {
    Words values;
    for (const char* name : names) append(values, list_items(flags.peek(name)));
    // ms-swift hands its environment to torchrun.
    if (launch.environment.contains(variable) && std::ranges::count(launch.command, "megatron") > 0)
      values.push_back(launch.environment[variable]);
    return values.empty() ? "" : values[0];
  };
  const std::string nodes = stated({"nnodes", "num-nodes", "actor-num-nodes"}, "NNODES");
  const std::string ranks =
      stated({"nproc-per-node", "num-gpus", "actor-num-gpus-per-node"}, "NPROC_PER_NODE");
  state_size(flags.is_active("standalone") ? "1" : nodes, ranks, launch);
}

}  // namespace

int count_main_flags(const Words& words) {
  std::set<std::string> found;
  for (const std::string& word : words) {
    if (!is_flag_word(word)) continue;
    const std::string_view flag = shell::flag_if_possible(word).value_or(word);
    std::string name = dashed_name(flag.substr(0, flag.find('=')));
    if (std::ranges::count(kTellingFlags, name) > 0) found.insert(std::move(name));
  }
  return static_cast<int>(found.size());
}

Flags read_script_flags(const ScriptReading& reading, Launch& launch) {
  launch.is_fragment = launch.command.empty();
  if (launch.is_fragment) launch.command = flags_in_variables(reading.variables);
  const Words& words = launch.command;
  read_launcher_size(sort_into_flags(words, reading.trace), launch);
  const auto written = std::span(words).subspan(launcher_length(words));
  const Words own_words = entry_point(launch).empty()
                              ? Words(written.begin(), written.end())
                              : with_mended_dashes(written, reading.trace, launch);
  return sort_into_flags(without_possible_flags(own_words, launch), reading.trace);
}

}  // namespace meshwright
