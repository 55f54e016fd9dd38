#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/frameworks/launch.h"

namespace meshwright {

/// The way from a launch to the files that it names. Without it, none is read.
struct LaunchFiles {
  std::string path;            ///< Of the launch itself, from the root; "" if it has none.
  std::string working_folder;  ///< From the root.
  /// The text of a file as it was saved, or nothing if there is no such file.
  std::function<std::optional<std::string>(const std::string& path)> read;
};

/// What the user knows that the text may not say.
struct LaunchHints {
  std::optional<Model> model;
  /// NAME=VALUE: a variable of the script, or else a flag.
  std::vector<std::string> settings;
  std::optional<Framework> framework;
  /// Where none is named, and the flags are not plainly MindSpeed's.
  Framework usual_framework = Framework::megatron;
  std::string framework_version;  ///< As in Job.
  // The cluster's size, where the user gives it:
  std::optional<int> nodes;
  std::optional<int> devices_per_node;
  int usual_devices_per_node = 8;  ///< Where neither the user nor the launch does.
  LaunchFiles files;
  std::optional<int>
      devices;  ///< In all, where the user gives the size. The last node may have fewer.
};

/// The names of the frameworks whose launches can be read.
std::vector<std::string> readable_frameworks();

/// Reads a launch script, a pasted command, a list of flags or Megatron's log, and executes none of
/// it. A value that is needed and cannot be resolved is an Error. `source` names the text in
/// errors.
Launch read_launch(std::string_view text, std::string_view source, const LaunchHints& hints = {});

/// The same for a file, and for those that it sources; "-" is standard input.
Launch read_launch_file(const std::filesystem::path& path, LaunchHints hints = {});

/// As read_text_file(), but a log may hold the zero bytes that a killed job leaves.
std::string read_log_or_text_file(const std::filesystem::path& path);

}  // namespace meshwright
