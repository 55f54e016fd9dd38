#pragma once

#include "meshwright/base/json.h"
#include "meshwright/parallel/profile.h"

namespace meshwright {

/// The profile that the row's `trainer` names, or else that of its `framework`.
const Profile& read_trainer(const JsonField& row);

// Each key means only what it says. What a row leaves out is as its trainer has it.
Job read_run_job(const JsonField& row, const Profile& trainer);
Strategy read_run_strategy(const JsonField& row, const Model& model, const Job& job,
                           const RunDefaults& usual, int world);

/// Whether the row says that routing was left to the model, and gives no figure for its imbalance.
bool is_dropless(const JsonField& row);
std::vector<std::string> unknown_routing_words(const JsonField& row);

}  // namespace meshwright
