#pragma once

#include <cstdint>

#include "meshwright/base/open_file.h"

namespace meshwright::storage {

/// Claims disk space for the first `bytes`, so that a full disk shows now. They read as zeros.
void reserve_disk_space(const File& file, int64_t bytes);

}  // namespace meshwright::storage
