#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/units.h"
#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/host_groups.h"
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
                        "use --framework megatron or torchtitan"});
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
  tally.require(tally.job.lora_rank == 0 || (tally.strategy.tp == 1 && tally.strategy.pp == 1),
                "--framework pytorch runs LoRA with data parallelism alone",
                "leave out --tp and --pp, or use --framework torchtitan");
}

void pytorch_strategy(RuleTally& tally) {
  if (tally.strategy.vpp == 1 && tally.job.global_batch_size % tally.step_batch() == 0) {
    tally.require_micro_batches(tally.micro_batches() >= tally.strategy.pp,
                                "PyTorch's 1F1B needs at least PP micro-batches", "a smaller --pp");
  }
  const Overlap& overlap = tally.strategy.overlap;
  tally.require(tally.strategy.recompute != Recompute::selective,
                "--framework pytorch has no selective recompute", "use --recompute none or full");
  const bool is_sharded = tally.strategy.sharding() == DpSharding::parameters;
  tally.require(!is_sharded || (overlap.grad_reduce && overlap.param_gather),
                "FSDP2 always overlaps its gathers and reductions",
                "leave out the overlap switches");
  tally.require(!overlap.tp && (is_sharded || !overlap.param_gather) && !overlap.p2p && !overlap.ep,
                "--framework pytorch overlaps only the reduction of gradients",
                "leave out the other overlap switches");
}

void settle_pytorch_job(Setting& setting, Words& warnings) {
  if (!setting.job.fused_cross_entropy) return;
  setting.job.fused_cross_entropy = false;
  warnings.emplace_back("--fused-cross-entropy is left out: apply_plan's loss holds fp32 logits");
}

/// The plan counts no host memory for the start, which is true only of a model that is not loaded.
void note_whole_models(const Setting& setting, Words& notes) {
  const int ranks = ranks_per_host(setting.cluster);
  const double gib = 2.0 * ranks * static_cast<double>(count_parameters(setting.model)) / kGiB;
  if (gib < 1) return;
  notes.push_back(fmt::format(
      "Build the model on the meta device and pass apply_plan weights=FOLDER, so that each rank "
      "reads only its share. If each loads it whole, a node needs {:.0f} GiB more host memory in "
      "bf16, and twice that in fp32.",
      gib));
}

void write_pytorch_launch(const Setting& setting, const Profile& /*profile*/, Plan& plan) {
  const Model& model = setting.model;
  note_whole_models(setting, plan.launch_notes);
  plan.model_sizes = {{"num_hidden_layers", model.num_layers()},
                      {"hidden_size", model.hidden},
                      {"intermediate_size", model.ffn},
                      {"num_attention_heads", model.heads},
                      {"num_key_value_heads", model.kv_heads},
                      {"head_dim", model.head_dim},
                      {"vocab_size", model.vocab},
                      {"tie_word_embeddings", model.tied_embeddings ? 1 : 0}};
}

}  // namespace

const FrameworkCode kPyTorch = {.rules = {pytorch_job_problems, pytorch_sizes, pytorch_strategy},
                                .write_launch = write_pytorch_launch,
                                .settle_job = settle_pytorch_job};

}  // namespace meshwright
