#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

namespace meshwright {

/// While it lives, it hears of each file that its thread reads or is told to write, and refuses an
/// output that is an input or another output, under whatever names. A front end holds one around a
/// command. Without one, the static functions do nothing.
class CommandFiles {
 public:
  CommandFiles();
  CommandFiles(const CommandFiles&) = delete;
  CommandFiles& operator=(const CommandFiles&) = delete;
  ~CommandFiles();

  /// `source` names the open file in messages.
  static void add_input(int descriptor, std::string_view source);
  /// `option` is what named it, such as "--report". Also refuses a file that is read-only.
  static void add_output(const std::filesystem::path& path, std::string_view option);

 private:
  /// A file that exists is known by its inode, and any other by where its links lead.
  struct Use {
    std::string shown;
    bool is_output = false;
    dev_t device = 0;
    ino_t inode = 0;
    std::filesystem::path future_path;
  };

  void add(Use use);

  CommandFiles* outer_;
  std::vector<Use> uses_;
};

}  // namespace meshwright
