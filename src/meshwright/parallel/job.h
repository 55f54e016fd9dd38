#pragma once

#include <array>
#include <string>
#include <vector>

#include "meshwright/base/names.h"

namespace meshwright {

enum class Framework { megatron, mindspeed, pytorch, torchtitan, transformers };
constexpr auto names_of(Framework /*tag*/) {
  return std::array{"megatron", "mindspeed", "pytorch", "torchtitan", "transformers"};
}

enum class Precision { bf16, fp16, fp8, fp8_mlp, mxfp8, nvfp4 };
constexpr auto names_of(Precision /*tag*/) {
  return std::array{"bf16", "fp16", "fp8", "fp8-mlp", "mxfp8", "nvfp4"};
}

/// How fp8 tensors are scaled: by their own largest value, by that of earlier steps, or in blocks.
enum class Fp8Recipe { tensorwise, delayed, blockwise, mxfp8 };
constexpr auto names_of(Fp8Recipe /*tag*/) {
  return std::array{"tensorwise", "delayed", "blockwise", "mxfp8"};
}

/// The type of Adam's two moments.
enum class StateDtype { fp32, bf16, fp16 };
constexpr auto names_of(StateDtype /*tag*/) {
  return std::array{"fp32", "bf16", "fp16"};
}

enum class Optimizer { adam, muon };
constexpr auto names_of(Optimizer /*tag*/) {
  return std::array{"adam", "muon"};
}

/// How gradients are compressed, under Framework::pytorch.
enum class GradientHook { none, fp16, bf16, powersgd };
constexpr auto names_of(GradientHook /*tag*/) {
  return std::array{"none", "fp16", "bf16", "powersgd"};
}

/// How tokens reach their experts.
enum class Dispatcher { alltoall, allgather, deepep, hybridep };
constexpr auto names_of(Dispatcher /*tag*/) {
  return std::array{"alltoall", "allgather", "deepep", "hybridep"};
}

/// Whether a library of its own moves the tokens, in place of NCCL: Megatron's `flex`.
constexpr bool is_flex(Dispatcher dispatcher) {
  return dispatcher == Dispatcher::deepep || dispatcher == Dispatcher::hybridep;
}

/// The linear layers that LoRA adapts: several at once, Megatron's four, or transformers' seven.
enum class LoraTarget {
  all,
  attention,
  qkv,
  proj,
  fc1,
  fc2,
  q_proj,
  k_proj,
  v_proj,
  o_proj,
  gate_proj,
  up_proj,
  down_proj
};
constexpr auto names_of(LoraTarget /*tag*/) {
  return std::array{"all",    "attention", "qkv",    "proj",      "fc1",     "fc2",      "q_proj",
                    "k_proj", "v_proj",    "o_proj", "gate_proj", "up_proj", "down_proj"};
}

/// How LoRA's frozen matrices are stored. nf4 is QLoRA, with quantized scales.
enum class BasePrecision { bf16, nf4 };
constexpr auto names_of(BasePrecision /*tag*/) {
  return std::array{"bf16", "nf4"};
}

/// What is trained and with which software: all that the search leaves as it is given.
struct Job {
  int seq_length = 0;
  int global_batch_size = 0;
  Framework framework = Framework::megatron;
  Precision precision = Precision::bf16;
  Optimizer optimizer = Optimizer::adam;
  bool swap_optimizer = false;
  GradientHook hook = GradientHook::none;
  int powersgd_rank = 4;

  /// The busiest expert rank's tokens over the mean; see has_routing_imbalance().
  double routing_imbalance = 1;
  /// Memory that a plan must leave free on every device; see has_memory_headroom().
  double memory_headroom_gib = 0;

  bool flash_attention = true;
  /// Transformer Engine's loss, in place on 16-bit logits. Off, since few installations take it.
  bool fused_cross_entropy = false;
  /// Transformer Engine's fused rotary, activation and gradient-accumulation kernels.
  bool fused_kernels = true;
  bool fused_norm = true;
  /// Early Megatron and DeepSpeed send each tensor-parallel rank's share between pipeline stages,
  /// even without sequence parallelism. Only run tables set it.
  bool scatter_pipeline_tensors = false;
  /// Every tensor-parallel rank computes the loss over the whole vocabulary. Only run tables set
  /// it.
  bool gather_logits = false;
  bool grad_reduce_in_bf16 = false;
  Dispatcher dispatcher = Dispatcher::alltoall;
  /// Experts are padded to a fixed capacity, so the host never waits for token counts.
  bool pad_experts = false;
  int make_vocab_size_divisible_by = 128;

  /// The router's choices are replaced by even ones, as in benchmarks.
  bool force_load_balancing = false;
  // These two make a routing_imbalance of 1 and a headroom of 0 count as given.
  bool routing_imbalance_given = false;
  bool memory_headroom_given = false;
  std::string framework_version;  ///< Such as "0.18". If empty, the newest that is known.

  Fp8Recipe fp8_recipe = Fp8Recipe::tensorwise;
  /// Quantized layers keep and gather their weights in that format, with no 16-bit copy.
  bool fp8_param_gather = false;
  StateDtype optimizer_state_dtype = StateDtype::fp32;
  int dispatcher_sms = 0;  ///< Those that DeepEP or HybridEP takes. 0 is the library's default.
  /// Megatron's own loss is compiled into a few kernels. Only run tables turn it off.
  bool compiled_cross_entropy = true;

  int lora_rank = 0;                     ///< 0 trains every weight.
  std::vector<LoraTarget> lora_targets;  ///< If empty, all.
  BasePrecision base_precision = BasePrecision::bf16;
  /// Sequences are packed with documents of this length, which do not attend to each other.
  int document_length = 0;
  int loss_chunks = 0;  ///< 0 is the framework's usual number.
  bool compile = false;
  bool deepspeed = false;
  bool optimizer_cpu_offload = false;
  double optimizer_offload_fraction = 1;
  bool parameter_cpu_offload = false;  ///< With their gradients and the whole optimizer.
  int cpu_offloading_num_layers = 0;   ///< The first layers, whose activations wait on the host.
  double host_memory_gib = 0;          ///< What one host has for offloaded tensors; 0 if not known.
  /// PyTorch's foreach AdamW, which has an fp32 temporary for each parameter. Only run tables set
  /// it.
  bool foreach_optimizer = false;
  /// As Runtime::root_holds_ends, for a framework that does otherwise. Only run tables set it.
  bool fsdp_root_holds_ends = false;

  /// If not, time assumes realistic routing, and memory assumes balanced routing.
  bool has_routing_imbalance() const { return routing_imbalance_given || routing_imbalance != 1; }
  /// If not, the search leaves a small share of the device free.
  bool has_memory_headroom() const { return memory_headroom_given || memory_headroom_gib != 0; }
  /// Whether the router alone decides how many tokens each expert gets.
  bool has_free_routing() const {
    return !has_routing_imbalance() && !force_load_balancing && !pad_experts;
  }
  bool operator==(const Job&) const = default;
};

}  // namespace meshwright
