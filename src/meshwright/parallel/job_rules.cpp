#include <algorithm>
#include <array>
#include <string>

#include <fmt/format.h>

#include "meshwright/parallel/rules.h"

namespace meshwright {
namespace {

/// The models that meshwright.parallel.apply_plan knows how to cut.
bool apply_plan_supports(const Model& model) {
  constexpr std::array<std::string_view, 4> kFamilies = {"llama", "mistral", "qwen2", "qwen3"};
  return std::ranges::find(kFamilies, model.family) != kFamilies.end() && !model.multimodal &&
         !model.experts && !model.mla && model.mtp_layers == 0;
}

void add_pytorch_problems(const Model& model, const Job& job, std::vector<Problem>& problems) {
  if (!apply_plan_supports(model)) {
    problems.push_back({fmt::format("--framework pytorch runs dense Llama, Mistral and Qwen text "
                                    "models without MTP, and {} ({}) is not one",
                                    model.name, model.family),
                        "use --framework megatron"});
  }
  if (job.precision != Precision::bf16) {
    problems.push_back({fmt::format("--framework pytorch trains in bf16, but --precision is {}",
                                    name_of(job.precision)),
                        "use --precision bf16, or --framework megatron"});
  }
}

void add_megatron_problems(const Model& model, const Job& job, std::vector<Problem>& problems) {
  const auto refuse_if = [&](bool broken, std::string message, std::string fix) {
    if (broken) problems.push_back({std::move(message), std::move(fix)});
  };
  const bool deepep = model.experts && job.dispatcher == Dispatcher::deepep;
  refuse_if(job.swap_optimizer && job.framework == Framework::megatron,
            "--framework megatron has no --swap-optimizer",
            "leave it out, or use --framework mindspeed or --framework pytorch");
  refuse_if(
      job.hook != GradientHook::none,
      fmt::format("the {} gradient hook serves PyTorch DDP, which --framework {} does not use",
                  name_of(job.hook), name_of(job.framework)),
      "leave it out, or use --framework pytorch");
  refuse_if(job.optimizer == Optimizer::muon && job.precision == Precision::fp16,
            "Megatron's Muon does not train in fp16", "use --precision bf16, or --optimizer adam");
  refuse_if(deepep && job.framework == Framework::mindspeed,
            "--framework mindspeed has no DeepEP dispatcher", "use the alltoall dispatcher");
  refuse_if(deepep && job.pad_experts, "the DeepEP dispatcher cannot pad experts to a capacity",
            "use the alltoall dispatcher, or do not pad");
  refuse_if(model.mtp_layers > 0 && model.learned_positions > 0,
            fmt::format("MTP needs rotary positions, but {} has learned ones", model.name),
            "use --mtp-num-layers 0");
}

}  // namespace

std::string_view framework_version(Framework framework) {
  switch (framework) {
    case Framework::megatron: return "Megatron Core 0.21";
    case Framework::mindspeed: return "MindSpeed (commit 028de58c) on Megatron core 0.12.1";
    case Framework::pytorch: return "PyTorch 2.9 or later, through meshwright.parallel.apply_plan";
  }
  return {};
}

std::vector<Problem> job_problems(const Model& model, const Job& job) {
  std::vector<Problem> problems;
  if (job.framework == Framework::pytorch) {
    add_pytorch_problems(model, job, problems);
  } else {
    add_megatron_problems(model, job, problems);
  }
  return problems;
}

}  // namespace meshwright
