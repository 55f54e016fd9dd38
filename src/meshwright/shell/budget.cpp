#include "meshwright/shell/budget.h"

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"

namespace meshwright::shell {
namespace {

constexpr const char* kCutItDown = "cut it down to the launch command and its variables";

}  // namespace

void Budget::copy(uint64_t bytes) {
  work_ += bytes;
  if (work_ <= kMostWork) return;
  throw Error("following the script would handle more text than the limit of 1 GiB", kCutItDown);
}

void Budget::hold(uint64_t bytes) {
  require_room(bytes);
  held_ += bytes;
}

void Budget::require_room(uint64_t bytes) const {
  if (held_ + bytes <= 2 * limits::kFileBytes) return;
  throw Error("the script expands to more than the limit of 32 MiB", kCutItDown);
}

}  // namespace meshwright::shell
