#include "meshwright/frameworks/launch_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/configs/megatron_keys.h"
#include "meshwright/frameworks/configs/trainer_job.h"
#include "meshwright/frameworks/configs/yaml.h"
#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/launch_size.h"
#include "meshwright/frameworks/megatron/read/flag_names.h"
#include "meshwright/frameworks/megatron/read/launch_flags.h"
#include "meshwright/frameworks/megatron/read/log.h"
#include "meshwright/frameworks/megatron/read/script_flags.h"

namespace meshwright {
namespace {

using Settings = std::map<std::string, std::string>;

/// Those that a launch can fail without. A script may export them, or hand them to a launcher.
constexpr std::array kLaunchVariables = {"CUDA_DEVICE_MAX_CONNECTIONS", "UB_SKIPMC"};

Settings parse_settings(const std::vector<std::string>& settings) {
  Settings values;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw Error(fmt::format("--set takes NAME=VALUE, but got {}", excerpt(setting)),
                  "write it like --set TP=4");
    }
    values[setting.substr(0, equals)] = shell::without_hole_marks(setting.substr(equals + 1));
  }
  return values;
}

void read_job(Flags flags, const Settings& settings, std::string_view source,
              const LaunchHints& hints, Launch& launch) {
  if (flags.active().empty()) {
    if (to_lower(source).ends_with(".toml")) {
      throw Error(
          fmt::format("{} is TOML, and no trainer that check knows is configured in that", source),
          "for a torchtitan job, give its sizes to meshwright simulate --framework torchtitan");
    }
    throw Error(fmt::format("{} holds no Megatron flags and no argument dump", source),
                "give a launch script, a pasted command, a trainer's config or a Megatron log");
  }
  if (hints.framework == Framework::transformers) {
    throw Error("Megatron's flags do not describe a job under --framework transformers",
                "leave out --framework");
  }
  for (const auto& [name, value] : settings) flags.add(flag_of_option(name), {value});
  read_launch_flags(flags, hints, launch);
  for (const auto& [name, value] : settings) {
    if (std::erase(launch.ignored_flags, "--" + flag_of_option(name)) == 0) continue;
    launch.warnings.push_back(fmt::format(
        "--set {} changes nothing: it is no variable of {} and no flag that is modelled",
        excerpt(name), source));
  }
}

/// A setting is a variable of the config, or else one of its keys, or else a flag of Megatron.
void read_configured_job(ConfiguredJob job, ConfigFiles& files, Settings settings,
                         std::string_view source, const LaunchHints& hints, Launch& launch) {
  launch.config = {job.tool, job.takes_options};
  read_launcher_size(job, launch);
  Settings keys;
  for (const auto& [name, value] : settings) {
    if (files.mentions(name) || !takes_as_key(job, name)) continue;
    add_override(key_of_setting(job, name), value, job.config);
    job.user_keys.insert(key_of_setting(job, name));
    keys[name] = value;
  }
  if (job.is_on_megatron) {
    Flags flags = megatron_flags_of(job, files, hints, launch);
    std::erase_if(settings, [&](const auto& setting) {
      return files.mentions(setting.first) || keys.contains(setting.first);
    });
    read_job(std::move(flags), settings, source, hints, launch);
  } else {
    read_trainer_job(job, files, hints, launch);
    for (const auto& [name, value] : keys) {
      if (job.config.was_read(key_of_setting(job, name)) || name.starts_with("deepspeed")) continue;
      launch.warnings.push_back(fmt::format(
          "--set {} is no variable of {} and no option that is modelled", excerpt(name), source));
    }
  }
  judge_writing(job, launch);
  files.note_assumptions();
}

/// Nothing for a text that is no trainer's config, though a script may be inside it.
std::optional<Launch> document_launch(std::string_view text, const Settings& settings,
                                      std::string_view source, const LaunchHints& hints) {
  Launch launch;
  ConfigFiles files(hints.files, settings, {}, launch);
  Config document;
  try {
    document = parse_config(text, source);
  } catch (const Error&) {
    // A label above a list of flags, or a template round a script, need not be YAML.
    if (count_main_flags(separate_words({std::string(text)})) == 0) throw;
    return std::nullopt;
  }
  std::optional<ConfiguredJob> job = job_of_document(std::move(document));
  if (!job) return std::nullopt;
  job->config = files.resolved(job->config);
  read_configured_job(std::move(*job), files, settings, source, hints, launch);
  return launch;
}

/// A job that cannot be read is often in a file that was not found, or behind a syntax error.
Launch script_launch(Launch launch, const ScriptReading& reading, const Settings& settings,
                     std::string_view source, const LaunchHints& hints) {
  const bool has_command = !reading.command.words.empty();
  try {
    const Settings all_settings = parse_settings(hints.settings);
    ConfigFiles files(hints.files, all_settings, reading.trace.written_files, launch);
    if (std::optional<ConfiguredJob> job = job_of_command(launch, files)) {
      read_configured_job(std::move(*job), files, settings, source, hints, launch);
    } else {
      read_job(read_script_flags(reading, launch), settings, source, hints, launch);
    }
    return launch;
  } catch (const Error& error) {
    if (const std::optional<Problem> unread = unread_files(reading)) {
      if (!has_command) throw Error(unread->message + ", and the job may be there", unread->fix);
      throw Error(fmt::format("{}; and {}", unread->message, error.message()),
                  fmt::format("{}, or {}", unread->fix, error.fix()));
    }
    if (launch.slips.empty()) throw;
    const Slip& slip = launch.slips.front();
    throw Error(fmt::format("{}; and at line {}{}{}, {}", error.message(), slip.line,
                            slip.file.empty() ? "" : " of ", slip.file, slip.message),
                fmt::format("{}; and {}", error.fix(), slip.fix));
  }
}

void note_unset_variables(std::string_view text, const ScriptReading& reading, Launch& launch) {
  // A bare list of flags is launched from somewhere else.
  if (text.find(".py") == std::string_view::npos || launch.config.tool != ConfigTool::none) return;
  for (const char* name : kLaunchVariables) {
    const size_t at = text.find(name);
    if (at == std::string_view::npos) {
      if (!reading.variables.mentions(name)) launch.unset_variables.emplace_back(name);
      continue;
    }
    // Anywhere else, or a second time, the name may be passed on by the launcher.
    const bool is_only_assigned = at == text.rfind(name) && (at == 0 || text[at - 1] == '\n');
    if (is_only_assigned && !launch.environment.contains(name)) {
      launch.warnings.push_back(fmt::format(
          "{} is assigned but not exported, so the trainer may not see it: add export", name));
    }
  }
}

}  // namespace

std::vector<std::string> readable_frameworks() {
  Words names = all_names<Framework>();
  std::erase_if(names, [](const std::string& name) {
    const auto framework = parse_name<Framework>(name, "");
    return !code_of(framework).reads_launches && framework != Framework::transformers;
  });
  return names;
}

Launch read_launch(std::string_view text, std::string_view source, const LaunchHints& hints) {
  Launch launch;
  Settings settings = parse_settings(hints.settings);
  if (std::optional<Flags> dumped = read_log(text, source, launch)) {
    read_job(std::move(*dumped), settings, source, hints, launch);
    return launch;
  }
  if (source.ends_with(".py") && text.find("import ") != std::string_view::npos &&
      text.find("-size") == std::string_view::npos) {
    throw Error(fmt::format("{} is Python, whose job only running it would tell", source),
                "check the command that starts it, a log of its run, or the run_config.yaml that "
                "Megatron Bridge saves with a checkpoint");
  }
  if (looks_like_config(text, source)) {
    if (std::optional<Launch> configured = document_launch(text, settings, source, hints))
      return std::move(*configured);
  }
  const ScriptReading reading =
      read_script(text, settings, hints, score_configured_command, launch);
  std::erase_if(settings,
                [&](const auto& setting) { return reading.variables.mentions(setting.first); });
  Launch meant = script_launch(launch, reading, settings, source, hints);
  note_unset_variables(text, reading, meant);
  const TrainingCommand& command = reading.command;
  if (!command.is_started() || command.started_words == command.words.size()) return meant;
  try {
    launch.command.resize(command.started_words);
    launch = script_launch(launch, reading, settings, source, hints);
  } catch (const Error&) {
    // What is left of the command is no job.
    return meant;
  }
  launch.meant = std::make_shared<const Launch>(std::move(meant));
  return launch;
}

}  // namespace meshwright
