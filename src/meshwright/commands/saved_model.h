#pragma once

#include "meshwright/base/json.h"
#include "meshwright/model/model.h"

namespace meshwright {

/// All that read_model needs to give the same model back, as plan files hold it.
Json model_to_json(const Model& model);
Model read_model(const JsonField& saved);

}  // namespace meshwright
