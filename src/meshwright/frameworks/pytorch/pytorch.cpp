#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/frameworks/frameworks.h"
#include "meshwright/parallel/rule_tally.h"

namespace meshwright {
namespace {

/// The models that meshwright.parallel.apply_plan knows how to cut.
bool apply_plan_supports(const Model& model) {
  constexpr std::array<std::string_view, 4> kFamilies = {"llama", "mistral", "qwen2", "qwen3"};
  return std::ranges::find(kFamilies, model.family) != kFamilies.end() && !model.multimodal &&
         !model.experts && !model.mla && model.mtp_layers == 0;
}

std::vector<Problem> pytorch_job_problems(const Model& model, const Job& job,
                                          const Profile& /*profile*/) {
  std::vector<Problem> problems;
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
  return problems;
}

void pytorch_sizes(RuleTally& tally) {
  tally.require(tally.strategy.cp == 1, "--framework pytorch has no context parallelism",
                "use --cp 1, or --framework megatron");
}

void pytorch_strategy(RuleTally& tally) {
  if (tally.strategy.vpp == 1 && tally.job.global_batch_size % tally.step_batch() == 0) {
    tally.require_micro_batches(tally.micro_batches() >= tally.strategy.pp,
                                "PyTorch's 1F1B needs at least PP micro-batches", "a smaller --pp");
  }
  const Overlap& overlap = tally.strategy.overlap;
  tally.require(tally.strategy.recompute != Recompute::selective,
                "--framework pytorch has no selective recompute", "use --recompute none or full");
  tally.require(!overlap.tp && !overlap.param_gather && !overlap.p2p && !overlap.ep,
                "--framework pytorch overlaps only the reduction of gradients",
                "leave out the other overlap switches");
}

}  // namespace

const FrameworkCode kPyTorch = {.rules = {pytorch_job_problems, pytorch_sizes, pytorch_strategy}};

}  // namespace meshwright
