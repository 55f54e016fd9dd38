#pragma once

#include <string_view>

#include "meshwright/base/text.h"
#include "meshwright/model/model.h"
#include "meshwright/parallel/job.h"

// What transformers' own class of each family names its layers, and which kernels it can call.

namespace meshwright::transformers {

/// The linear layers that get an adapter, as peft's `target_modules`.
Words adapted_modules(const Model& model, const Job& job);
/// The routed experts of a layer are stacked parameters, and no modules: `target_parameters`.
Words adapted_parameters(const Model& model, const Job& job);

/// For from_pretrained's `attn_implementation`.
std::string_view attention_of(const Model& model, const Job& job);
/// Whether it has a kernel that skips the pairs of tokens from different documents.
bool can_pack(const Model& model);
/// Whether from_pretrained also loads the encoders of images and sound.
bool loads_encoders(const Model& model);

/// In which the model that transformers trains differs from the one that was modelled.
Words model_gaps(const Model& model, const Job& job);

}  // namespace meshwright::transformers
