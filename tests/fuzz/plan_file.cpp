#include "meshwright/commands/plan_file.h"

#include <cstdint>
#include <filesystem>
#include <string>

#include <unistd.h>

#include "meshwright/base/error.h"
#include "meshwright/base/files.h"

/// A plan file holds a whole device file, so this covers both.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace meshwright;
  static const std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("meshwright-fuzz-" + std::to_string(::getpid()));
  write_text_file(file, {reinterpret_cast<const char*>(data), size});
  try {
    load_plan(file);
  } catch (const Error&) {
    // Refusing is right; crashing is not.
  }
  std::filesystem::remove(file);
  return 0;
}
