#include "meshwright/parallel/transformer_engine.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <fmt/format.h>

#include "meshwright/base/units.h"

namespace meshwright {
namespace {

constexpr double kAmpere = 8.0;
constexpr double kHopper = 9.0;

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
  return {model.head_dim, model.head_dim};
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
void check_context_parallelism(RuleCheck& check) {
  const CpCommType type = check.strategy.cp_comm_type;
  check.require(type != CpCommType::p2p || !has_windows(check.model),
                "ring context parallelism (p2p) has no sliding windows",
                "use --cp-comm-type a2a or allgather");
  if (!check.model.attention_sinks) return;
  check.require(type == CpCommType::a2a, "attention sinks need all-to-all context parallelism",
                "use --cp-comm-type a2a");
  // get_attention_backend: only cuDNN has sinks, and it takes a2a only with even numbers of heads.
  const int kv_heads = std::max(1, check.model.kv_heads / check.strategy.tp);
  if (check.must_explain(
          kv_heads % 2 == 0,
          "with attention sinks and CP, a TP rank needs an even number of key-value heads")) {
    check.explain(fmt::format("it has {}", kv_heads), "lower --tp, or use --cp 1");
  }
}

/// common/gemm/cublaslt_gemm.cu: each side of an fp8 GEMM leads in one of the three passes.
constexpr int kFp8Alignment = 16;

void check_fp8_widths(RuleCheck& check) {
  const Model& model = check.model;
  const auto require_width = [&](const char* what, int64_t width, const char* option = nullptr,
                                 int shards = 1) {
    if (!check.must_explain(width % (int64_t{kFp8Alignment} * shards) == 0,
                            "in fp8, 16 must divide each side of a rank's weights"))
      return;
    const bool sizes_help = shards > 1 && width % kFp8Alignment == 0;
    check.explain(sizes_help ? fmt::format("{} {} cuts {} of {} into {:g}", option, shards, what,
                                           width, 1.0 * static_cast<double>(width) / shards)
                             : fmt::format("{} is {}", what, width),
                  sizes_help ? fmt::format("lower {}, or use --precision bf16", option)
                             : "use --precision bf16");
  };
  const int tp = check.strategy.tp;
  require_width("the hidden size", model.hidden);
  if (!std::ranges::all_of(model.layers, &LayerKind::moe))
    require_width("the MLP's width", model.ffn, "--tp", tp);
  if (const auto& experts = model.experts) {
    require_width("an expert's width", experts->ffn, "--etp", check.strategy.etp);
    require_width("the shared experts' width", experts->shared_ffn, "--tp", tp);
  }
  if (check.job.precision == Precision::fp8_mlp) return;
  const auto [qk, v] = head_sizes(model);
  const int64_t heads = model.heads;
  require_width("attention's output", heads * v, "--tp", tp);
  if (const auto& mla = model.mla) {
    require_width("the rank of the queries", mla->q_lora_rank);
    require_width("the rank of the keys and values", mla->kv_lora_rank);
    require_width("the rotated size of a head", mla->qk_rope_head_dim);
    require_width("the queries' width", heads * qk, "--tp", tp);
    require_width("the keys' and values' width", heads * (mla->qk_nope_head_dim + v), "--tp", tp);
  } else {
    require_width("the QKV width", (heads + int64_t{2} * model.kv_heads) * qk, "--tp", tp);
  }
  if (model.mtp_layers > 0) require_width("MTP's projection", model.hidden, "--tp", tp);
}

/// The same, and pytorch/utils.py, assert_dim_for_fp8_exec, which sees a sequence-parallel input
/// before it is gathered. Megatron pads the experts' tokens itself.
void check_fp8_tokens(RuleCheck& check) {
  const Strategy& strategy = check.strategy;
  const int64_t shards = strategy.sequence_parallel ? strategy.tp : 1;
  const bool projects_shards = check.model.mla && check.job.precision == Precision::fp8;
  const int64_t multiple =
      strategy.cp * std::lcm(kFp8Alignment, shards * (projects_shards ? kFp8Alignment : 8));
  const int64_t tokens = int64_t{strategy.micro_batch} * check.job.seq_length;
  if (check.must_explain(tokens % multiple == 0, "in fp8, 16 must divide a rank's tokens")) {
    check.explain(fmt::format("a micro-batch has {}, and these sizes need a multiple of {}", tokens,
                              multiple),
                  fmt::format("use --seq-length {}, or --precision bf16",
                              round_up<int64_t>(check.job.seq_length, multiple)));
  }
}

bool is_fp8(const Job& job) {
  return job.precision == Precision::fp8 || job.precision == Precision::fp8_mlp;
}

/// userbuffers.cu has kernels for 2, 4, 8, 16 and 32 ranks. Without multicast the buffers are
/// shared by CUDA IPC, which userbuffers-host.cpp allows among 8 devices of one host.
bool user_buffers_span(const Cluster& cluster, int tp) {
  return std::has_single_bit(static_cast<unsigned>(tp)) &&
         tp <= (has_multicast(cluster.device) ? 32 : 8) && cluster.devices_per_node() % tp == 0;
}

void check_tp_overlap(RuleCheck& check) {
  const Cluster& cluster = check.cluster;
  if (check.must_explain(user_buffers_span(cluster, check.strategy.tp),
                         "--tp-comm-overlap needs a TP of 2, 4 or 8 (with multicast also 16 or 32) "
                         "within one node")) {
    check.explain(
        fmt::format("--tp is {} on nodes of {}", check.strategy.tp, cluster.devices_per_node()),
        "change --tp or leave out --tp-comm-overlap");
  }
  // pytorch/module/base.py, get_ub: Megatron makes only fp8 buffers, and a bf16 layer finds none.
  check.require(check.job.precision != Precision::fp8_mlp,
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

bool has_multicast(const Device& device) {
  // pytorch/module/base.py, initialize_ub.
  return cuda_capability(device) >= kHopper && device.node.has_switch();
}

bool tp_overlap_pays(const Model& model, const Cluster& cluster, const Job& job, int tp) {
  // Megatron's TELinear turns the overlap off for the whole model when it meets MLA's projections.
  return cuda_capability(cluster.device) >= kAmpere && cluster.device.node.has_switch() &&
         user_buffers_span(cluster, tp) && job.precision != Precision::fp8_mlp && !model.mla;
}

void check_transformer_engine_sizes(RuleCheck& check) {
  if (is_fp8(check.job)) check_fp8_widths(check);
  if (check.strategy.cp == 1) return;
  // get_attention_backend: unfused attention has no context parallelism.
  const std::optional<std::string> cause =
      why_attention_is_unfused(check.model, check.cluster.device);
  if (check.must_explain(!cause, "context parallelism needs a fused attention kernel")) {
    check.explain(cause.value_or(""), "use --cp 1");
  }
}

void check_transformer_engine(RuleCheck& check) {
  if (check.strategy.cp > 1) check_context_parallelism(check);
  if (is_fp8(check.job)) check_fp8_tokens(check);
  if (check.strategy.overlap.tp && check.strategy.tp > 1) check_tp_overlap(check);
  check.require(
      has_grouped_gemm(check.cluster.device) || !check.recomputes(RecomputeModule::moe_act),
      "recomputing moe_act needs grouped GEMMs, which need compute capability 8.0",
      "take it out of --recompute-modules");
}

}  // namespace meshwright
