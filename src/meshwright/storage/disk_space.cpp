#include "meshwright/storage/disk_space.h"

#include <cerrno>

#include <fcntl.h>
#include <fmt/format.h>

namespace meshwright::storage {

void reserve_disk_space(const File& file, int64_t bytes) {
  int code = EINTR;
  while (code == EINTR) code = ::posix_fallocate(file.descriptor(), 0, bytes);
  if (code != 0) fail_on_path(fmt::format("write {} bytes to", bytes), file.shown(), code);
}

}  // namespace meshwright::storage
