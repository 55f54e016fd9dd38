#pragma once

#include "meshwright/base/json.h"

namespace meshwright::web {

/// What the files named in `dropped` are for, by their contents: the `command` to show, and the
/// `values` of its fields. The question has the command in sight, and the name of its `script`.
Json place_dropped_files(const JsonField& question);

}  // namespace meshwright::web
