#pragma once

#include "meshwright/base/json.h"
#include "meshwright/model/model.h"

namespace meshwright {

/// The model of a run table's row: a shape, or the name of a built-in model or a config.json.
Model read_run_model(const JsonField& field, int seq_length);

}  // namespace meshwright
