#include "meshwright/workload/inference_layers.h"

#include <cmath>

#include "meshwright/workload/inference_attention.h"
#include "meshwright/workload/layer_builder.h"

namespace meshwright {
namespace {

/// With few tokens some experts get none, and their weights are not read.
Operator without_idle_experts(const Operator& op) {
  if (op.kind != OperatorKind::product || op.batch <= 1) return op;
  const double busy = std::ceil(op.batch * -std::expm1(-op.m));
  Operator lean = product_operator(op.name, op.m * op.batch / busy, op.n, op.k, busy, op.fp8);
  lean.efficiency = op.efficiency;
  return lean;
}

InferenceLayer forward_only(const LayerWork& work, const InferenceAttention& attention) {
  // What training saves of a layer is all that its forward pass makes.
  InferenceLayer layer{.cache_bytes = attention.cache_bytes,
                       .working = work.activations.saved + ActivationBytes{attention.buffer_bytes}};
  for (const Operator& op : work.forward) {
    if (op.kind == OperatorKind::attention) {
      layer.operators.insert(layer.operators.end(), attention.operators.begin(),
                             attention.operators.end());
    } else {
      layer.operators.push_back(without_idle_experts(op));
    }
  }
  for (const Weight& weight : work.weights) {
    layer.weight_bytes += weight.elements() * (weight.fp8 ? 1 : kActivationBytes);
  }
  return layer;
}

/// `context` holds one token of each sequence.
LayerWork describe_head(const WorkContext& context) {
  LayerBuilder builder(context);
  builder.norm(context.tokens(), context.model.hidden);
  builder.linear({.name = "logits",
                  .inputs = 1.0 * context.model.hidden,
                  .outputs = padded_vocabulary(context),
                  .cut = Linear::Cut::columns,
                  .hidden = false});
  const double logits = context.tokens() * padded_vocabulary(context) * kActivationBytes;
  builder.exchange("logits", Collective::all_gather, GroupKind::tp, logits);
  builder.save(logits);
  return builder.finish("head");
}

}  // namespace

InferenceLayers describe_inference(const WorkContext& context, const LayerKinds& kinds,
                                   const KernelTimer& kernels, const Inference& inference) {
  // Outside attention, a rank's work is that of a job without a ring on the rank's own tokens.
  const RankShare share = rank_share(context.strategy, inference);
  Job job = context.job;
  job.flash_attention = true;
  job.seq_length = static_cast<int>(share.queries);
  Strategy strategy = context.strategy;
  strategy.cp = 1;
  strategy.micro_batch = static_cast<int>(share.query_sequences);
  const WorkContext local{context.model, context.cluster, job, strategy, context.software};
  const std::vector<LayerWork> training = describe_layers(local, kinds);

  InferenceLayers layers{std::vector<InferenceLayer>(training.size()), local.residual_bytes()};
  layers.kinds[LayerKinds::kEmbedding] = forward_only(training[LayerKinds::kEmbedding], {});
  for (int layer = 0; layer < context.model.num_layers(); ++layer) {
    InferenceLayer& kind = layers.kinds[kinds.decoder(layer)];
    if (!kind.operators.empty()) continue;
    kind = forward_only(
        training[kinds.decoder(layer)],
        describe_attention(context, kernels, inference, context.model.layers[layer].window));
  }

  job.seq_length = 1;
  strategy.sequence_parallel = strategy.overlap.tp = false;
  LayerWork head = describe_head(local);
  head.weights = training[LayerKinds::kLoss].weights;
  layers.kinds[LayerKinds::kLoss] = forward_only(head, {});
  return layers;
}

}  // namespace meshwright
