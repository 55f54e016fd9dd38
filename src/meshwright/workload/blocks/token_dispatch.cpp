#include "meshwright/workload/blocks/token_dispatch.h"

#include <algorithm>
#include <array>

#include "meshwright/base/units.h"
#include "meshwright/workload/flex_dispatch.h"

namespace meshwright {
namespace {

// Counting each expert's tokens, and the sizes of the messages: small kernels.
constexpr double kPreparationLaunches = 10;
constexpr double kPermuteLaunches = 3;
// The backward pass has twice the forward pass's GEMMs.
constexpr double kForwardShareOfGemms = 1.0 / 3;

ExpertChoice choice_of(const WorkContext& context) {
  return context.job.force_load_balancing && context.profile.runtime.balances_round_robin
             ? ExpertChoice::round_robin
             : ExpertChoice::random;
}

}  // namespace

TokenDispatch::TokenDispatch(LayerBuilder& builder, const Experts& experts, double token_bytes)
    : builder_(builder),
      context_(builder.context()),
      strategy_(context_.strategy),
      experts_(experts),
      token_bytes_(token_bytes),
      imbalance_(context_.imbalance_for_time()),
      received_bytes_(token_bytes * experts.top_k * strategy_.etp * imbalance_) {}

void TokenDispatch::send() {
  builder_.end_graph(GraphScope::moe_router);
  prepare();
  exchange_tokens(Collective::all_gather);
  gather_locally(Collective::all_gather);
}

void TokenDispatch::bring_back() {
  gather_locally(Collective::reduce_scatter);
  exchange_tokens(Collective::reduce_scatter);
  permute(token_bytes_ * experts_.top_k, token_bytes_);
}

void TokenDispatch::prepare() {
  const Operator counting{
      .name = "routing",
      .kind = OperatorKind::timed,
      .seconds = kPreparationLaunches * context_.cluster.device.kernels.kernel_launch_us * kMicro,
      .launches = kPreparationLaunches};
  builder_.step({counting}, {counting});
  if (context_.job.pad_experts) {
    const Operator padding{.name = "pad to capacity",
                           .kind = OperatorKind::timed,
                           .seconds = context_.profile.costs.capacity_padding_us * kMicro};
    builder_.step({padding}, {padding});
  }
  builder_.end_graph(GraphScope::moe_preprocess);
  if (strategy_.overlap.ep) {
    const Operator scheduling{.name = "schedule nodes",
                              .kind = OperatorKind::timed,
                              .launches = context_.profile.costs.ep_overlap_launches};
    builder_.step({scheduling}, {scheduling});
  }
  if (!context_.job.pad_experts) {
    // The sizes of the messages and of the GEMMs are known only once the tokens are counted.
    Operator counts = memory_operator("token counts", 0, 2);
    counts.syncs_host = true;
    builder_.step({counts}, {});
  }
  permute(token_bytes_, token_bytes_ * experts_.top_k);
}

void TokenDispatch::permute(double from_bytes, double to_bytes) {
  // DeepEP and HybridEP send each token as it is, and permute on arrival.
  if (uses_flex()) return;
  builder_.elementwise("permute", from_bytes + to_bytes, from_bytes + to_bytes, kPermuteLaunches);
}

/// A share of one exchange. Where there are two operators, the first covers the second.
Operators TokenDispatch::exchange(double share) const {
  const double bytes = share * token_bytes_ * imbalance_;
  if (!uses_flex()) {
    return {
        collective_operator("ep", Collective::all_to_all, GroupKind::ep, bytes * experts_.top_k)};
  }
  const FlexExchange flex =
      flex_exchange(context_.cluster, context_.job, experts_, strategy_.ep, strategy_.etp,
                    token_bytes_ * imbalance_, choice_of(context_));
  return {
      {.name = "dispatch kernel",
       .kind = OperatorKind::paced,
       .seconds = share * flex.seconds / context_.profile.costs.deepep_efficiency,
       .covers = 1,
       .launches = 2 * kPermuteLaunches},
      collective_operator("ep", Collective::all_to_all, GroupKind::etp_ep, bytes * flex.copies)};
}

/// The part of an exchange that --overlap-moe-expert-parallel-comm hides, over a whole step. The
/// passes of the warm-up and the cool-down have no partner, and are `pp` micro-batches' worth.
double TokenDispatch::hidden_share() const {
  if (!strategy_.overlap.ep || strategy_.ep == 1 || uses(Dispatcher::allgather)) return 0;
  const int micro_batches = context_.micro_batches();
  return 1.0 * std::max(0, micro_batches - strategy_.pp) / micro_batches;
}

void TokenDispatch::hide_behind(const LayerBuilder::Mark& start) {
  const double both = 2 * hidden_share();
  if (both == 0) return;
  // With weight gradients put off, the two passes' exchanges share all GEMMs of the pair.
  const double forward = both * (strategy_.delay_wgrad_compute ? kForwardShareOfGemms : 0.5);
  std::array passes = {exchange(forward), exchange(both - forward)};
  for (size_t i = passes[0].size(); i-- > 0;) {
    passes[0][i].launches = passes[1][i].launches = 0;  // Counted with the part that blocks.
    builder_.overlap_since(start, passes[0][i], passes[1][i]);
  }
  // The gradient of the experts' output waits for their weight gradient.
  if (strategy_.delay_wgrad_compute) builder_.borrow(3 * received_bytes_ / imbalance_);
}

void TokenDispatch::exchange_tokens(Collective if_gathering) {
  if (uses(Dispatcher::allgather)) {
    const double everyones = token_bytes_ * strategy_.etp * strategy_.ep;
    builder_.exchange("ep", if_gathering, GroupKind::etp_ep, everyones);
    builder_.borrow(2 * everyones);
    return;
  }
  const Operators blocking = exchange(1 - hidden_share());
  if (builder_.group_size(blocking.back().group) > 1) builder_.step(blocking, blocking);
}

/// Between the exchange and the experts: expert tensor parallelism, and the sort by expert.
void TokenDispatch::gather_locally(Collective collective) {
  if (uses(Dispatcher::allgather)) return;
  if (uses_flex()) {
    const double arrived = token_bytes_ *
                           distinct_places(experts_, strategy_.ep, choice_of(context_)) *
                           strategy_.etp * imbalance_;
    // HybridEP permutes within its own call.
    builder_.elementwise("permute", arrived + received_bytes_, arrived + received_bytes_,
                         uses(Dispatcher::hybridep) ? 1 : kPermuteLaunches);
    return;
  }
  builder_.exchange("etp", collective, GroupKind::etp, received_bytes_);
  if (experts_.count > strategy_.ep && strategy_.ep * strategy_.etp > 1) {
    builder_.elementwise("sort by expert", 2 * received_bytes_, 2 * received_bytes_,
                         kPermuteLaunches);
  }
}

}  // namespace meshwright
