#include "meshwright/workload/sharding.h"

#include <algorithm>
#include <cmath>

#include "meshwright/workload/workload.h"

namespace meshwright {
namespace {

// The host's work in the hooks around one unit, in plain operators. A guess.
constexpr double kUnitLaunches = 10;

ReplicaGrid replica_grid(int replicas, int shards, GroupKind all, GroupKind within,
                         GroupKind across) {
  const int copies = replicas / shards;
  return {shards, copies, copies == 1 ? all : within, shards == 1 ? all : across};
}

/// One layer's transfers. In a run of equal layers, the gather that a pass really hides is the next
/// layer's and the reduction the previous one's, so each stands beside its own layer here.
class UnitTransfers {
 public:
  UnitTransfers(const WorkContext& context, const Sharding& sharding, LayerWork& layer)
      : context_(context), sharding_(sharding), layer_(layer), size_(context, layer.weights) {}

  /// The root is gathered before anything can run, and reduced after everything has.
  void add(bool is_root, bool stays_gathered) {
    // Only DeepSpeed can be told not to overlap.
    const bool prefetches = !is_root;
    const bool reduces_beside =
        !is_root && (sharding_.by != Sharder::deepspeed || context_.strategy.overlap.grad_reduce);
    const bool regathers = sharding_.shards_weights && sharding_.reshards && !stays_gathered;

    if (sharding_.reduces_each_pass()) keep_pace_with_slowest();
    if (sharding_.gathers_each_pass()) prepare_weights(layer_.forward);
    if (regathers) prepare_weights(layer_.backward);
    if (sharding_.reduces_each_pass()) reduce(reduces_beside);
    if (sharding_.gathers_each_pass()) gather(layer_.forward, prefetches);
    if (regathers) gather(layer_.backward, prefetches);
    if (sharding_.sums_copies_each_pass) sum_copies(reduces_beside);

    const double activations = layer_.activations.offloaded.at(context_.imbalance_for_time());
    const double weights = context_.job.parameter_cpu_offload ? stored_shard_bytes() : 0;
    const bool sends_gradients = sharding_.gradients_on_host && !sharding_.is_deferred;
    const double gradients = sends_gradients ? trained_shard() * 4 : 0;
    // The link carries both directions at once.
    copy(layer_.forward, std::max(sharding_.is_deferred ? 0 : weights, activations));
    copy(layer_.backward, std::max((regathers ? weights : 0) + activations, gradients));
  }

 private:
  void for_each_part(auto visit) const {
    visit(size_.dense, sharding_.dense);
    visit(size_.expert, sharding_.expert);
  }

  /// Ranks that exchange shards in every layer run each layer at the pace of the slowest.
  void keep_pace_with_slowest() {
    const double hosts = 1.0 * sharding_.dense.shards * context_.strategy.tp /
                         context_.cluster.devices_in(Tier::host);
    if (hosts <= 1) return;
    const double slowdown =
        1 + context_.profile.costs.sharded_straggle_per_doubling * std::log2(hosts);
    for (Operators* pass : {&layer_.forward, &layer_.backward}) {
      for (Operator& op : *pass) {
        if (op.is_transfer()) continue;
        op.efficiency /= slowdown;
        op.seconds *= slowdown;
      }
    }
  }

  double trained_shard() const {
    return size_.dense.trained / sharding_.dense.shards +
           size_.expert.trained / sharding_.expert.shards;
  }

  /// FSDP2 fetches its fp32 shard, and casts it on the device.
  double stored_shard_bytes() const {
    return size_.dense.gathered_bytes / sharding_.dense.shards +
           size_.expert.gathered_bytes / sharding_.expert.shards +
           (sharding_.by == Sharder::fsdp2 ? 2 * trained_shard() : 0);
  }

  static void place(Operators& pass, Operator transfer, bool beside, bool if_not_then_first) {
    transfer.covers = beside ? static_cast<int>(pass.size()) : 0;
    pass.insert(beside || if_not_then_first ? pass.begin() : pass.end(), transfer);
  }

  static Operator on_shards(const char* name, Collective collective, const ReplicaGrid& grid,
                            double bytes) {
    Operator op = collective_operator(name, collective, grid.shard_group,
                                      std::ceil(bytes / grid.shards) * grid.shards);
    op.is_queued = true;
    return op;
  }

  /// FSDP2 copies each weight out of the gathered buffer, and quantized copies cannot be cached.
  void prepare_weights(Operators& pass) const {
    const double copied = sharding_.by == Sharder::fsdp2 ? 2 * size_.gathered_bytes() : 0;
    const double bytes = copied + 2 * size_.quantized_bytes;
    pass.insert(pass.begin(), streaming_operator(context_, "unshard", bytes, kUnitLaunches));
  }

  void gather(Operators& pass, bool beside) const {
    for_each_part([&](const UnitSize::Part& part, const ReplicaGrid& grid) {
      if (grid.shards == 1 || part.gathered_bytes == 0) return;
      place(pass, on_shards("weights", Collective::all_gather, grid, part.gathered_bytes), beside,
            true);
    });
  }

  void reduce(bool beside) {
    for_each_part([&](const UnitSize::Part& part, const ReplicaGrid& grid) {
      if (grid.shards == 1 || part.trained == 0) return;
      const double bytes = part.trained * context_.gradient_bytes();
      place(layer_.backward, on_shards("gradients", sharding_.reduction, grid, bytes), beside,
            false);
    });
  }

  void sum_copies(bool beside) {
    for_each_part([&](const UnitSize::Part& part, const ReplicaGrid& grid) {
      if (grid.copies == 1 || part.trained == 0) return;
      const double bytes = part.trained * context_.gradient_bytes() / grid.shards;
      place(layer_.backward,
            collective_operator("gradients", Collective::all_reduce, grid.copy_group, bytes),
            beside, false);
    });
  }

  static void copy(Operators& pass, double bytes) {
    if (bytes > 0)
      place(pass, {.name = "offload", .kind = OperatorKind::host_copy, .bytes = bytes}, true, true);
  }

  const WorkContext& context_;
  const Sharding& sharding_;
  LayerWork& layer_;
  UnitSize size_;
};

}  // namespace

Sharding::Sharding(const WorkContext& context) : by(context.sharder()) {
  using enum GroupKind;
  const Strategy& strategy = context.strategy;
  const DpSharding level = strategy.sharding();
  const int replicas = strategy.dp * strategy.cp;
  const bool is_on = level != DpSharding::none;
  dense = replica_grid(replicas, is_on ? strategy.shard_size() : 1, dp_cp, dp_shard, dp_replicate);
  expert = replica_grid(strategy.expert_dp(),
                        is_on ? std::max(1, strategy.expert_dp() / dense.copies) : 1, edp,
                        edp_shard, edp_replicate);
  // FSDP has no stage 2. It comes nearest by keeping its weights gathered for the backward pass.
  const bool is_fsdp2 = by == Sharder::fsdp2;
  shards_gradients = is_fsdp2 || level >= DpSharding::gradients;
  shards_weights = is_fsdp2 || level == DpSharding::parameters;
  reshards = level == DpSharding::parameters && strategy.reshard_after_forward;
  is_deferred = is_fsdp2 && strategy.pp > 1;
  reduction = by == Sharder::deepspeed && !shards_weights ? Collective::all_reduce
                                                          : Collective::reduce_scatter;
  sums_copies_each_pass = is_fsdp2 && !is_deferred && !context.profile.runtime.defers_all_reduce;
  gradients_on_host =
      context.job.parameter_cpu_offload ||
      (by == Sharder::deepspeed && shards_gradients && offloaded_share(context.job) == 1);
  const bool frees = is_fsdp2 || (by == Sharder::none && context.profile.runtime.frees_gradients);
  makes_gradients_late = frees && strategy.pp == 1 && context.micro_batches() == 1;
}

UnitSize::UnitSize(const WorkContext& context, const std::vector<Weight>& weights) {
  for (const Weight& weight : weights) {
    Part& part = weight.expert ? expert : dense;
    const bool travels_quantized = is_quantized(weight.format) && context.job.fp8_param_gather &&
                                   weight.format != NumberFormat::mxfp8;
    const double plain = weight.is_trained() ? kActivationBytes : weight.frozen_bytes;
    part.gathered_bytes +=
        weight.elements() * (travels_quantized ? weight_bytes_of(weight.format) : plain);
    if (is_quantized(weight.format)) {
      const int copies = quantized_copies(context.cluster.device, weight.format);
      quantized_bytes += weight.elements() * weight_bytes_of(weight.format) *
                         (copies - (travels_quantized ? 1 : 0));
    }
    if (!weight.is_trained()) continue;
    part.trained += weight.elements();
    largest_trained = std::max(largest_trained, weight.elements());
    if (weight.hidden) last_trained = weight.elements();
  }
}

double bucket_bytes(const WorkContext& context) {
  const DpSharding level = context.strategy.sharding();
  if (context.sharder() != Sharder::deepspeed || level == DpSharding::none) return 0;
  constexpr double kReduceBucketSize = 5e8;  // Its default, in elements.
  // ZeRO-3 copies its bucket to reorder it. The others fill a second while the first travels.
  const bool has_two = level == DpSharding::parameters || context.strategy.overlap.grad_reduce;
  return (has_two ? 2 : 1) * kReduceBucketSize * context.gradient_bytes();
}

bool ends_share_a_unit(const WorkContext& context) {
  const bool is_asked = context.profile.runtime.root_holds_ends || context.job.fsdp_root_holds_ends;
  return context.strategy.pp == 1 &&
         (context.model.tied_embeddings || (is_asked && context.sharder() != Sharder::deepspeed));
}

void add_layer_transfers(const WorkContext& context, std::vector<LayerWork>& layers) {
  if (context.sharder() == Sharder::none && context.job.cpu_offloading_num_layers == 0) return;
  const Sharding sharding(context);
  const bool has_root = ends_share_a_unit(context);
  for (int kind = 0; kind < std::ssize(layers); ++kind) {
    if (layers[kind].forward.empty()) continue;
    const bool is_root = has_root && (kind == LayerKinds::kEmbedding || kind == LayerKinds::kLoss);
    // The head's backward pass follows its forward pass at once.
    UnitTransfers(context, sharding, layers[kind])
        .add(is_root, is_root || kind == LayerKinds::kLoss);
  }
}

}  // namespace meshwright
