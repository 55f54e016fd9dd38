#include "meshwright/workload/muon_work.h"
#include "meshwright/workload/offload.h"
#include "meshwright/workload/optimizer_shares.h"

namespace meshwright {

Operators parameter_update(const WorkContext& context, const ParameterTotals& rank) {
  const Sharding sharding(context);
  Owned owned = owned_share(context, sharding, rank);
  const double on_host = offloaded_share(context.job) * owned.adam_elements;
  owned.adam_elements -= on_host;
  const double elements = sharding.shards_gradients
                              ? sharded(sharding, rank, &ReplicatedParameters::elements)
                              : unsharded(rank, &ReplicatedParameters::elements);
  // Sharded weights are quantized as they are gathered.
  const double casts = sharding.shards_weights
                           ? 0
                           : kActivationBytes * rank.quantized_elements + rank.quantized_bytes;
  // Clipping reads the gradient and scales it. Adam then reads four fp32 values and writes three,
  // Muon three and two with the iteration's input and output, and the weight is cast from its
  // master.
  const double shared = 12 + 6 + (context.gradient_bytes() == 2 ? 6 : 0);
  // After the clipping, our fused passes move 36 bytes in all.
  const double muon = muon_runs_triton(context) ? 12 + 36 : shared + 44;
  const double bytes = elements * context.gradient_bytes() + casts +
                       owned.adam_elements * (shared + 12 + 4 * bytes_of(context.recipe().state)) +
                       owned.muon_elements * muon;
  constexpr double kUpdateLaunches = 200;
  Operators ops = {streaming_operator(context, "update", bytes, kUpdateLaunches)};
  if (owned.muon_seconds > 0) {
    Operators iterations = {
        {.name = "newton-schulz", .kind = OperatorKind::timed, .seconds = owned.muon_seconds}};
    if (sharding.shards_gradients) {
      exchange_muon_shards(rank.dense, sharding.dense, iterations);
      exchange_muon_shards(rank.expert, sharding.expert, iterations);
    }
    ops.insert(ops.end(), iterations.begin(), iterations.end());
  }

  if (on_host > 0) {
    const Operators offloaded = update_on_host(context, on_host);
    ops.insert(ops.end(), offloaded.begin(), offloaded.end());
  }
  if (context.job.swap_optimizer) {
    const double swapped = parameter_memory(context, rank).swapped;
    const double exposed = context.profile.runtime.exposed_swap_share;
    const Operator copy{.name = "swap",
                        .kind = OperatorKind::host_copy,
                        .bytes = swapped,
                        .covers = static_cast<int>(ops.size())};
    ops.insert(ops.begin(), copy);
    ops.push_back({.name = "swap", .kind = OperatorKind::host_copy, .bytes = exposed * swapped});
  }

  const auto assemble = [&](const ReplicatedParameters& part, GroupKind group,
                            const ReplicaGrid& grid) {
    if (part.muon_gather_bytes == 0) return;
    const double bytes_owned = part.muon_gather_bytes / grid.shards;
    const Collective how = context.profile.runtime.muon == MuonSite::owner ? Collective::all_to_all
                                                                           : Collective::all_gather;
    ops.push_back(collective_operator("muon", how, group, bytes_owned));
  };
  assemble(rank.dense, GroupKind::tp, sharding.dense);
  assemble(rank.expert, GroupKind::etp, sharding.expert);
  return ops;
}

}  // namespace meshwright
