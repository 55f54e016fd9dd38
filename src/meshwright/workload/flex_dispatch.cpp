#include "meshwright/workload/flex_dispatch.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "meshwright/base/units.h"

namespace meshwright {
namespace {

/// Fitted to the times of ai-dynamo/aiconfigurator@095f58a5 and deepseek-ai/DeepEP@94a9f8f6, on
/// Hopper and Blackwell alike. Bytes count a token once for each rank that it reaches.
struct FlexLibrary {
  int usual_sms;
  double fixed_us;
  double sm_gb_per_s;             ///< What one SM moves within a domain.
  double forwarding_sm_gb_per_s;  ///< And where it also forwards what comes over the network.
  double link_efficiency;
  double network_efficiency;
};

constexpr FlexLibrary kDeepEp = {20, 86, 18.0, 9.7, 0.85, 1.0};
constexpr FlexLibrary kHybridEp = {16, 12, 57, 41, 0.55, 0.76};

double distinct_among(double places, double picks) {
  return places * (1 - std::pow(1 - 1 / places, picks));
}

}  // namespace

double distinct_places(const Experts& experts, int places, ExpertChoice choice) {
  if (choice == ExpertChoice::round_robin) {
    // One place, and one more for each boundary that the token's run of experts crosses.
    const int held = ceil_div(experts.count, places);
    return std::min<double>(places,
                            1 + 1.0 * (experts.top_k - std::gcd(held, experts.top_k)) / held);
  }
  const double among_all = distinct_among(places, experts.top_k);
  if (experts.groups == 1) return among_all;
  // A token may use only some groups of experts.
  const double open =
      std::max(1.0 * experts.group_top_k, 1.0 * places * experts.group_top_k / experts.groups);
  return std::min(among_all, distinct_among(open, experts.top_k));
}

FlexExchange flex_exchange(const Cluster& cluster, const Job& job, const Experts& experts, int ep,
                           int etp, double token_bytes, ExpertChoice choice) {
  const FlexLibrary& library = job.dispatcher == Dispatcher::hybridep ? kHybridEp : kDeepEp;
  const Interconnect& rates = cluster.device.interconnect;
  const Topology& domain = cluster.device.node;
  const int domains = ceil_div(ep * etp, domain.size());
  const double rank_copies = distinct_places(experts, ep, choice) * etp;
  const double domain_copies = distinct_places(experts, domains, choice);

  const int sms = job.dispatcher_sms > 0 ? job.dispatcher_sms : library.usual_sms;
  const double sm_rate = domains > 1 ? library.forwarding_sm_gb_per_s : library.sm_gb_per_s;
  const double on_sms = rank_copies / (sms * sm_rate);
  // Without a switch, the collective's own routing tells what the links take.
  const int links = std::ranges::max(domain.via_switch[0]);
  const double on_links =
      links > 0 ? rank_copies / (links * rates.link_gb_per_s * library.link_efficiency) : 0;
  const double on_network = domain_copies * (domains - 1) / domains /
                            (rates.inter_node_gbps / 8 * library.network_efficiency);
  // The slowest of the three sets the pace, and more so where they are close.
  const double seconds_a_gigabyte =
      std::cbrt(std::pow(on_sms, 3) + std::pow(on_links, 3) + std::pow(on_network, 3));
  return {.copies = domains > 1 ? domain_copies : rank_copies,
          .seconds = library.fixed_us * kMicro + seconds_a_gigabyte * token_bytes / kGiga};
}

}  // namespace meshwright
