#pragma once

#include "meshwright/base/json.h"

namespace meshwright::web {

/// Runs the question's `command` with the `values` of its form. The answer has the report and the
/// files to download, or else an `error` and the fields that it is about.
Json answer(const JsonField& question);

}  // namespace meshwright::web
