#include "meshwright/workload/adapters.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "meshwright/parallel/lora_targets.h"
#include "meshwright/workload/layer_builder.h"

namespace meshwright {
namespace {

// Four bits, an 8-bit scale for 64 values, and an fp32 scale for 256 of those.
constexpr double kNf4Bytes = (4 + 8.0 / 64 + 32.0 / (64 * 256)) / 8;

bool stores_nf4(const WorkContext& context, const Linear& linear) {
  const bool is_in_a_layer = linear.hidden || linear.role != GemmRole::plain;
  return context.job.base_precision == BasePrecision::nf4 && is_in_a_layer;
}

/// Whether a linear layer that is one module gets an adapter.
bool takes_adapter(const Job& job, const Linear& linear) {
  using enum LoraTarget;
  constexpr auto kNamedLayers = std::to_array<std::pair<std::string_view, LoraTarget>>({
      {"qkv", q_proj},
      {"qkv", k_proj},
      {"qkv", v_proj},
      {"q down", q_proj},
      {"q up", q_proj},
      {"kv", k_proj},
      {"kv", v_proj},
      {"kv down", k_proj},
      {"kv down", v_proj},
      {"kv up", k_proj},
      {"kv up", v_proj},
      {"attention output", o_proj},
      {"mlp up", up_proj},
      {"mlp down", down_proj},
      {"experts up", up_proj},
      {"experts down", down_proj},
  });
  // Neither a router nor the head gets one.
  if (job.lora_rank == 0 || linear.role == GemmRole::plain) return false;
  return adapts_every_linear(job) || std::ranges::any_of(kNamedLayers, [&](const auto& named) {
           return named.first == linear.name && is_adapted(job, named.second);
         });
}

}  // namespace

std::vector<LinearModule> modules_of(const WorkContext& context, const Linear& linear,
                                     const Weight& shard) {
  using enum LoraTarget;
  const auto module = [&](double share, LoraTarget target) {
    return LinearModule{share * shard.rows, is_adapted(context.job, target)};
  };
  if (context.profile.runtime.separate_projections) {
    const Model& model = context.model;
    const std::string_view name = linear.name;
    if (name == "mlp up" && model.gated_mlp) return {module(0.5, gate_proj), module(0.5, up_proj)};
    const double keys = 1.0 * model.kv_heads * model.head_dim / linear.outputs;
    if (name == "qkv" && keys < 0.5)
      return {module(1 - 2 * keys, q_proj), module(keys, k_proj), module(keys, v_proj)};
  }
  return {{shard.rows, takes_adapter(context.job, linear)}};
}

double frozen_bytes_of(const WorkContext& context, const Linear& linear) {
  if (!context.is_lora()) return 0;
  return stores_nf4(context, linear) ? kNf4Bytes : kActivationBytes;
}

std::vector<Weight> adapter_weights(const WorkContext& context, const Linear& linear,
                                    const Weight& shard) {
  std::vector<Weight> weights;
  Weight plain = shard;
  plain.format = context.recipe().weights;
  plain.frozen_bytes = 0;
  for (const LinearModule& module : modules_of(context, linear, shard)) {
    if (!module.is_adapted) continue;
    Weight& down = weights.emplace_back(plain);
    down.rows = context.job.lora_rank;
    down.row_shards = 1;
    Weight& up = weights.emplace_back(plain);
    up.rows = module.outputs;
    up.columns = context.job.lora_rank;
    up.column_shards = 1;
  }
  return weights;
}

void adapt(const WorkContext& context, const Linear& linear, const Weight& shard, double rows,
           LinearPasses& passes) {
  const auto gemm = [&](double m, double n, double k) {
    return product_operator("adapter", m, n, k, shard.count);
  };
  LinearPasses added;
  if (stores_nf4(context, linear)) {
    added.forward = added.input_gradient = {streaming_operator(
        context, "dequantize", (kNf4Bytes + kActivationBytes) * shard.elements(), 3)};
  }
  const double rank = context.job.lora_rank;
  const double inputs = shard.count * rows * shard.columns;
  // peft widens the input to its adapters' fp32, and autocast narrows it again.
  const double casts = context.autocasts() && !context.job.compile ? 12 * inputs : 0;
  for (const LinearModule& module : modules_of(context, linear, shard)) {
    if (!module.is_adapted) continue;
    // The adapter's output is scaled and added; its input's gradient is added to the base's.
    const double outputs = shard.count * rows * module.outputs;
    const double scaling = context.compiles() ? 0 : 4 * outputs;
    added.forward =
        std::move(added.forward) +
        Operators{gemm(rows, rank, shard.columns), gemm(rows, module.outputs, rank),
                  streaming_operator(context, "adapter", casts + scaling + 6 * outputs, 3)};
    added.input_gradient =
        std::move(added.input_gradient) +
        Operators{gemm(rows, rank, module.outputs), gemm(rows, shard.columns, rank),
                  streaming_operator(context, "adapter", casts + scaling + 6 * inputs, 3)};
    added.weight_gradient =
        std::move(added.weight_gradient) +
        Operators{gemm(module.outputs, rank, rows), gemm(rank, shard.columns, rows)};
  }
  for (Operator& op : added.weight_gradient) op.is_weight_gradient = true;
  passes = {std::move(added.forward) + passes.forward,
            std::move(added.input_gradient) + passes.input_gradient,
            std::move(added.weight_gradient)};
}

}  // namespace meshwright
