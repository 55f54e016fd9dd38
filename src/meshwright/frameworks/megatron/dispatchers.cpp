#include "meshwright/frameworks/megatron/dispatchers.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/dispatcher.h"

namespace meshwright {
namespace {

constexpr double kHopperCapability = 9.0;

/// DeepEP's own limits: deep_ep/buffer.py, get_dispatch_config, and its README.
void check_deepep(RuleTally& tally) {
  constexpr auto kGroupSizes =
      std::to_array<int64_t>({2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 160});
  const Cluster& cluster = tally.cluster;
  const int64_t ranks = int64_t{tally.strategy.ep} * tally.strategy.etp;
  if (ranks == 1) return;  // Megatron's own rule.
  if (tally.must_explain(std::ranges::count(kGroupSizes, ranks) > 0,
                         "DeepEP takes only some products of EP and expert TP")) {
    tally.explain(fmt::format("they are {}, and not {}", fmt::join(kGroupSizes, ", "), ranks),
                  "change --ep, or use the alltoall dispatcher");
  }
  tally.require(cluster.device.node.has_fast_links(), "DeepEP needs NVLink within a host",
                "use the alltoall dispatcher");
  tally.require(cuda_capability(cluster.device) >= kHopperCapability ||
                    cluster.devices_in(Tier::host) % ranks == 0,
                "before Hopper, DeepEP works only within one node",
                "lower --ep, or use the alltoall dispatcher");
  // It takes each eight ranks for one host, and Megatron does not let it use NVLink between hosts.
  tally.require(cluster.hosts_per_domain == 1 || cluster.devices_in(Tier::host) % ranks == 0,
                "where an NVLink domain spans hosts, DeepEP works only within one host",
                "use the hybridep dispatcher");
}

/// docs/README_Hybrid-EP.md, on DeepEP's branch hybrid-ep.
void check_hybridep(RuleTally& tally) {
  const Cluster& cluster = tally.cluster;
  const int64_t ranks = int64_t{tally.strategy.ep} * tally.strategy.etp;
  const int domain = cluster.devices_in(Tier::domain);
  if (tally.must_explain(has_hybridep(cluster.device),
                         "HybridEP needs NVLink, on Hopper or later")) {
    tally.explain(fmt::format("the device is {}", cluster.device.name),
                  "use the alltoall dispatcher");
  }
  if (tally.must_explain(cluster.nodes == 1 || domain % ranks == 0 || ranks % domain == 0,
                         "HybridEP needs equally many ranks of a group in each NVLink domain")) {
    tally.explain(
        fmt::format("EP x expert TP is {} and the job has {} devices in a domain", ranks, domain),
        "change --ep or the number of devices, or use the alltoall dispatcher");
  }
}

}  // namespace

void add_dispatcher_args(ArgList& args, const Job& job, const Profile& profile,
                         const Strategy& strategy) {
  const Dispatcher dispatcher = dispatcher_of(job, strategy);
  args.add("--moe-token-dispatcher-type", is_flex(dispatcher) ? "flex" : name_of(dispatcher));
  if (!is_flex(dispatcher)) return;
  args.add("--moe-flex-dispatcher-backend", name_of(dispatcher));
  const std::string sms =
      fmt::format("--moe-{}-num-sms", has_quirk(profile, "no --moe-flex-dispatcher-num-sms")
                                          ? name_of(dispatcher)
                                          : "flex-dispatcher");
  args.add_if(job.dispatcher_sms > 0, sms.c_str(), job.dispatcher_sms);
}

std::map<std::string, std::string> dispatcher_environment(const Setting& setting,
                                                          const Strategy& strategy) {
  if (!setting.model.experts || dispatcher_of(setting.job, strategy) != Dispatcher::hybridep)
    return {};
  const int in_domain =
      std::min(strategy.ep * strategy.etp, setting.cluster.devices_in(Tier::domain));
  return {{"NUM_OF_HYBRID_EP_RANKS_PER_NVLINK_DOMAIN", std::to_string(in_domain)},
          {"USE_MNNVL", setting.cluster.hosts_per_domain > 1 ? "1" : "0"}};
}

void check_dispatcher(RuleTally& tally) {
  if (!tally.model.experts) return;
  const Dispatcher dispatcher = dispatcher_of(tally.job, tally.strategy);
  if (dispatcher == Dispatcher::deepep) check_deepep(tally);
  if (dispatcher == Dispatcher::hybridep) check_hybridep(tally);
}

}  // namespace meshwright
