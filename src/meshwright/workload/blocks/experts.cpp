#include <algorithm>
#include <cmath>

#include "meshwright/base/units.h"
#include "meshwright/workload/blocks/blocks.h"

namespace meshwright {
namespace {

// Scores, top-k, the balancing loss and the dispatcher's counts: many kernels on small tensors.
constexpr double kRoutingLaunches = 30;
constexpr double kRoutingBytesPerScore = 60;
constexpr double kPermuteLaunches = 3;

/// How many of `places` a token's `picks` experts lie in, on average.
double distinct_places(double places, double picks) {
  return places * (1 - std::pow(1 - 1 / places, picks));
}

/// The same, where a token may use only some groups of experts.
double distinct_places(const Experts& experts, double places) {
  const double open =
      std::max(1.0 * experts.group_top_k, places * experts.group_top_k / experts.groups);
  const double among_all = distinct_places(places, experts.top_k);
  return experts.groups == 1 ? among_all
                             : std::min(among_all, distinct_places(open, experts.top_k));
}

/// One layer's routed experts on the busiest rank.
class RoutedExperts {
 public:
  RoutedExperts(LayerBuilder& builder, const blocks::Experts& block)
      : builder_(builder),
        context_(builder.context()),
        strategy_(context_.strategy),
        block_(block),
        experts_(block.routing),
        local_experts_(experts_.count / strategy_.ep),
        imbalance_(context_.imbalance_for_time()),
        sent_bytes_(context_.residual_bytes() * experts_.top_k),
        received_bytes_(sent_bytes_ * strategy_.etp * imbalance_) {}

  void add() {
    const Operator hidden = hidden_exchange();
    // The schedule pairs a forward pass with another micro-batch's backward pass, so that each
    // exchange runs beside attention or experts. This layer's own stand in for the other's.
    if (hidden.payload > 0) builder_.overlap_since(builder_.previous_block(), hidden);
    const LayerBuilder::Mark start = builder_.mark();
    add_shared();
    route();
    permute(context_.residual_bytes(), sent_bytes_);
    exchange_tokens(Collective::all_gather);
    gather_locally(Collective::all_gather);
    const LayerBuilder::Mark computing = builder_.mark();
    compute();
    if (hidden.payload > 0) builder_.overlap_since(computing, hidden);
    gather_locally(Collective::reduce_scatter);
    exchange_tokens(Collective::reduce_scatter);
    permute(sent_bytes_, context_.residual_bytes());
    builder_.recompute_since(start, RecomputeModule::moe);
  }

 private:
  bool uses(Dispatcher dispatcher) const { return context_.job.dispatcher == dispatcher; }

  void add_shared() {
    if (block_.shared.width == 0) return;
    const LayerBuilder::Mark start = builder_.mark();
    add_bare_mlp(builder_, block_.shared);
    builder_.recompute_since(start, RecomputeModule::shared_experts);
    builder_.elementwise("add shared", 3 * context_.residual_bytes(),
                         3 * context_.residual_bytes());
  }

  void route() {
    builder_.linear(block_.router(context_.model));
    const double scores = context_.residual_tokens() * experts_.count;
    Operator routing = memory_operator("routing", kRoutingBytesPerScore * scores, kRoutingLaunches);
    builder_.step({routing}, {routing});
    builder_.save(12 * scores);
    if (context_.job.pad_experts) {
      const Operator padding{.name = "pad to capacity",
                             .kind = OperatorKind::timed,
                             .seconds = context_.profile.costs.capacity_padding_us * kMicro};
      builder_.step({padding}, {padding});
      return;
    }
    // The sizes of the messages and of the products are known only once the tokens are counted.
    Operator counts = memory_operator("token counts", 0, 2);
    counts.syncs_host = true;
    builder_.step({counts}, {});
  }

  void permute(double from_bytes, double to_bytes) {
    // DeepEP sends each token as it is, and permutes on arrival.
    if (uses(Dispatcher::deepep)) return;
    builder_.elementwise("permute", from_bytes + to_bytes, from_bytes + to_bytes, kPermuteLaunches);
  }

  /// DeepEP sends a token once to each node, or within one node to each rank, that it needs.
  double deepep_copies() const {
    const int ranks = strategy_.ep * strategy_.etp;
    const int nodes = ranks / context_.cluster.devices_in(Tier::domain);
    return nodes > 1 ? distinct_places(experts_, nodes)
                     : distinct_places(experts_, strategy_.ep) * strategy_.etp;
  }

  Operator token_exchange() const {
    if (uses(Dispatcher::deepep)) {
      return collective_operator("ep", Collective::all_to_all, GroupKind::etp_ep,
                                 context_.residual_bytes() * deepep_copies() * imbalance_);
    }
    return collective_operator("ep", Collective::all_to_all, GroupKind::ep,
                               sent_bytes_ * imbalance_);
  }

  /// The part of an exchange that --overlap-moe-expert-parallel-comm hides, over a whole step. The
  /// passes of the warm-up and the cool-down have no partner, and are `pp` micro-batches' worth.
  Operator hidden_exchange() const {
    if (!strategy_.overlap.ep || strategy_.ep == 1 || uses(Dispatcher::allgather)) return {};
    const int micro_batches = context_.micro_batches();
    Operator hidden = token_exchange();
    hidden.payload = hidden.payload / micro_batches * std::max(0, micro_batches - strategy_.pp);
    hidden.launches = 0;  // Counted with the part that blocks.
    return hidden;
  }

  void exchange_tokens(Collective if_gathering) {
    if (uses(Dispatcher::allgather)) {
      const double everyones = context_.residual_bytes() * strategy_.etp * strategy_.ep;
      builder_.exchange("ep", if_gathering, GroupKind::etp_ep, everyones);
      builder_.borrow(2 * everyones);
      return;
    }
    const Operator exchange = token_exchange();
    builder_.exchange("ep", exchange.collective, exchange.group,
                      static_cast<double>(exchange.payload - hidden_exchange().payload));
  }

  /// Between the exchange and the experts: expert tensor parallelism, and the sort by expert.
  void gather_locally(Collective collective) {
    if (uses(Dispatcher::allgather)) return;
    if (uses(Dispatcher::deepep)) {
      const double arrived = context_.residual_bytes() * distinct_places(experts_, strategy_.ep) *
                             strategy_.etp * imbalance_;
      Operator copy = memory_operator("deepep copy", 2 * arrived, 2 * kPermuteLaunches);
      copy.efficiency = context_.profile.costs.deepep_efficiency;
      builder_.step({copy}, {copy});
      builder_.elementwise("permute", arrived + received_bytes_, arrived + received_bytes_,
                           kPermuteLaunches);
      return;
    }
    builder_.exchange("etp", collective, GroupKind::etp, received_bytes_);
    if (local_experts_ > 1 && strategy_.ep * strategy_.etp > 1) {
      builder_.elementwise("sort by expert", 2 * received_bytes_, 2 * received_bytes_,
                           kPermuteLaunches);
    }
  }

  void compute() {
    const double rows = received_bytes_ / kActivationBytes / context_.model.hidden;
    const double outputs = rows * block_.expert.width / strategy_.etp;
    builder_.begin_routed();
    builder_.save_gemm_input(rows * context_.model.hidden, GemmRole::mlp);
    builder_.grouped_linear(block_.up(context_.model), rows / local_experts_);
    builder_.save_activation_input(outputs, block_.expert.gated);
    const LayerBuilder::Mark activating = builder_.mark();
    builder_.activation(outputs, block_.expert.gated);
    builder_.save_gemm_input(outputs, GemmRole::mlp);
    builder_.recompute_since(activating, RecomputeModule::moe_act);
    builder_.grouped_linear(block_.down(context_.model), rows / local_experts_);
    // The experts' output, and its sorted or exchanged copy.
    builder_.borrow(2 * received_bytes_);
    builder_.end_routed();
  }

  LayerBuilder& builder_;
  const WorkContext& context_;
  const Strategy& strategy_;
  const blocks::Experts& block_;
  const Experts& experts_;
  int local_experts_;
  double imbalance_;
  double sent_bytes_;
  double received_bytes_;
};

}  // namespace

void add_operators(LayerBuilder& builder, const blocks::Experts& block) {
  builder.input_norm(GemmRole::mlp, /*stands_alone=*/true);
  RoutedExperts(builder, block).add();
}

}  // namespace meshwright
