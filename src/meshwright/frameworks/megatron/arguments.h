#pragma once

#include <map>
#include <string>

#include "meshwright/frameworks/arg_list.h"
#include "meshwright/frameworks/plan.h"
#include "meshwright/parallel/profile.h"

namespace meshwright {

/// Where a trainer that is built on Megatron has flags of its own.
struct Dialect {
  void (*add_cp_args)(ArgList&, CpCommType);
  void (*add_kernel_args)(ArgList&, const Setting&);
};

/// Adds the model and parallel flags of pretrain_gpt.py, and the variables, files, gaps and notes
/// that go with them. Data, tokenizer, learning rate and checkpoints are the user's to add.
void write_megatron_launch(const Setting& setting, const Profile& profile, const Dialect& dialect,
                           Plan& plan);

/// Adds a launch.sh that gives the plan's finished flags to Megatron's own script, unless another
/// trainer runs the job.
void add_megatron_script(const Setting& setting, const Profile& profile, Plan& plan);

/// The settings on which the prediction of Muon rests, which are the framework's defaults.
std::map<std::string, std::string> modelled_muon_flags(const Profile& profile);

}  // namespace meshwright
