#include "meshwright/workload/blocks/core_attention.h"

#include <algorithm>
#include <utility>

namespace meshwright {
namespace {

// The backward pass computes the scores again, and four gradients: five products to the two.
constexpr double kBackwardAttentionFlops = 2.5;
// Transformer Engine chooses a back end and builds its arguments at every call.
constexpr double kAttentionLaunches = 6;

/// The bytes of one rank's tensors, for one micro-batch.
struct AttentionBytes {
  double query;
  double key_value;
  double output;
};

/// `heads` counts those of every sequence in the micro-batch.
struct AttentionBlock {
  double heads;
  double queries;
  double keys;
  double speed;
};

struct BothPasses {
  Operators forward;
  Operators backward;
};

BothPasses flash_attention(const WorkContext& context, const HeadShape& shape,
                           const AttentionBlock& block, const AttentionBytes& bytes) {
  Operator forward =
      attention_operator("attention", block.heads, block.queries, block.keys,
                         shape.qk_dim + shape.v_dim, bytes.query + bytes.key_value + bytes.output);
  forward.launches = context.fused_kernels() ? kAttentionLaunches : 2;
  forward.efficiency = block.speed * trainer_attention_speed(context, shape);
  Operator backward = forward;
  backward.flops *= kBackwardAttentionFlops;
  backward.bytes *= 2;
  backward.efficiency *= context.profile.costs.attention_backward_efficiency;
  // Query gradients are summed in fp32, which is zeroed before and cast after.
  return {{forward},
          {backward,
           streaming_operator(context, "attention sums", 5 * bytes.query + 2 * bytes.output, 1)}};
}

/// Attention that writes every score, the masked ones too, to memory.
void add_unfused_attention(LayerBuilder& builder, const HeadShape& shape, double heads,
                           double queries, double keys) {
  const WorkContext& context = builder.context();
  const double scores = heads * queries * keys;
  const auto slowed = [&](Operators ops) {
    for (Operator& op : ops) op.efficiency = context.profile.costs.unfused_attention_efficiency;
    return ops;
  };
  const auto product = [&](double m, double n, double k) {
    return product_operator("attention", m, n, k, heads);
  };
  const double dropout = context.model.dropout ? 5 : 0;
  builder.step(
      slowed({product(queries, keys, shape.qk_dim),
              memory_operator("softmax", (3 + dropout) * scores, 3),
              product(queries, shape.v_dim, keys)}),
      slowed({product(queries, keys, shape.v_dim), product(keys, shape.v_dim, queries),
              memory_operator("softmax", (5 + dropout) * scores, 3),
              product(queries, shape.qk_dim, keys), product(keys, shape.qk_dim, queries)}));
  // The softmax, and with dropout its mask and its output too.
  builder.save((context.model.dropout ? 5 : 2) * scores);
  builder.borrow(2 * scores);
}

/// Keys and values go round the ring while each rank attends to the ones that it holds. Chunks are
/// dealt so that the causal mask leaves every step the same work.
void add_ring_attention(LayerBuilder& builder, const HeadShape& shape, AttentionBlock block,
                        const AttentionBytes& bytes, GroupKind ring_group) {
  const WorkContext& context = builder.context();
  const int cp = builder.group_size(ring_group);
  block.keys /= cp;
  const BothPasses attend = flash_attention(context, shape, block, bytes);
  const auto shift = [ring_group](double payload, const Operators& beside) {
    return Operators{collective_operator("cp", Collective::ring_shift, ring_group, payload,
                                         static_cast<int>(beside.size()))} +
           beside;
  };
  const Operators merge = {streaming_operator(context, "merge outputs", 3 * bytes.output, 4)};
  const Operators sum = {
      streaming_operator(context, "sum gradients", 3 * (bytes.query + bytes.key_value), 4)};
  BothPasses ring;
  for (int step = 0; step < cp; ++step) {
    const bool last = step == cp - 1;
    // Gradients travel with the keys and values, one step behind them.
    const double back = (step == 0 || last ? 1 : 2) * bytes.key_value;
    ring.forward = std::move(ring.forward) +
                   (last ? attend.forward : shift(bytes.key_value, attend.forward)) + merge;
    ring.backward = std::move(ring.backward) + shift(back, attend.backward) + sum;
  }
  builder.step(std::move(ring.forward), std::move(ring.backward));
  builder.borrow(4 * bytes.key_value + cp * bytes.output);
}

/// Ranks trade their share of the sequence for a share of the heads, and back.
void add_head_exchange(LayerBuilder& builder, GroupKind group, double bytes) {
  builder.elementwise("reorder chunks", 4 * bytes, 4 * bytes, 3);
  builder.exchange("cp", Collective::all_to_all, group, bytes);
}

}  // namespace

void add_core_attention(LayerBuilder& builder, const HeadShape& shape, int window) {
  const WorkContext& context = builder.context();
  const double cp = context.strategy.cp;
  const double seq = context.job.seq_length;
  const double token_bytes = context.tokens() * kActivationBytes;
  const AttentionBytes bytes{token_bytes * shape.query_width(),
                             token_bytes * shape.key_value_width(),
                             token_bytes * shape.output_width()};
  AttentionBlock block{shape.heads * context.strategy.micro_batch, seq / cp,
                       mean_keys(context.document_length(), window),
                       attention_shape_speed(context.cluster.device, shape.qk_dim + shape.v_dim,
                                             context.document_length(), window)};
  const auto attend = [&] {
    if (!context.job.flash_attention) {
      add_unfused_attention(builder, shape, block.heads, block.queries, seq);
      return;
    }
    BothPasses passes = flash_attention(context, shape, block, bytes);
    builder.step(std::move(passes.forward), std::move(passes.backward));
  };

  const LayerBuilder::Mark start = builder.mark();
  if (cp == 1) {
    attend();
  } else if (context.strategy.cp_comm_type == CpCommType::p2p) {
    add_ring_attention(builder, shape, block, bytes, GroupKind::cp);
  } else if (context.strategy.cp_comm_type == CpCommType::a2a) {
    block = {block.heads / cp, seq, block.keys, block.speed};
    // With fewer key-value heads than ranks, MindSpeed repeats them until each rank has one.
    const double repeats = std::max(1.0, cp / shape.kv_heads);
    add_head_exchange(builder, GroupKind::cp, bytes.query + repeats * bytes.key_value);
    builder.save((repeats - 1) * bytes.key_value);
    attend();
    builder.save(bytes.output);
    add_head_exchange(builder, GroupKind::cp, bytes.output);
  } else if (context.strategy.cp_comm_type == CpCommType::a2a_p2p) {
    const double traders = context.strategy.cp_a2a_size;
    add_head_exchange(builder, GroupKind::cp_a2a, bytes.query + bytes.key_value);
    add_ring_attention(builder, shape,
                       {block.heads / traders, block.queries * traders, block.keys, block.speed},
                       bytes, GroupKind::cp_p2p);
    builder.save(bytes.output);
    add_head_exchange(builder, GroupKind::cp_a2a, bytes.output);
  } else {
    const double gathered = cp * bytes.key_value;
    builder.exchange("cp", Collective::all_gather, GroupKind::cp, gathered);
    builder.elementwise("reorder chunks", 2 * gathered, 6 * gathered, 4);
    attend();
    builder.step({}, {collective_operator("cp", Collective::all_gather, GroupKind::cp, gathered)});
    builder.borrow(3 * gathered);
  }
  // Each query's log-sum-exp, in fp32.
  builder.save(4 * context.tokens() * shape.heads);
  builder.recompute_since(start, RecomputeModule::core_attn);
}

void add_rotary(LayerBuilder& builder, double elements) {
  if (builder.context().fused_elementwise()) {
    builder.elementwise("rotary", 4 * elements, 4 * elements, 4);
  } else {
    // Negate, join, two products and a sum, for queries and for keys.
    builder.elementwise("rotary", 20 * elements, 24 * elements, 10);
  }
}

void add_attention_output(LayerBuilder& builder, const HeadShape& shape, const Linear& output) {
  const WorkContext& context = builder.context();
  const double elements = context.tokens() * shape.output_width();
  // Attention keeps its output for its own backward pass, so a quantized copy comes on top.
  builder.save(elements * kActivationBytes);
  if (is_quantized(context.recipe().gemms(output.role)))
    builder.save_gemm_input(elements, output.role);
  builder.linear(output);
}

}  // namespace meshwright
