#include "meshwright/predict/estimate/shared_layers.h"

#include <algorithm>
#include <utility>

namespace meshwright {
namespace {

// At this many entries it starts again. Splits that share layers are scored in a row, so 32 times
// as many would add only a tenth to the hits, and 270 MiB of page faults to a search.
constexpr size_t kMostSharedLayers = 512;

}  // namespace

SharedLayers::Key SharedLayers::key_of(Strategy strategy, const GroupTimers& group_timers) {
  strategy.dp *= std::exchange(strategy.pp, 1);
  std::array<const Lockstep*, kGroupsInAPass.size()> groups{};
  std::ranges::transform(kGroupsInAPass, groups.begin(),
                         [&](GroupKind kind) { return &group_timers.groups(kind); });
  return {cache_key<Invalidates::groups>(strategy), cache_key<Invalidates::layers>(strategy),
          groups};
}

PricedLayers SharedLayers::price(const WorkContext& context, const LayerKinds& kinds,
                                 const PassTimer& timer) {
  // One pipeline rank holds both ends of the model, which changes their weights.
  if (context.strategy.pp == 1 || context.sharder() != Sharder::none)
    return price_layers(context, timer, describe_layers(context, kinds));

  Key key = key_of(context.strategy, timer.group_timers());
  if (const auto found = known_.find(key); found != known_.end()) {
    PricedLayers layers = found->second.layers;
    for (size_t kind = 0; kind < layers.parameters.size(); ++kind) {
      layers.parameters[kind] =
          total_parameters(context, timer.kernels(), found->second.weights[kind]);
    }
    return layers;
  }
  if (known_.size() >= kMostSharedLayers) known_.clear();
  std::vector<LayerWork> work = describe_layers(context, kinds);
  Entry entry{.layers = price_layers(context, timer, work)};
  entry.weights.reserve(work.size());
  for (LayerWork& layer : work) entry.weights.push_back(std::move(layer.weights));
  return known_.emplace(std::move(key), std::move(entry)).first->second.layers;
}

}  // namespace meshwright
