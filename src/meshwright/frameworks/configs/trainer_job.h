#pragma once

#include <optional>
#include <string>

#include "meshwright/frameworks/configs/configured_job.h"
#include "meshwright/frameworks/launch_advice.h"
#include "meshwright/frameworks/launch_size.h"

// Jobs of transformers' Trainer: ms-swift's `swift sft`, LLaMA-Factory's, and any script's.

namespace meshwright {

void read_trainer_job(ConfiguredJob& job, ConfigFiles& files, const LaunchHints& hints,
                      Launch& launch);

/// Finds DeepSpeed's config, wherever it is stated, and puts it below `deepspeed.`.
void gather_deepspeed_config(ConfiguredJob& job, ConfigFiles& files, Launch& launch);
/// DDP, FSDP or DeepSpeed, once the batch is read.
void read_trainer_sharding(ConfiguredJob& job, ConfigFiles& files, ExpectedSize size,
                           Launch& launch);

/// Records the models that a stage other than pretraining or fine-tuning holds beside its own.
void weigh_training_stage(const std::string& option, const std::string& stage, Launch& launch);
/// Records each option that no reader has asked for, and that may change the job.
void weigh_unread_options(const Config& options, Launch& launch, bool as_options);

// As in launch_advice.h:
TrainerLimits trainer_limits(const Launch& launch, const Strategy& strategy);
std::optional<LaunchEdits> trainer_edits(const Launch& launch, const Setting& setting,
                                         const Strategy& before, const Plan& plan);

}  // namespace meshwright
