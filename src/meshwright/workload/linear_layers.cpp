#include "meshwright/workload/linear_layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "meshwright/model/blocks/experts.h"
#include "meshwright/workload/layer_builder.h"

namespace meshwright {
namespace {

// The host's work for one of Transformer Engine's products, whose modules do much in Python.
constexpr double kModuleLaunches = 3;
// A grouped product is one cuBLAS call for each expert, made from C++.
constexpr double kLaunchesPerExpert = 0.25;
// Hopper scales each block's partial sums outside the matrix units, and that, not the cast, sets
// the pace: the widest measured GEMMs, where the cast is a small part, are at most this much
// quicker.
constexpr double kBlockwiseSpeedup = 1.1;

Operator tp_collective(Collective collective, double payload, size_t covers = 0) {
  return collective_operator("tp", collective, GroupKind::tp, payload, static_cast<int>(covers));
}

/// What quantizing one 16-bit value reads and writes.
double cast_bytes(const WorkContext& context, NumberFormat format) {
  // A scale that is known beforehand lets the kernel that makes a tensor cast it too. NVFP4 first
  // reads the tensor for its second-level scale.
  const int reads = has_delayed_scaling(context.job) ? 0 : format == NumberFormat::nvfp4 ? 2 : 1;
  return reads * kActivationBytes +
         quantized_copies(context.cluster.device, format) * bytes_of(format);
}

/// The measured quantized products include a slow cast of their input, which is priced apart here.
/// No product beats the device's peak.
double training_speedup(const WorkContext& context, NumberFormat format) {
  const KernelRates& rates = context.cluster.device.kernels;
  const SoftwareCosts& costs = context.profile.costs;
  const double measured = rates.*row_of(format).efficiency;
  // The matrix units apply MXFP8's scales themselves, so it runs nearly as plain fp8 does. Where
  // they can, Transformer Engine runs blockwise fp8 as MXFP8 too.
  const bool is_blockwise = format == NumberFormat::fp8_block;
  if (is_blockwise && !has_gemms(context.cluster.device, NumberFormat::mxfp8))
    return std::min(kBlockwiseSpeedup, 1 / measured);
  const double speedup = is_blockwise || format == NumberFormat::mxfp8
                             ? costs.mxfp8_efficiency * rates.fp8_efficiency / measured
                             : 1;
  return std::min(costs.fp8_training_efficiency * speedup, 1 / measured);
}

/// Whether a matrix has block scales that do not fill the tiles of 128 in which kernels read them.
bool has_ragged_scales(NumberFormat format, double inputs, double outputs) {
  constexpr double kScaleTile = 128;
  return has_block_scales(format) &&
         (std::fmod(inputs, kScaleTile) != 0 || std::fmod(outputs, kScaleTile) != 0);
}

/// Of a linear layer's GEMMs in this trainer, against the plain kernels of their shapes.
double gemm_efficiency(const WorkContext& context, const Linear& linear, double inputs,
                       double outputs, double count) {
  const SoftwareCosts& costs = context.profile.costs;
  const NumberFormat format = context.recipe().gemms(linear.role);
  double efficiency = count > 1 ? costs.grouped_product_efficiency : 1;
  if (!context.profile.runtime.has_fused_kernels) efficiency *= costs.torch_gemm_efficiency;
  if (is_quantized(format)) efficiency *= training_speedup(context, format);
  if (linear.experts > 0 && has_ragged_scales(format, inputs, outputs))
    efficiency *= costs.ragged_expert_efficiency;
  return efficiency;
}

/// A memory-bound kernel for each of `count` matrices.
Operators stream_of(const WorkContext& context, const char* name, double bytes, double count) {
  return {streaming_operator(context, name, bytes, 1 + kLaunchesPerExpert * (count - 1))};
}

}  // namespace

bool has_ragged_experts(const WorkContext& context) {
  if (!context.model.experts) return false;
  const Linear down = blocks::Experts(context.model, {}).down(context.model);
  const Weight shard = shard_of(context, down);
  return has_ragged_scales(context.recipe().gemms(down.role), shard.columns, shard.rows);
}

LayerBuilder::Products LayerBuilder::products(const Linear& linear, double rows, double inputs,
                                              double outputs, double count) const {
  const bool fused = context_.fused_kernels();
  const NumberFormat format = context_.recipe().gemms(linear.role);
  const double efficiency = gemm_efficiency(context_, linear, inputs, outputs, count);
  const auto product = [&](double m, double n, double k, double result_bytes) {
    Operator op = product_operator(linear.name, m, n, k, count, format, result_bytes);
    op.launches = (fused ? kModuleLaunches : 1) + kLaunchesPerExpert * (count - 1);
    op.efficiency = efficiency;
    return Operators{op};
  };
  const auto stream = [&](const char* name, double bytes) {
    return stream_of(context_, name, bytes, count);
  };
  const double gradient = context_.gradient_bytes();
  Products made{product(rows, outputs, inputs, kActivationBytes),
                product(rows, inputs, outputs, kActivationBytes),
                product(outputs, inputs, rows, fused ? 2 * gradient : kActivationBytes)};
  if (!fused) {
    // FSDP2 copies each gradient into a buffer, and adds up only the shards.
    const bool copies = context_.sharder() == Sharder::fsdp2 && context_.strategy.pp == 1;
    made.weight_gradient =
        made.weight_gradient +
        stream("accumulate", count * inputs * outputs * (2 + (copies ? 1 : 2) * gradient));
  }
  if (context_.has_fp32_residual() && context_.profile.runtime.frees_gradients)
    made.forward = stream("cast", count * inputs * outputs * (4 + 2)) + made.forward;
  if (linear.bias) {
    made.weight_gradient = made.weight_gradient + stream("bias", 2 * count * rows * outputs);
  }
  for (Operator& op : made.weight_gradient) op.is_weight_gradient = true;
  if (is_quantized(format)) add_casts(made, linear, rows, inputs, outputs, count);
  return made;
}

void LayerBuilder::add_casts(Products& made, const Linear& linear, double rows, double inputs,
                             double outputs, double count) const {
  // What is about to be gathered is cast while it is still a shard.
  const double bytes = cast_bytes(context_, context_.recipe().gemms(linear.role));
  const auto cast = [&](double width, Linear::Cut gathered_for) {
    const bool is_shard = linear.experts == 0 && linear.cut == gathered_for;
    const double tokens = is_shard ? context_.residual_tokens() : count * rows;
    return stream_of(context_, "cast", bytes * tokens * width, count);
  };
  // Between an expert's two GEMMs, an epilogue may have done it.
  const bool is_fused = linear.experts > 0 && fuses_expert_epilogues(context_);
  const bool is_second = linear.cut == Linear::Cut::rows;
  if (!is_fused || !is_second) made.forward = cast(inputs, Linear::Cut::columns) + made.forward;
  if (!is_fused || is_second)
    made.input_gradient = cast(outputs, Linear::Cut::rows) + made.input_gradient;
}

/// An all-gather before `products` or a reduction after them. With --tp-comm-overlap both are cut
/// into pieces, and all but the first piece of the product runs beside a transfer.
Operators LayerBuilder::with_collective(Operators products, Collective collective,
                                        double payload) const {
  if (context_.strategy.overlap.tp &&
      (context_.profile.runtime.overlaps_tp_beside_mla || !context_.model.mla)) {
    products.back().efficiency *= context_.profile.costs.split_product_efficiency;
    Operator transfer = tp_collective(collective, payload, products.size());
    transfer.launches = 0;  // The product's own call issues it.
    return Operators{transfer} + products;
  }
  const Operators transfer = {tp_collective(collective, payload)};
  return collective == Collective::all_gather ? transfer + products : products + transfer;
}

void LayerBuilder::column_parallel(Products products, double input_bytes, bool reads_input) {
  // Megatron always runs these beside the backward products; plain PyTorch waits for them.
  const bool asynchronous = context_.fused_kernels();
  const size_t beside_input = asynchronous ? products.input_gradient.size() : 0;
  const size_t beside_weight = asynchronous ? products.weight_gradient.size() : 0;
  if (!context_.strategy.sequence_parallel) {
    step(std::move(products.forward),
         products.input_gradient +
             Operators{tp_collective(Collective::all_reduce, input_bytes, beside_weight)} +
             products.weight_gradient);
    return;
  }
  const double gathered = input_bytes / kActivationBytes * bytes_of(products.forward.back().format);
  Operators regather;
  if (reads_input && asynchronous) {
    regather = {tp_collective(Collective::all_gather, gathered, beside_input)};
  } else if (reads_input) {
    // Autograd keeps the gathered input instead of gathering it again.
    save(input_bytes - input_bytes / context_.strategy.tp);
  }
  step(with_collective(std::move(products.forward), Collective::all_gather, gathered),
       regather + products.input_gradient +
           Operators{tp_collective(Collective::reduce_scatter, input_bytes, beside_weight)} +
           products.weight_gradient);
}

void LayerBuilder::row_parallel(Products products, double output_bytes) {
  if (!context_.strategy.sequence_parallel) {
    step(products.forward + Operators{tp_collective(Collective::all_reduce, output_bytes)},
         products.input_gradient + products.weight_gradient);
    return;
  }
  const NumberFormat format = products.forward.back().format;
  const double gathered = output_bytes / kActivationBytes * bytes_of(format);
  if (has_block_scales(format) && !context_.is_lora()) {
    // The weight gradient reads the same gradient by columns, with other scales.
    const size_t beside = context_.strategy.overlap.tp ? products.weight_gradient.size() : 0;
    products.weight_gradient = Operators{tp_collective(Collective::all_gather, gathered, beside)} +
                               products.weight_gradient;
  }
  step(with_collective(std::move(products.forward), Collective::reduce_scatter, output_bytes),
       with_collective(std::move(products.input_gradient), Collective::all_gather, gathered) +
           products.weight_gradient);
}

Weight shard_of(const WorkContext& context, const Linear& linear) {
  const Strategy& strategy = context.strategy;
  const bool is_expert = linear.experts > 0;
  const int shards = is_expert ? strategy.etp : strategy.tp;
  const int row_shards = linear.cut == Linear::Cut::columns ? shards : 1;
  const int column_shards = linear.cut == Linear::Cut::rows ? shards : 1;
  const int count = is_expert ? linear.experts / strategy.ep : 1;
  return {.rows = linear.outputs / row_shards,
          .columns = linear.inputs / column_shards,
          .count = 1.0 * count,
          .row_shards = row_shards,
          .column_shards = column_shards,
          .expert = is_expert,
          .hidden = linear.hidden,
          .format = context.recipe().gemms(linear.role),
          .frozen_bytes = frozen_bytes_of(context, linear)};
}

void LayerBuilder::add_weights(const Weights& weights) {
  const double frozen_bytes = context_.is_lora() ? kActivationBytes : 0;
  for (const Linear& linear : weights.linears) {
    const Weight shard = shard_of(context_, linear);
    work_.weights.push_back(shard);
    if (linear.bias)
      work_.weights.push_back({.rows = shard.rows,
                               .count = shard.count,
                               .expert = shard.expert,
                               .frozen_bytes = frozen_bytes});
  }
  for (const PlainWeight& weight : weights.others) {
    if (!weight.is_trained) continue;
    work_.weights.push_back({.rows = weight.size / (weight.is_cut ? context_.strategy.tp : 1),
                             .count = weight.count,
                             .frozen_bytes = frozen_bytes});
  }
  if (!context_.is_lora()) return;
  for (const Linear& linear : weights.linears) {
    const std::vector<Weight> adapters =
        adapter_weights(context_, linear, shard_of(context_, linear));
    work_.weights.insert(work_.weights.end(), adapters.begin(), adapters.end());
  }
}

bool LayerBuilder::keep_input(const Linear& linear, const Weight& shard, double rows) {
  const ActivationBytes offered = std::exchange(gemm_input_, {});
  const bool is_lora = context_.is_lora();
  // Autocast makes a 16-bit copy for each module whose input is in fp32: a norm's output, or what
  // peft has widened for an adapter whose weights were not cast ahead. The compiler makes only one.
  const bool copies =
      context_.autocasts() && !context_.job.compile && linear.experts == 0 &&
      (is_lora ? context_.profile.runtime.frees_gradients : linear.cut != Linear::Cut::rows);
  if (!is_lora && !copies) return true;
  const std::vector<LinearModule> modules = modules_of(context_, linear, shard);
  const auto count = [](auto number) { return static_cast<double>(number); };
  const double adapters = count(std::ranges::count_if(modules, &LinearModule::is_adapted));
  const double readers = is_lora ? adapters : count(modules.size());
  const double row_bytes = shard.count * rows * kActivationBytes;
  if (copies || readers == 0) work_.activations.saved = work_.activations.saved - offered;
  save(row_bytes * ((copies ? readers * shard.columns : 0) + adapters * context_.job.lora_rank));
  // An nf4 matrix is dequantized for each GEMM.
  if (is_lora && shard.frozen_bytes < kActivationBytes)
    work_.activations.borrowed.add({shard.elements() * kActivationBytes});
  return !copies && readers > 0;
}

void LayerBuilder::linear(const Linear& linear) {
  const Weight shard = shard_of(context_, linear);
  const double rows =
      linear.cut == Linear::Cut::none ? context_.residual_tokens() : context_.tokens();
  Products made = products(linear, rows, shard.columns, shard.rows, 1);
  if (context_.is_lora()) adapt(context_, linear, shard, rows, made);
  if (recomputes_per_op(context_.strategy)) choose_per_op(linear, shard, rows);
  const bool reads_input = keep_input(linear, shard, rows);
  if (shard.row_shards > 1) {
    column_parallel(std::move(made), rows * shard.columns * kActivationBytes, reads_input);
  } else if (shard.column_shards > 1) {
    row_parallel(std::move(made), rows * shard.rows * kActivationBytes);
  } else {
    step(std::move(made.forward), made.input_gradient + made.weight_gradient);
  }
}

void LayerBuilder::grouped_linear(const Linear& linear, double rows) {
  const Weight shard = shard_of(context_, linear);
  // The router's counts fall anywhere between two multiples.
  if (!context_.job.pad_experts) rows += (row_of(shard.format).expert_alignment - 1) / 2.0;
  Products made = products(linear, rows, shard.columns, shard.rows, shard.count);
  if (context_.is_lora()) adapt(context_, linear, shard, rows, made);
  keep_input(linear, shard, rows);
  step(std::move(made.forward), made.input_gradient + made.weight_gradient);
}

}  // namespace meshwright
