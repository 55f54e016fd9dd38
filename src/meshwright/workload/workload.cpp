#include "meshwright/workload/workload.h"

#include <algorithm>

#include "meshwright/base/units.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/workload/blocks/blocks.h"
#include "meshwright/workload/blocks/streams.h"
#include "meshwright/workload/holdings.h"
#include "meshwright/workload/loss.h"
#include "meshwright/workload/offload.h"
#include "meshwright/workload/sharding.h"

namespace meshwright {
namespace {

void add_block_end(LayerBuilder& builder) {
  const WorkContext& context = builder.context();
  if (context.model.norms_per_layer > 2) {
    builder.save(context.residual_tokens() * context.model.hidden * kActivationBytes);
    builder.norm(context.residual_tokens(), context.model.hidden);
  }
  add_stream_write(builder);
}

void add_blocks(LayerBuilder& builder, const Layer& layer) {
  const WorkContext& context = builder.context();
  builder.add_weights(layer.weights(context.model));
  for (const Block& block : layer.blocks) {
    if (adds_to_streams(block)) {
      std::visit([&](const auto& shape) { add_operators(builder, shape); }, block);
      continue;
    }
    const LayerBuilder::Mark start = builder.mark();
    // The layer's own input is saved already.
    if (&block != &layer.blocks.front()) builder.save(stream_bytes(context));
    builder.begin_block();
    builder.begin_graph(std::visit([](const auto& shape) { return graph_scope(shape); }, block));
    add_stream_read(builder, /*is_last=*/false);
    if (context.model.streams) builder.recompute_since(start, RecomputeModule::mhc);
    std::visit([&](const auto& shape) { add_operators(builder, shape); }, block);
    add_block_end(builder);
    builder.end_graph();
  }
}

Linear padded_table(const WorkContext& context) {
  return vocabulary_table(context.model, padded_vocabulary(context));
}

/// Megatron's embedding and head make a 16-bit gradient beside the one in its buffer. Elsewhere
/// that is among a layer's holdings.
bool hands_autograd_a_table(const WorkContext& context) {
  return context.profile.runtime.has_fused_kernels && !context.is_lora();
}

void add_lookup(LayerBuilder& builder) {
  const WorkContext& context = builder.context();
  const double rows = context.tokens() * context.model.hidden * kActivationBytes;
  // The gradient is a whole table, mostly zeros, which is then added to the accumulated one.
  const double table = embedding_weight(context).elements();
  const double backward =
      context.is_lora() ? 0 : 4 * rows + table * (4 + 2 * context.gradient_bytes());
  builder.elementwise("embedding", 4 * rows, backward, 6);
  if (hands_autograd_a_table(context)) builder.borrow(table * kActivationBytes);
  if (context.strategy.sequence_parallel) {
    builder.exchange("tp", Collective::reduce_scatter, GroupKind::tp, rows);
  } else if (context.strategy.tp > 1) {
    builder.step({collective_operator("tp", Collective::all_reduce, GroupKind::tp, rows)}, {});
  }
}

LayerWork describe_embedding(const WorkContext& context) {
  LayerBuilder builder(context);
  Weights weights{.linears = {padded_table(context)}};
  if (const int published = context.model.learned_positions; published > 0) {
    weights.others.push_back(
        {.size = 1.0 * std::max(published, context.job.seq_length) * context.model.hidden});
  }
  builder.add_weights(weights);
  add_lookup(builder);
  LayerWork work = builder.finish("embedding");
  const bool is_head = context.model.tied_embeddings && ends_share_a_rank(context.strategy);
  work.weights.front().is_only_looked_up = !is_head;
  return work;
}

/// The last stage computes the logits and the loss of every MTP layer too.
LayerWork describe_loss(const WorkContext& context) {
  const Model& model = context.model;
  // The output layer is Megatron's own, which --tp-comm-overlap does not reach.
  Strategy plain = context.strategy;
  plain.overlap.tp = false;
  const WorkContext own{model, context.cluster, context.job, plain, context.profile};
  LayerBuilder builder(own);
  const Weight head = embedding_weight(context);
  for (int i = 0; i <= model.mtp_layers; ++i) {
    builder.save(stream_bytes(context));
    add_stream_read(builder, /*is_last=*/true);
    builder.input_norm(GemmRole::plain, /*stands_alone=*/false);
    builder.add_weights(final_weights(model));
    builder.linear(padded_table(context));
    add_cross_entropy(builder, head);
  }
  // Autograd is handed a 16-bit gradient of the whole matrix, beside the input and its gradient.
  const double gradient = hands_autograd_a_table(context) ? head.elements() : 0;
  builder.borrow((gradient + 2 * context.tokens() * model.hidden) * kActivationBytes);
  // The heads share one matrix, which on one pipeline rank is the tied embedding itself.
  if (!model.tied_embeddings || !ends_share_a_rank(context.strategy))
    builder.add_weights({.linears = {padded_table(context)}});
  return builder.finish("loss");
}

/// What joins the next token's embedding to the hidden state, ahead of an MTP layer's decoder.
void add_mtp_input(LayerBuilder& builder) {
  const WorkContext& context = builder.context();
  const double hidden = context.model.hidden;
  add_lookup(builder);
  builder.norm(context.residual_tokens(), hidden);
  builder.norm(context.residual_tokens(), hidden);
  builder.save(4 * context.residual_bytes());
  const PlainWeight norm = norm_weight(context.model, hidden);
  builder.add_weights({{mtp_projection(context.model)}, {norm, norm}});
  builder.linear(mtp_projection(context.model));
  builder.exchange("tp", Collective::all_gather, GroupKind::tp,
                   context.tokens() * hidden * kActivationBytes);
}

/// Appends a layer and its twin under full recompute, which keeps only its input.
void append_with_twin(const WorkContext& context, const Layer& layer, bool is_mtp,
                      std::vector<LayerWork>& layers) {
  const char* name = is_mtp ? "mtp layer" : "decoder layer";
  LayerBuilder builder(context);
  builder.save(stream_bytes(context));
  const LayerBuilder::Mark start = builder.mark();
  if (is_mtp) add_mtp_input(builder);
  builder.begin_block();
  add_blocks(builder, layer);
  LayerWork twin;
  if (context.strategy.recompute == Recompute::full) {
    LayerBuilder recomputing = builder;
    recomputing.recompute_since(start);
    twin = recomputing.finish(name);
    twin.is_recomputed = true;
  }
  if (recomputes_per_op(context.strategy)) builder.recompute_per_op_since(start);
  layers.push_back(builder.finish(name));
  layers.push_back(std::move(twin));
}

}  // namespace

std::vector<std::vector<LayerRun>> LayerKinds::list_stages(const Strategy& strategy) const {
  std::vector<std::vector<LayerRun>> stages(strategy.layout.size());
  int first_decoder = 0;
  for (int index = 0; index < std::ssize(stages); ++index) {
    list_stage(strategy, index, first_decoder, stages[index]);
    first_decoder += strategy.layout[index].decoders;
  }
  return stages;
}

void LayerKinds::list_stage(const Strategy& strategy, int index, int first_decoder,
                            std::vector<LayerRun>& runs) const {
  const Stage& stage = strategy.layout[index];
  const bool full = strategy.recompute == Recompute::full;
  const bool all = full && strategy.recompute_num_layers == 0;
  runs.clear();
  if (stage.embedding) runs.push_back({kEmbedding, 1});
  for (int i = 0; i < stage.decoders; ++i) {
    const bool recomputed = all || (full && i < strategy.recompute_num_layers);
    const int kind = decoder(first_decoder + i) + (recomputed ? 1 : 0);
    if (runs.empty() || runs.back().kind != kind) runs.push_back({kind, 0});
    ++runs.back().count;
  }
  if (stage.mtp > 0) {
    // Megatron recomputes MTP layers under the uniform method only.
    runs.push_back({kMtp + (all ? 1 : 0), stage.mtp});
    const bool has_table = ends_share_a_rank(strategy) || (stage.loss && tied_embeddings_);
    if (!has_table) runs.push_back({kEmbeddingCopy, 1});
  }
  if (stage.loss) runs.push_back({kLoss, 1});
}

std::vector<LayerWork> describe_layers(const WorkContext& context, const LayerKinds& kinds) {
  std::vector<LayerWork> layers;
  layers.reserve(LayerKinds::kFirstDecoder + 2 * kinds.architecture().kinds().size());
  layers.push_back(describe_embedding(context));
  layers.push_back(describe_loss(context));
  layers.push_back({.name = "embedding copy", .weights = {embedding_weight(context)}});
  if (context.model.mtp_layers > 0)
    append_with_twin(context, kinds.architecture().mtp_layer(), true, layers);
  layers.resize(LayerKinds::kFirstDecoder);
  for (const Layer& kind : kinds.architecture().kinds())
    append_with_twin(context, kind, false, layers);
  const size_t on_device = layers.size();
  for (size_t kind = LayerKinds::kFirstDecoder; kinds.offloads() && kind < on_device; ++kind)
    layers.push_back(with_offloaded_activations(layers[kind]));
  add_holdings(context, layers);
  add_layer_transfers(context, layers);
  return layers;
}

double stage_output_bytes(const WorkContext& context, const Stage& stage) {
  const Strategy& strategy = context.strategy;
  const bool scattered = context.job.scatter_pipeline_tensors && !strategy.sequence_parallel;
  return stream_bytes(context) * (1 + stage.mtp) / (scattered ? strategy.tp : 1);
}

Weight embedding_weight(const WorkContext& context) {
  return shard_of(context, padded_table(context));
}

double padded_vocabulary(const WorkContext& context) {
  const int64_t multiple =
      context.profile.runtime.pads_vocabulary ? context.job.make_vocab_size_divisible_by : 1;
  return static_cast<double>(
      round_up<int64_t>(context.model.vocab, multiple * context.strategy.tp));
}

double model_flops_per_token(const Model& model, const Cluster& cluster, const Job& job,
                             const Profile& profile) {
  const Job plain{.seq_length = job.seq_length,
                  .make_vocab_size_divisible_by = 1,
                  .document_length = job.document_length};
  const Strategy one_device;

  const LayerKinds kinds(model);
  std::vector<double> flops;
  for (const LayerWork& layer :
       describe_layers({model, cluster, plain, one_device, profile}, kinds)) {
    flops.push_back(0);
    for (const Operator& op : layer.forward) {
      const bool is_frozen = job.lora_rank > 0 && op.kind == OperatorKind::product;
      flops.back() += (is_frozen ? 2 : 3) * op.flops;
    }
  }
  double total = flops[LayerKinds::kLoss] + model.mtp_layers * flops[LayerKinds::kMtp];
  for (int layer = 0; layer < model.num_layers(); ++layer) total += flops[kinds.decoder(layer)];
  return total / job.seq_length;
}

}  // namespace meshwright
