#include "meshwright/search/space.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/parallel/pipelining.h"
#include "meshwright/search/fast_paths.h"

namespace meshwright {
namespace {

// The usual range of sizes. A pinned size may lie outside it, and so may all if none inside is
// legal.

/// TP may span two nodes of 8, as it must for the widest models on small devices.
constexpr int kUsualTp = 16;
/// Twice the deepest published pipeline, which is Megatron's 64 for a trillion parameters.
constexpr int kUsualPp = 128;
/// Below this many tokens of a sequence, a CP rank has too little attention to hide its transfers.
constexpr int kLeastCpTokens = 1024;
/// Kernels are at their full rate well before a micro-batch has this many tokens.
constexpr int kMostMicroBatchTokens = 32768;
/// Up to here every VPP is tried; above, only those that make the longest stage shorter.
constexpr int kEveryVpp = 8;
/// By here the bubble is 3% of plain 1F1B's, and transfers are 32 times as many.
constexpr int kMostVpp = 32;

/// The pinned size, or the divisors of `whole` up to `most`.
std::vector<int> sizes_to_try(std::optional<int> pinned, int whole, int most) {
  if (pinned) return {*pinned};
  std::vector<int> sizes = divisors(whole);
  std::erase_if(sizes, [&](int size) { return size > std::max(most, 1); });
  return sizes;
}

/// The fewest stages on a rank that the pinned schedule allows.
int least_vpp(const StrategyChoices& choices) {
  if (choices.schedule == PipelineSchedule::interleaved) return 2;
  return choices.schedule ? std::max(1, kind_of(*choices.schedule).only_vpp) : 1;
}

Stages pinned_stages(const Model& model, const StrategyChoices& choices) {
  if (choices.layout) {
    require_no_stage_sizes(choices.stage_sizes);
    // With a rank for each stage, only the rules that hold at any PP are applied.
    const int pp = choices.pp.value_or(PipelineLayout(*choices.layout, 1).num_stages());
    return parse_stages(*choices.layout, pp, model.num_layers(), model.mtp_layers);
  }
  if (choices.stage_sizes == StageSizes{}) return {};
  if (!choices.pp) {
    throw Error("the options that size pipeline stages need the number of pipeline ranks",
                "add --pp");
  }
  StageSizes sizes = choices.stage_sizes;
  const int vpp = choices.vpp.value_or(least_vpp(choices));
  if (vpp > 1 && !sizes.num_layers_per_virtual_pipeline_stage) {
    sizes.num_virtual_stages_per_pipeline_rank =
        choices.vpp.value_or(sizes.num_virtual_stages_per_pipeline_rank.value_or(vpp));
  }
  return stages_from_sizes(sizes, *choices.pp, model.num_layers(), model.mtp_layers);
}

}  // namespace

Space::Space(Rules rules, StrategyChoices choices)
    : rules_(std::move(rules)), choices_(std::move(choices)) {
  require_in_range(choices_);
  recomputations_ = recompute_variants(rules_, choices_);
  layout_ = pinned_stages(model(), choices_);
}

std::vector<std::string> Space::layout_warnings(int pp) const {
  std::vector<std::string> warnings;
  if (choices_.layout) {
    parse_stages(*choices_.layout, pp, model().num_layers(), model().mtp_layers, &warnings);
  }
  return warnings;
}

std::vector<Strategy> Space::dense_splits(bool usual_only) const {
  const int world = cluster().size();
  const int most_tp = usual_only ? std::max(kUsualTp, cluster().devices_in(Tier::domain)) : world;
  const int most_cp = usual_only ? job().seq_length / kLeastCpTokens : world;
  const int most_pp = usual_only ? std::min(kUsualPp, most_stages(model())) : world;
  std::vector<Strategy> splits;
  for (const int tp : sizes_to_try(choices_.tp, world, most_tp)) {
    if (world % tp != 0) continue;
    for (const int cp : sizes_to_try(choices_.cp, world / tp, most_cp)) {
      const int rest = world / tp / cp;
      if (world / tp % cp != 0) continue;
      for (const int pp : sizes_to_try(choices_.pp, rest, most_pp)) {
        if (rest % pp != 0 || choices_.dp.value_or(rest / pp) != rest / pp) continue;
        splits.push_back({.tp = tp,
                          .cp = cp,
                          .pp = pp,
                          .dp = rest / pp,
                          .rank_order = choices_.rank_order.value_or(kDefaultRankOrder)});
      }
    }
  }
  return splits;
}

std::vector<Strategy> Space::expert_splits(const Strategy& dense, bool usual_only) const {
  std::vector<Strategy> splits;
  const auto add = [&](int ep, int etp) {
    splits.push_back(dense);
    splits.back().ep = ep;
    splits.back().etp = etp;
  };
  if (!model().experts) {
    // Megatron builds an expert grid even so. In another order it must match the dense one.
    const int etp = dense.rank_order == kDefaultRankOrder ? 1 : dense.tp * dense.cp;
    add(choices_.ep.value_or(1), choices_.etp.value_or(etp));
    return splits;
  }
  const int stage_devices = dense.tp * dense.cp * dense.dp;
  for (const int ep : sizes_to_try(choices_.ep, stage_devices, model().experts->count)) {
    for (const int etp : sizes_to_try(choices_.etp, usual_only ? dense.tp : stage_devices,
                                      std::max(1, stage_devices / ep))) {
      add(ep, etp);
    }
  }
  return splits;
}

std::vector<int> Space::micro_batches_to_try(int dp) const {
  if (job().global_batch_size % dp != 0) return {choices_.micro_batch.value_or(1)};
  const int batch = job().global_batch_size / dp;
  std::vector<int> sizes =
      sizes_to_try(choices_.micro_batch, batch, kMostMicroBatchTokens / job().seq_length);
  // The largest stays even if it makes too many micro-batches, so that the rules can say so.
  const auto is_too_small = [&](int size) { return batch / size > limits::kMicroBatches; };
  sizes.erase(sizes.begin(), std::find_if_not(sizes.begin(), sizes.end() - 1, is_too_small));
  return sizes;
}

std::vector<int> Space::vpps_to_try(int pp) const {
  if (choices_.vpp) return {*choices_.vpp};
  if (!layout_.empty()) return {std::max(1, static_cast<int>(layout_.size()) / pp)};
  if (choices_.schedule && (choices_.schedule == PipelineSchedule::one_f_one_b ||
                            kind_of(*choices_.schedule).only_vpp > 0)) {
    return {least_vpp(choices_)};
  }
  std::vector<int> vpps = {1};
  const auto shortens = [pp](int layers, int vpp) {
    return ceil_div(layers, pp * vpp) < ceil_div(layers, pp * (vpp - 1));
  };
  for (int vpp = 2; pp > 1 && vpp <= std::min(kMostVpp, most_stages(model()) / pp); ++vpp) {
    if (vpp <= kEveryVpp || shortens(model().num_layers(), vpp) ||
        shortens(most_stages(model()) + model().mtp_layers, vpp)) {
      vpps.push_back(vpp);
    }
  }
  return vpps;
}

std::vector<Strategy> Space::all_variants(const Branch& branch) const {
  Strategy sized = branch.split;
  sized.micro_batch = branch.micro_batches.front();
  return switch_variants(rules_, choices_, std::move(sized));
}

std::vector<Strategy> Space::variants(const Branch& branch) const {
  std::vector<Strategy> accepted = all_variants(branch);
  std::erase_if(accepted, [&](Strategy variant) {
    return std::ranges::none_of(
        branch.vpps, [&](int vpp) { return complete(variant, recomputations_.front(), vpp); });
  });
  return accepted;
}

bool Space::complete(Strategy& variant, const Recomputation& recomputation, int vpp) const {
  recomputation.apply_to(variant);
  set_vpp(variant, vpp, rules_, choices_);
  settle_graph_modules(rules_, choices_, variant);
  variant.layout = layout_;
  return rules_.accepts(variant);
}

Strategy Space::most_acceptable(const Branch& branch) const {
  // A larger micro-batch or more recompute mends no rule, so the first of each will do.
  Strategy best;
  int fewest = std::numeric_limits<int>::max();
  for (Strategy& variant : all_variants(branch)) {
    for (const int vpp : branch.vpps) {
      if (complete(variant, recomputations_.front(), vpp)) return variant;
      if (const int broken = rules_.broken(variant).count; broken < fewest) {
        fewest = broken;
        best = variant;
      }
      // Nor does any switch mend the sizes.
      if (rules_.broken_sizes(variant).count > 0) return best;
    }
  }
  return best;
}

Branches Space::judge_splits(bool usual_only) const {
  Branches branches;
  int fewest = std::numeric_limits<int>::max();
  for (const Strategy& dense : dense_splits(usual_only)) {
    Branch branch = {dense, micro_batches_to_try(dense.dp), vpps_to_try(dense.pp)};
    for (Strategy& split : expert_splits(dense, usual_only)) {
      split.micro_batch = branch.micro_batches.front();
      // Most refusals need only the sizes, which cost far less to judge than each variant.
      const BrokenRules sizes = rules_.broken_sizes(split);
      if (sizes.count > 0 && (!branches.legal.empty() || sizes.count >= fewest)) {
        ++branches.refused[sizes.first];
        continue;
      }
      branch.split = std::move(split);
      const Strategy nearest = most_acceptable(branch);
      const BrokenRules broken = rules_.broken(nearest);
      if (broken.count == 0) {
        branches.legal.push_back(branch);
        continue;
      }
      ++branches.refused[broken.first];
      if (branches.legal.empty() && broken.count < fewest) {
        fewest = broken.count;
        branches.problem = rules_.problems(nearest).front();
      }
    }
  }
  if (!branches.legal.empty()) branches.problem.reset();
  return branches;
}

Branches Space::branches() const {
  Branches usual = judge_splits(true);
  if (!usual.legal.empty()) return usual;
  Branches any = judge_splits(false);
  if (!any.legal.empty()) return any;
  if (usual.problem) return usual;
  if (!any.problem) any.problem = indivisible_devices();
  return any;
}

Problem Space::indivisible_devices() const {
  std::vector<std::string> sizes;
  for (const auto& [option, size] :
       {std::pair{"--tp", choices_.tp}, std::pair{"--cp", choices_.cp},
        std::pair{"--pp", choices_.pp}, std::pair{"--dp", choices_.dp}}) {
    if (size) sizes.push_back(fmt::format("{} {}", option, *size));
  }
  const std::string devices =
      fmt::format("the {} devices (--nodes {}, each of {})", cluster().size(), cluster().hosts(),
                  cluster().devices_in(Tier::host));
  if (choices_.dp) {
    return {fmt::format("TP x CP x PP x DP must equal {}, but it cannot with {}", devices,
                        join(sizes, " ")),
            "leave out --dp, which takes the devices that remain, or change --nodes"};
  }
  return {fmt::format("TP x CP x PP must divide {}, but {} does not", devices, join(sizes, " x ")),
          "change one of those sizes, or --nodes"};
}

Strategy Space::stated_strategy() const {
  StrategyChoices stated = choices_;
  for (std::optional<int>* size :
       {&stated.tp, &stated.cp, &stated.pp, &stated.ep, &stated.micro_batch}) {
    *size = size->value_or(1);
  }
  if (model().experts) stated.etp = stated.etp.value_or(1);
  if (layout_.empty()) stated.vpp = stated.vpp.value_or(least_vpp(stated));
  stated.schedule = stated.schedule.value_or(PipelineSchedule::one_f_one_b);
  stated.micro_batch_group_size = stated.micro_batch_group_size.value_or(0);
  Space single(rules_, std::move(stated));
  single.recomputations_ = {stated_recompute(profile(), choices_)};
  const Branches branches = single.branches();
  if (branches.problem) throw Error(*branches.problem);
  return single.most_acceptable(branches.legal.front());
}

}  // namespace meshwright
