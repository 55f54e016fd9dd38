#include "meshwright/search/balance.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

namespace meshwright {
namespace {

/// Sums of the same costs in another order differ by rounding, which must not decide a tie.
constexpr double kClearlyLess = 1 - 1e-9;

double end_seconds(const LayerCosts& costs, const Stage& stage) {
  return (stage.embedding ? costs.embedding.seconds : 0) + stage.mtp * costs.mtp.seconds +
         (stage.loss ? costs.loss.seconds : 0);
}

/// A pipeline moves at the pace of its busiest rank, and waits for its slowest stage.
double pace_of(const LayerCosts& costs, const Stages& layout, const PipelineShape& shape) {
  const std::vector<double> seconds = stage_seconds(costs, layout);
  std::vector<double> ranks(shape.pp);
  for (size_t stage = 0; stage < seconds.size(); ++stage)
    ranks[shape.rank_of(stage)] += seconds[stage];
  return std::ranges::max(ranks) + std::ranges::max(seconds);
}

class Balancer {
 public:
  Balancer(const LayerCosts& costs, const PipelineShape& shape, std::vector<int> most_decoders)
      : costs_(costs),
        shape_(shape),
        layers_(static_cast<int>(costs.decoders.size())),
        typical_(costs.decoders.back().seconds),
        least_(static_cast<size_t>(shape.pp) * shape.vpp),
        room_(std::move(most_decoders)),
        chunk_order_(shape.vpp) {
    least_.front().embedding = true;
    least_.back().loss = true;
    least_[least_.size() - (shape.mtp_standalone ? 2 : 1)].mtp = shape.mtp_layers;
    room_.resize(shape.pp, layers_);
    spare_ = layers_;
    for (size_t index = 0; index < least_.size(); ++index) {
      const bool needs_decoder =
          least_[index] == Stage{} || (least_[index].mtp > 0 && costs.mtp.joins_previous);
      if (!needs_decoder) continue;
      least_[index].decoders = 1;
      --room_[shape.rank_of(index)];
      --spare_;
    }
    if (shape.mtp_standalone && shape.vpp == 1) room_.back() = std::min(room_.back(), 0);
    std::iota(chunk_order_.begin(), chunk_order_.end(), 0);
    std::ranges::sort(chunk_order_, {}, [&](int chunk) {
      return std::pair(std::abs(2 * chunk + 1 - shape.vpp), chunk);
    });
  }

  Stages balance() const {
    if (spare_ < 0 || std::ranges::min(room_) < 0) return {};
    std::vector<double> seconds(least_.size());
    for (size_t stage = 0; stage < least_.size(); ++stage) {
      seconds[stage] = end_seconds(costs_, least_[stage]) + least_[stage].decoders * typical_;
    }
    Stages best = deal(seconds);
    const auto is_typical = [&](const LayerCost& layer) { return layer.seconds == typical_; };
    if (best.empty() || std::ranges::all_of(costs_.decoders, is_typical)) return best;
    best = redeal(std::move(best));
    if (shape_.vpp == 1) return tighten(std::move(best));
    const bool varies_throughout =
        !std::all_of(costs_.decoders.begin() + layers_ / 2, costs_.decoders.end(), is_typical);
    return varies_throughout ? nudge_cuts(best) : best;
  }

 private:
  /// Decoder layers may not follow MTP.
  bool is_closed(size_t stage) const { return shape_.mtp_standalone && stage + 1 == least_.size(); }

  /// How many spare layers each rank gets if each goes, at the typical cost, to the least busy
  /// one. Empty if they have no room for all.
  std::vector<int> deal_to_ranks(const std::vector<double>& seconds) const {
    std::vector<double> load(shape_.pp);  // In typical layers.
    for (size_t stage = 0; stage < seconds.size(); ++stage) {
      load[shape_.rank_of(stage)] += seconds[stage] / typical_;
    }
    // Raise all ranks together by whole layers for as long as the spare ones last.
    const double lightest = std::ranges::min(load);
    std::vector<int> dealt(shape_.pp);
    const auto fill_to = [&](int level) {
      int64_t total = 0;
      for (int rank = 0; rank < shape_.pp; ++rank) {
        const double gap = std::ceil(level - (load[rank] - lightest));
        total += dealt[rank] = static_cast<int>(std::clamp<double>(gap, 0, room_[rank]));
      }
      return total;
    };
    int reached = 0;
    int beyond = spare_ + static_cast<int>(std::ranges::max(load) - lightest) + 2;
    if (fill_to(beyond) < spare_) return {};
    while (beyond - reached > 1) {
      const int middle = (reached + beyond) / 2;
      (fill_to(middle) <= spare_ ? reached : beyond) = middle;
    }
    const int64_t left = spare_ - fill_to(reached);

    // The least busy take one more. Ties go to later ranks, with fewer micro-batches in flight.
    std::vector<std::pair<double, int>> open;
    open.reserve(shape_.pp);
    for (int rank = 0; rank < shape_.pp; ++rank) {
      if (dealt[rank] < room_[rank]) open.emplace_back(-(load[rank] + dealt[rank]), rank);
    }
    std::ranges::nth_element(open, open.begin() + left, std::greater{});
    for (int64_t place = 0; place < left; ++place) ++dealt[open[place].second];
    return dealt;
  }

  /// Hands `count` layers to the rank's lightest stages, weighed in whole layers.
  void deal_to_stages(int rank, int count, const std::vector<double>& seconds,
                      Stages& layout) const {
    if (count == 0) return;
    std::vector<std::pair<int, int>>& weights = stage_weights_;
    weights.clear();
    for (const int chunk : chunk_order_) {
      const int stage = stage_of(shape_.placement, shape_.pp, chunk, rank);
      if (!is_closed(stage)) weights.emplace_back(std::lround(seconds[stage] / typical_), stage);
    }
    for (int level = std::ranges::min(weights).first; count > 0; ++level) {
      for (const auto& [weight, stage] : weights) {
        if (weight > level || count == 0) continue;
        ++layout[stage].decoders;
        --count;
      }
    }
  }

  /// Places the spare layers. `seconds` is what the stages cost without them.
  Stages deal(const std::vector<double>& seconds) const {
    const std::vector<int> dealt = deal_to_ranks(seconds);
    if (dealt.empty()) return {};
    Stages layout = least_;
    for (int rank = 0; rank < shape_.pp; ++rank) deal_to_stages(rank, dealt[rank], seconds, layout);
    return layout;
  }

  /// Where layers differ, which ones a stage gets is known only after a deal. So deal again, with
  /// each stage charged for how its layers differed from typical ones.
  Stages redeal(Stages best) const {
    constexpr int kRounds = 3;
    double best_pace = pace_of(costs_, best, shape_);
    Stages last = best;
    for (int round = 0; round < kRounds; ++round) {
      std::vector<double> seconds = stage_seconds(costs_, last);
      for (size_t stage = 0; stage < seconds.size(); ++stage) {
        seconds[stage] -= (last[stage].decoders - least_[stage].decoders) * typical_;
      }
      Stages next = deal(seconds);
      if (next == last) break;
      last = std::move(next);
      if (const double pace = pace_of(costs_, last, shape_); pace < best_pace * kClearlyLess) {
        best = last;
        best_pace = pace;
      }
    }
    return best;
  }

  /// With VPP, dealing by a typical cost suits a hybrid model badly. So move each cut by a layer,
  /// for as long as that evens out both the ranks and the stages.
  Stages nudge_cuts(const Stages& start) const {
    Stages layout = start;
    std::vector<double> stages = stage_seconds(costs_, layout);
    std::vector<double> ranks(shape_.pp);
    std::vector<int> room = room_;
    for (size_t stage = 0; stage < layout.size(); ++stage) {
      ranks[shape_.rank_of(stage)] += stages[stage];
      room[shape_.rank_of(stage)] -= layout[stage].decoders - least_[stage].decoders;
    }
    const auto move_layer = [&](int layer, size_t from, size_t to) {
      if (layout[from].decoders <= least_[from].decoders || is_closed(to)) return false;
      const int giver = shape_.rank_of(from);
      const int taker = shape_.rank_of(to);
      const double seconds = costs_.decoders[layer].seconds;
      // The move lowers the sum of the squares of all ranks' and stages' times.
      const double gap =
          stages[from] - stages[to] + (giver == taker ? seconds : ranks[giver] - ranks[taker]);
      if (gap * kClearlyLess <= 2 * seconds || (giver != taker && room[taker] == 0)) return false;
      --layout[from].decoders;
      ++layout[to].decoders;
      ++room[giver];
      --room[taker];
      stages[from] -= seconds;
      ranks[giver] -= seconds;
      stages[to] += seconds;
      ranks[taker] += seconds;
      return true;
    };
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      int cut = 0;
      for (size_t stage = 1; stage < layout.size(); ++stage) {
        const int before = cut;
        cut += layout[stage - 1].decoders;
        has_moved |= move_layer(cut - 1, stage - 1, stage) || move_layer(cut, stage, stage - 1);
        cut = before + layout[stage - 1].decoders;
      }
    }
    const bool is_faster = layout != start && pace_of(costs_, layout, shape_) <
                                                  pace_of(costs_, start, shape_) * kClearlyLess;
    return is_faster ? layout : start;
  }

  /// Without VPP: a layout whose stages all stay below `limit`, filled from the back, or none.
  Stages pack_below(double limit) const {
    Stages layout = least_;
    int next = layers_;
    int spare = spare_;
    for (int stage = shape_.pp - 1; stage >= 0; --stage) {
      double seconds = end_seconds(costs_, layout[stage]);
      if (layout[stage].decoders > 0) seconds += costs_.decoders[--next].seconds;
      if (seconds >= limit) return {};
      for (int room = is_closed(stage) ? 0 : std::min(room_[stage], spare);
           room > 0 && seconds + costs_.decoders[next - 1].seconds < limit; --room) {
        seconds += costs_.decoders[--next].seconds;
        ++layout[stage].decoders;
        --spare;
      }
    }
    return spare == 0 ? layout : Stages{};
  }

  /// Without VPP: lowers the slowest stage until it cannot go lower.
  Stages tighten(Stages best) const {
    while (true) {
      Stages tighter = pack_below(std::ranges::max(stage_seconds(costs_, best)) * kClearlyLess);
      if (tighter.empty()) return best;
      best = std::move(tighter);
    }
  }

  const LayerCosts& costs_;
  PipelineShape shape_;
  int layers_;
  double typical_;         ///< The last layer's cost, since the odd ones usually come first.
  Stages least_;           ///< With one decoder layer in each stage that would be empty.
  std::vector<int> room_;  ///< How many more each rank may take.
  int spare_ = 0;          ///< How many are left to place.
  /// Which of equal stages is filled first: the middle chunks and then the earlier ones. In replays
  /// of the schedule, a heavy last chunk stalls the ranks most.
  std::vector<int> chunk_order_;
  mutable std::vector<std::pair<int, int>> stage_weights_;  ///< Scratch: a weight and its stage.
};

/// Where some layers must stay with the one before, each such run is dealt out as one layer.
Stages balance_runs(const LayerCosts& costs, const PipelineShape& shape,
                    std::vector<int> most_decoders) {
  LayerCosts runs{.embedding = costs.embedding, .mtp = costs.mtp, .loss = costs.loss};
  int with_embedding = 0;
  std::vector<int> lengths;
  for (const LayerCost& layer : costs.decoders) {
    if (!layer.joins_previous) {
      runs.decoders.emplace_back();
      lengths.push_back(0);
    }
    (lengths.empty() ? runs.embedding : runs.decoders.back()).seconds += layer.seconds;
    ++(lengths.empty() ? with_embedding : lengths.back());
  }
  if (lengths.empty()) {
    // The balancer needs something to deal.
    runs.decoders.push_back(costs.decoders.back());
    lengths.push_back(0);
  }
  if (!most_decoders.empty()) most_decoders.front() -= with_embedding;
  const int run_length = std::max(1, lengths[lengths.size() / 2]);
  for (int& most : most_decoders) most = most < 0 ? most : most / run_length;
  Stages layout = Balancer(runs, shape, std::move(most_decoders)).balance();
  auto length = lengths.begin();
  for (Stage& stage : layout) {
    const auto end = length + stage.decoders;
    stage.decoders = std::accumulate(length, end, stage.embedding ? with_embedding : 0);
    length = end;
  }
  return layout;
}

}  // namespace

std::vector<double> stage_seconds(const LayerCosts& costs, const Stages& layout) {
  std::vector<double> all;
  all.reserve(layout.size());
  auto layer = costs.decoders.begin();
  for (const Stage& stage : layout) {
    double seconds = end_seconds(costs, stage);
    for (int held = 0; held < stage.decoders; ++held) seconds += (layer++)->seconds;
    all.push_back(seconds);
  }
  return all;
}

Stages balance_stages(const LayerCosts& costs, const PipelineShape& shape,
                      const std::vector<int>& most_decoders) {
  if (std::ranges::any_of(costs.decoders, &LayerCost::joins_previous))
    return balance_runs(costs, shape, most_decoders);
  return Balancer(costs, shape, most_decoders).balance();
}

std::vector<Stages> balanced_layouts(const LayerCosts& costs, int pp, int vpp, int mtp_layers,
                                     StagePlacement placement) {
  const PipelineShape shape{pp, vpp, mtp_layers, false, placement};
  std::vector<Stages> layouts = {balance_stages(costs, shape)};
  // On two ranks, the stage before the loss is on the first, where MTP cannot train.
  if (mtp_layers > 0 && !costs.mtp.joins_previous && pp > 2 &&
      placement == StagePlacement::looped) {
    layouts.push_back(balance_stages(costs, {pp, vpp, mtp_layers, true}));
    if (pace_of(costs, layouts[1], shape) < pace_of(costs, layouts[0], shape) * kClearlyLess) {
      std::swap(layouts[0], layouts[1]);
    }
  }
  return layouts;
}

}  // namespace meshwright
