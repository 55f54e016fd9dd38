#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "meshwright/cluster/device.h"
#include "meshwright/model/model.h"
#include "meshwright/parallel/job.h"
#include "meshwright/parallel/strategy.h"

namespace meshwright {

/// MindSpeed's name for each CpCommType.
inline constexpr std::array kMindSpeedCpAlgorithms = {"megatron_cp_algo", "ulysses_cp_algo",
                                                      "kvallgather_cp_algo"};

inline constexpr const char* kTeCrossEntropyCaveat =
    "megatron-core refuses --cross-entropy-fusion-impl te, as unstable, with a Transformer Engine "
    "before 2.19; without it the loss keeps fp32 logits, which take more memory.";

/// The model and parallel flags of pretrain_gpt.py, as unquoted words; none under
/// Framework::pytorch. Data, tokenizer, learning rate and checkpoints are the user's to add.
std::vector<std::string> megatron_args(const Model& model, const Device& device, const Job& job,
                                       const Strategy& strategy);
/// The part of them that describes the architecture.
std::vector<std::string> megatron_model_args(const Model& model, Framework framework);
/// How the model that those flags build differs from the one asked for, a sentence each.
std::vector<std::string> megatron_model_gaps(const Model& model, const Job& job);

/// The settings on which the price of Muon rests, which are the framework's defaults.
std::map<std::string, std::string> priced_muon_flags(Framework framework);

/// The variables that those flags need.
std::map<std::string, std::string> megatron_environment(const Device& device, const Job& job,
                                                        const Strategy& strategy);
/// The files that they name, each with its text.
std::map<std::string, std::string> megatron_files(const Job& job);
/// What else to know or do before the launch, a sentence each.
std::vector<std::string> megatron_notes(const Model& model, const Device& device, const Job& job,
                                        const Strategy& strategy);

}  // namespace meshwright
