#include <cstdint>
#include <string>
#include <string_view>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/calibrate/kernel_tables.h"
#include "meshwright/calibrate/nccl_tests.h"
#include "meshwright/calibrate/run_table.h"
#include "meshwright/tasks/validate.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace meshwright;
  try {
    const std::string text = decode_text({reinterpret_cast<const char*>(data), size}, "input");
    // A row may name a file for its model, and "-" would wait for standard input.
    if (text.find("\"-\"") != std::string::npos) return 0;
    MeasurementSet set;
    if (is_kernel_table(text)) {
      read_kernel_table(text, "input", set);
    } else if (is_run_table(text)) {
      read_run_table(text, "input", "h100-sxm", set);
      validate(set.runs);
    } else {
      read_nccl_tests(text, "input", std::nullopt, set);
    }
  } catch (const Error&) {
    // Refusing is right; crashing is not.
  }
  return 0;
}
