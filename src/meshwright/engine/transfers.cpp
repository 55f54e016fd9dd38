#include "meshwright/engine/transfers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "meshwright/base/error.h"
#include "meshwright/engine/validity.h"

namespace meshwright::engine {
namespace {

constexpr size_t kBusiestLinks = 8;

}  // namespace

Transfers::Transfers(const Simulation& simulation, const Cluster& cluster,
                     const std::vector<SlowLink>& slow_links)
    : simulation_(simulation), cluster_(cluster) {
  for (const SlowLink& slow : slow_links) slow_down(slow);
  for (int id = 0; id < std::ssize(simulation.operations); ++id) {
    for (const std::vector<int>& chips : simulation.operations[id].groups) add_transfer(id, chips);
  }
}

int Transfers::link_id(const Link& link, int node) {
  const Topology& topology = cluster_.device.node;
  const int64_t key = int64_t{node} * link_numbers(topology) + number_of(link, topology);
  const auto [place, is_new] = link_ids_.try_emplace(key, links());
  if (is_new) links_.push_back({link, node});
  return place->second;
}

void Transfers::slow_down(const SlowLink& slow) {
  // The pair's own links: neither the detours nor the uplink that other devices share.
  Cluster plain = cluster_;
  plain.oversubscription = 1;
  if (plain.routing == Routing::spread) plain.routing = Routing::shortest;

  const std::vector<int> devices = {slow.from, slow.to};
  const DeviceGroup pair(devices, cluster_.devices_in(Tier::domain));
  for (int part = 0; part < pair.parts(); ++part) {
    const std::vector<Flow> both_ways = flows_of(Pattern::shift, pair, part, plain.device.node);
    for (const LinkLoad& load : route(both_ways, plain, {})) {
      const int id = link_id(load.link, pair.node(part));
      links_[id].slowdown *= slow.factor;
    }
  }
}

Transfers::Communicator& Transfers::communicator_of(const std::vector<int>& chips) {
  const auto [place, is_new] = communicators_.try_emplace(chips);
  Communicator& communicator = place->second;
  if (is_new) {
    for (const int chip : chips) communicator.devices.push_back(simulation_.chips[chip].device);
    communicator.timer = CollectiveTimer(cluster_, communicator.devices);
  }
  return communicator;
}

RoutedPass Transfers::route_pass(Pattern pattern, const std::vector<int>& devices) {
  const DeviceGroup group(devices, cluster_.devices_in(Tier::domain));
  const Efficiency efficiency = efficiency_of(pattern, group, cluster_.device.interconnect);
  RoutedPass pass;
  for (int part = 0; part < group.parts(); ++part) {
    const std::vector<Flow> flows = flows_of(pattern, group, part, cluster_.device.node);
    for (const Flow& flow : flows) {
      if (flow.from != kOutside) pass.sent += flow.share;
      if (flow.to != kOutside) pass.received += flow.share;
      if (flow.to == kOutside) pass.between_nodes += flow.share;
    }
    for (const LinkLoad& load : route(flows, cluster_, efficiency)) {
      const int id = link_id(load.link, group.node(part));
      pass.demand.loads.push_back({id, load.seconds * links_[id].slowdown, load.bytes});
    }
  }
  if (!pass.demand.loads.empty()) {
    pass.demand.tightest = std::ranges::max(pass.demand.loads, {}, &Demand::Load::seconds);
  }
  return pass;
}

void Transfers::add_transfer(int operation, const std::vector<int>& chips) {
  const Collective collective = simulation_.operations[operation].collective;
  const int64_t bytes = simulation_.operations[operation].bytes;
  Communicator& communicator = communicator_of(chips);
  if (!std::isfinite(communicator.timer.seconds(collective, bytes))) {
    throw Error(describe_operation(simulation_, operation) + " needs a link whose rate is 0",
                "give the cluster's interconnect its rates");
  }
  Transfer transfer{.operation = operation,
                    .chips = chips,
                    .setup_seconds = communicator.timer.setup_seconds(collective, bytes),
                    .steps = {}};
  for (const Phase& phase :
       phases_of(collective, communicator.timer.algorithm(collective, bytes))) {
    const auto [place, is_new] = communicator.passes.try_emplace(phase.pattern);
    if (is_new) place->second = route_pass(phase.pattern, communicator.devices);
    if (place->second.demand.loads.empty()) continue;
    transfer.steps.push_back({&place->second, static_cast<double>(bytes) * phase.passes});
  }
  transfers_.push_back(std::move(transfer));
}

void Transfers::report(const std::vector<int64_t>& runs, RunResult& result) const {
  std::vector<double> bytes(links_.size());
  std::vector<double> seconds(links_.size());
  for (int id = 0; id < size(); ++id) {
    long double sent = 0;
    long double received = 0;
    long double between_nodes = 0;
    for (const Transfer::Step& step : transfers_[id].steps) {
      sent += step.pass->sent * step.bytes;
      received += step.pass->received * step.bytes;
      between_nodes += step.pass->between_nodes * step.bytes;
      const double moved = step.bytes * static_cast<double>(runs[id]);
      for (const Demand::Load& load : step.pass->demand.loads) {
        bytes[load.link] += load.bytes * moved;
        seconds[load.link] += load.seconds * moved;
      }
    }
    add_bytes(result.bytes_sent, std::llround(sent), runs[id]);
    add_bytes(result.bytes_received, std::llround(received), runs[id]);
    const int64_t outside = std::llround(between_nodes);
    add_traffic(result.traffic, simulation_.operations[transfers_[id].operation].traffic_group,
                {std::llround(sent) - outside, outside}, runs[id]);
  }

  std::vector<int> order(links_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int link) { return -seconds[link]; });
  order.resize(std::min(order.size(), kBusiestLinks));
  for (const int link : order) {
    if (bytes[link] == 0) break;
    result.busiest_links.push_back({link_name(links_[link].link, links_[link].node, cluster_),
                                    std::llround(bytes[link]), seconds[link]});
  }
}

}  // namespace meshwright::engine
