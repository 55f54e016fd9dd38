#include "meshwright/frameworks/megatron/notes.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/frameworks/megatron/graphs.h"
#include "meshwright/frameworks/megatron/transformer_engine.h"
#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/cuda_graphs.h"
#include "meshwright/parallel/dispatcher.h"
#include "meshwright/parallel/rank_groups.h"

namespace meshwright {
namespace {

/// Megatron adds the loss in every layer and divides it by top-k; transformers does neither.
std::string aux_loss_note(const Model& model, const Experts& experts) {
  const auto layers = static_cast<double>(std::ranges::count_if(model.layers, &LayerKind::moe));
  return fmt::format(
      "--moe-aux-loss-coeff {:g} is the config's, but Megatron applies it in every layer: {:.3g} "
      "gives the strength that it has in transformers.",
      experts.aux_loss_coeff, experts.aux_loss_coeff * experts.top_k / layers);
}

}  // namespace

std::vector<std::string> megatron_caveats(const Model& model, const Job& job,
                                          const Profile& profile, const Strategy& strategy) {
  std::vector<std::string> caveats;
  if (job.swap_optimizer && has_quirk(profile, "swaps through Meshwright")) {
    caveats.push_back(fmt::format(
        "--swap-optimizer is Meshwright's flag: add `import meshwright.integrations.megatron` at "
        "the top of pretrain_gpt.py.{}",
        job.optimizer == Optimizer::muon
            ? " Muon is then Meshwright's too, but its iterations are treated as Megatron's."
            : ""));
  }
  if (model.experts && job.force_load_balancing) {
    caveats.emplace_back(
        "--moe-router-force-load-balancing routes at random, which is for benchmarks: drop it to "
        "train.");
  } else if (model.experts && model.experts->aux_loss_coeff == 0 &&
             !model.experts->balancing_bias) {
    caveats.emplace_back(
        "There is no balancing loss, so routing may grow far more skewed than predicted: add "
        "--moe-aux-loss-coeff.");
  }
  if (strategy.overlap.tp && model.mla && !profile.runtime.overlaps_tp_beside_mla) {
    caveats.emplace_back(
        "Megatron turns --tp-comm-overlap off for latent attention, so it is treated as off.");
  }
  if (job.fused_cross_entropy && has_quirk(profile, "unstable TE cross entropy") &&
      !has_quirk(profile, "refuses TE cross entropy")) {
    caveats.emplace_back(
        "This release refuses --cross-entropy-fusion-impl te, as unstable, with a Transformer "
        "Engine "
        "before 2.19; without it the loss keeps fp32 logits, which take more memory.");
  }
  return caveats;
}

std::vector<std::string> megatron_notes(const Setting& setting, const Profile& profile,
                                        const Strategy& strategy) {
  const auto& [model, cluster, job] = setting;
  std::vector<std::string> notes = megatron_caveats(model, job, profile, strategy);
  if (model.experts && model.experts->aux_loss_is_mean)
    notes.push_back(aux_loss_note(model, *model.experts));
  if (model.experts && !has_grouped_gemm(cluster.device)) {
    notes.push_back(fmt::format(
        "{} has no grouped GEMM, so experts run one by one, which is slower than predicted.",
        cluster.device.name));
  }
  if (strategy.overlap.ep && (strategy.tp > 1 || strategy.cp > 1) &&
      orders_by_hardware_queue(cluster.device)) {
    notes.emplace_back(
        "Before Blackwell, TP and CP overlap best with CUDA_DEVICE_MAX_CONNECTIONS=1 and EP with "
        "32. Megatron will warn of this, and the step may be slower than predicted.");
  }
  if (model.experts && dispatcher_of(job, strategy) == Dispatcher::hybridep) {
    notes.emplace_back(
        "HybridEP is installed apart from Megatron, from DeepEP's branch hybrid-ep. Without it, "
        "plan with --moe-token-dispatcher-type alltoall.");
  }
  if (captures_whole_step(strategy)) {
    notes.emplace_back(
        "A full_iteration graph needs batches of one shape, and turns off the check for NaN in the "
        "loss and the gradients.");
  } else if (strategy.cuda_graphs) {
    notes.emplace_back(
        "CUDA graphs need batches of one shape. Plan with --no-cuda-graphs if yours vary.");
  }
  if (captures_whole_step(strategy) && model.experts && !job.pad_experts) {
    notes.push_back(
        fmt::format("HybridEP's buffers hold {:g} times a rank's even share of the tokens "
                    "(--moe-expert-rank-capacity-factor), and it drops the excess.",
                    kRankCapacityFactor));
  }
  if (strategy.rank_order != kDefaultRankOrder && strategy.rank_order != kTpPpDpRankOrder) {
    notes.push_back(
        fmt::format("No flag gives the rank order {}: pass it to initialize_model_parallel().",
                    strategy.rank_order));
  }
  return notes;
}

}  // namespace meshwright
