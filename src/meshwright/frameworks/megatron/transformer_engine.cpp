#include "meshwright/frameworks/megatron/transformer_engine.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "meshwright/frameworks/quirks.h"
#include "meshwright/model/architecture.h"
#include "meshwright/parallel/precision.h"

namespace meshwright {
namespace {

constexpr double kAmpere = 8.0;
constexpr double kHopper = 9.0;
constexpr double kBlackwell = 10.0;

bool is_before_ampere(const Device& device) {
  return device.vendor == Vendor::nvidia && cuda_capability(device) < kAmpere;
}

struct HeadSizes {
  int qk;
  int v;
};

HeadSizes head_sizes(const Model& model) {
  if (const auto& mla = model.mla)
    return {mla->qk_nope_head_dim + mla->qk_rope_head_dim, mla->v_head_dim};
  return {model.head_dim, model.value_head_dim > 0 ? model.value_head_dim : model.head_dim};
}

bool has_windows(const Model& model) {
  return std::ranges::any_of(model.layers, &LayerKind::window);
}

/// dot_product_attention/utils.py, get_attention_backend: FlashAttention 2 pads to the wider head.
bool flash_attention_takes(const Model& model, double capability) {
  const auto [qk, v] = head_sizes(model);
  const int widest = std::max(qk, v);
  const bool has_large_shared_memory = capability != 8.6 && capability != 8.7 && capability != 8.9;
  return !model.attention_sinks && widest % 8 == 0 &&
         widest <= (has_large_shared_memory ? 256 : 192);
}

/// common/fused_attn/fused_attn.cpp, nvte_get_fused_attn_backend, for training with cuDNN 9.13.1.
bool cudnn_attention_takes(const Model& model, double capability) {
  const auto [qk, v] = head_sizes(model);
  const bool drops = model.dropout && model.attention_dropout > 0;
  const bool fits = std::max(qk, v) <= 128 || (capability == kHopper && qk == v && qk <= 256) ||
                    (capability >= kHopper && qk == 192 && v == 128);
  return qk % 8 == 0 && v % 8 == 0 && fits && !(drops && has_windows(model));
}

/// dot_product_attention/context_parallel.py, attn_forward_func_with_cp.
void check_context_parallelism(RuleTally& tally) {
  const CpCommType type = tally.strategy.cp_comm_type;
  tally.require(
      (type != CpCommType::p2p && type != CpCommType::a2a_p2p) || !has_windows(tally.model),
      "ring context parallelism (p2p) has no sliding windows",
      "use --cp-comm-type a2a or allgather");
  if (!tally.model.attention_sinks) return;
  tally.require(type == CpCommType::a2a, "attention sinks need all-to-all context parallelism",
                "use --cp-comm-type a2a");
  // get_attention_backend: only cuDNN has sinks, and it takes a2a only with even numbers of heads.
  const int kv_heads = std::max(1, tally.model.kv_heads / tally.strategy.tp);
  if (tally.must_explain(
          kv_heads % 2 == 0,
          "with attention sinks and CP, a TP rank needs an even number of key-value heads")) {
    tally.explain(fmt::format("it has {}", kv_heads), "lower --tp, or use --cp 1");
  }
}

bool mixes_formats(const Job& job) {
  return recipe_of(job.precision).attention_gemms != recipe_of(job.precision).mlp_gemms;
}

/// userbuffers.cu has kernels for 2, 4, 8, 16 and 32 ranks. Without multicast the buffers are
/// shared by CUDA IPC, which userbuffers-host.cpp allows among 8 devices of one host.
bool user_buffers_span(const Cluster& cluster, int tp) {
  return std::has_single_bit(static_cast<unsigned>(tp)) &&
         tp <= (has_multicast(cluster.device) ? 32 : 8) &&
         cluster.devices_in(has_multicast(cluster.device) ? Tier::domain : Tier::host) % tp == 0;
}

void check_tp_overlap(RuleTally& tally) {
  const Cluster& cluster = tally.cluster;
  if (tally.must_explain(user_buffers_span(cluster, tally.strategy.tp),
                         "--tp-comm-overlap needs a TP of 2, 4 or 8 (with multicast also 16 or 32) "
                         "within one node")) {
    tally.explain(
        fmt::format("--tp is {} on nodes of {}", tally.strategy.tp, cluster.devices_per_node()),
        "change --tp or leave out --tp-comm-overlap");
  }
  // pytorch/module/base.py, get_ub: Megatron makes only fp8 buffers, and a bf16 layer finds none.
  tally.require(!mixes_formats(tally.job),
                "--tp-comm-overlap cannot serve fp8 and bf16 layers together",
                "leave it out, or use --precision fp8");
}

}  // namespace

std::optional<std::string> why_attention_is_unfused(const Model& model, const Device& device) {
  if (device.vendor != Vendor::nvidia) return std::nullopt;
  const double capability = cuda_capability(device);
  // get_attention_backend's filter on the compute capability.
  if (is_before_ampere(device)) return fmt::format("{} is older than Ampere", device.name);
  if (flash_attention_takes(model, capability) || cudnn_attention_takes(model, capability))
    return std::nullopt;
  return fmt::format("no kernel on {} takes heads of {}{}", device.name, head_sizes(model).qk,
                     model.attention_sinks ? " with this model's sinks, windows and dropout" : "");
}

bool has_grouped_gemm(const Device& device) {
  return !is_before_ampere(device);  // Megatron's validate_args asserts this one.
}

bool groups_gemms_by_default(const Profile& profile) {
  return !has_quirk(profile, "no --no-moe-grouped-gemm");
}

bool orders_by_hardware_queue(const Device& device) {
  return cuda_capability(device) < kBlackwell;
}

bool has_multicast(const Device& device) {
  // pytorch/module/base.py, initialize_ub.
  return cuda_capability(device) >= kHopper && device.node.has_switch();
}

bool tp_overlap_pays(const Model& model, const Cluster& cluster, const Job& job, int tp) {
  // Megatron's TELinear turns the overlap off for the whole model when it meets MLA's projections.
  return cuda_capability(cluster.device) >= kAmpere && cluster.device.node.has_switch() &&
         user_buffers_span(cluster, tp) && !mixes_formats(job) && !model.mla &&
         (model.mtp_layers == 0 || !lists_block(model, blocks::Mamba::kName));
}

void check_transformer_engine_sizes(RuleTally& tally) {
  if (tally.strategy.cp == 1) return;
  // get_attention_backend: unfused attention has no context parallelism.
  const std::optional<std::string> cause =
      why_attention_is_unfused(tally.model, tally.cluster.device);
  if (tally.must_explain(!cause, "context parallelism needs a fused attention kernel")) {
    tally.explain(cause.value_or(""), "use --cp 1");
  }
}

void check_transformer_engine(RuleTally& tally) {
  if (tally.strategy.cp > 1) check_context_parallelism(tally);
  if (tally.strategy.overlap.tp && tally.strategy.tp > 1) check_tp_overlap(tally);
  tally.require(
      has_grouped_gemm(tally.cluster.device) || !tally.recomputes(RecomputeModule::moe_act),
      "recomputing moe_act needs grouped GEMMs, which need compute capability 8.0",
      "take it out of --recompute-modules");
}

}  // namespace meshwright
