#include "meshwright/frameworks/megatron/read/flag_edits.h"

#include <algorithm>
#include <array>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/flag_rules.h"
#include "meshwright/frameworks/megatron/read/known_flags.h"
#include "meshwright/frameworks/megatron/read/strategy_flags.h"
#include "meshwright/frameworks/megatron/rotary.h"
#include "meshwright/frameworks/mindspeed/flags.h"
#include "meshwright/frameworks/planning.h"
#include "meshwright/frameworks/profiles.h"

namespace meshwright {
namespace {

constexpr const char* kLayoutFlag = "pipeline-model-parallel-layout";

constexpr std::array kOtherWaysToCutStages = {"decoder-first-pipeline-num-layers",
                                              "decoder-last-pipeline-num-layers",
                                              "num-layers-per-virtual-pipeline-stage",
                                              "num-virtual-stages-per-pipeline-rank",
                                              "virtual-pipeline-model-parallel-size",
                                              "account-for-embedding-in-pipeline-split",
                                              "account-for-loss-in-pipeline-split",
                                              "num-layer-list",
                                              "noop-layers"};

constexpr std::array kRecomputeFlags = {
    "checkpoint-activations", "enable-recompute-layers-per-pp-rank",
    "recompute-granularity",  "recompute-method",
    "recompute-num-layers",   "recompute-modules",
    "recompute-activations",  "moe-layer-recompute"};

constexpr std::array kGraphFlags = {"cuda-graph-impl", "cuda-graph-modules", "cuda-graph-scope",
                                    "enable-cuda-graph", "external-cuda-graph"};

FlagValues values_by_flag(const Words& args) {
  FlagValues flags;
  std::string* values = nullptr;
  for (const std::string& word : args) {
    if (word.starts_with("--")) {
      values = &flags[word.substr(2)];
    } else if (values != nullptr) {
      *values += (values->empty() ? "" : " ") + word;
    }
  }
  return flags;
}

/// Takes the launch's own flags towards those that we would print for a plan, and leaves alone all
/// that it can: the two may differ in spelling, and in what they leave to a default.
class FlagEditor {
 public:
  FlagEditor(const Launch& launch, const Setting& setting, const Strategy& before, const Plan& plan)
      : setting_(setting),
        before_(before),
        plan_(plan),
        given_(launch.flags),
        wanted_(values_by_flag(plan.megatron_args)),
        edited_(given_) {}

  std::vector<FlagChange> run() && {
    const Strategy& before = before_;
    const Strategy& after = plan_.strategy;
    apply_differences();
    if (before.layout != after.layout || before.pp != after.pp || given_.contains(kLayoutFlag)) {
      restate_stages();
    }
    if (before.recompute != after.recompute ||
        before.recompute_modules != after.recompute_modules ||
        before.recompute_num_layers != after.recompute_num_layers ||
        given_.contains("checkpoint-activations") ||
        (given_.contains("enable-recompute-layers-per-pp-rank") && before.vpp != after.vpp)) {
      for (const char* name : kRecomputeFlags) follow(name);
      for (const auto& [name, module] : kMindSpeedRecomputeFlags) follow(name);
    }
    if (before.cuda_graph_modules != after.cuda_graph_modules) {
      for (const char* name : kGraphFlags) follow(name);
    }
    // Where a script leaves expert TP out, it follows TP.
    if (before.tp != after.tp) follow("expert-tensor-parallel-size");
    if (const auto positions = given_.find("max-position-embeddings"); positions != given_.end()) {
      if (to_count(positions->second) < setting_.job.seq_length) follow(positions->first);
    }
    // A script that leaves the vocabulary to its tokenizer goes on doing so.
    if (!given_.contains("padded-vocab-size")) edited_.erase("padded-vocab-size");
    follow_fusions();
    if (wanted_.contains("use-megatron-fsdp") && given_.contains("seq-length"))
      follow("ckpt-format");
    if (const auto copies = given_.find("num-distributed-optimizer-instances");
        copies != given_.end() && to_count(copies->second) > 1 &&
        profile_of(setting_.job).can.shard_over_some_replicas)
      follow(copies->first);
    if (extends_ep(given_) && setting_.model.experts) restate_extended_ep();
    settle_clashes();
    return differences();
  }

 private:
  /// Sets the flag as the plan has it, or drops it if the plan has not.
  void follow(const std::string& name) {
    if (wanted_.contains(name)) {
      edited_[name] = to_lower(wanted_[name]);
    } else {
      edited_.erase(name);
    }
  }

  void follow_fusions() {
    // The plan has these wherever the device and the framework take them.
    for (const char* name : {"moe-grouped-gemm", "moe-permute-fusion"}) {
      if (setting_.model.experts && setting_.job.fused_kernels && !wanted_.contains(name))
        edited_.erase(name);
    }
    if (edited_.contains("moe-grouped-gemm") && wanted_.contains("no-bias-dropout-fusion"))
      follow("no-bias-dropout-fusion");
    if (wanted_.contains("no-moe-grouped-gemm")) follow("no-moe-grouped-gemm");
    if (wanted_.contains("no-rope-fusion") && !has_fused_rotary(setting_.model))
      follow("no-rope-fusion");
  }

  void apply_differences() {
    Plan as_it_stands{.strategy = before_, .device_order = plan_.device_order};
    write_launch(setting_, as_it_stands);
    FlagValues before = values_by_flag(as_it_stands.megatron_args);
    for (const auto& [name, value] : before) {
      if (!wanted_.contains(name)) follow(name);
    }
    for (const auto& [name, value] : wanted_) {
      if (!before.contains(name) || before[name] != value) follow(name);
    }
  }

  void restate_stages() {
    const bool is_as_given = given_.contains(kLayoutFlag) && plan_.strategy.pp > 1 &&
                             before_.layout == plan_.strategy.layout;
    if (!is_as_given) follow(kLayoutFlag);
    if (wanted_.contains("hybrid-layer-pattern")) {
      follow("hybrid-layer-pattern");
      follow("hybrid-override-pattern");
    }
    // A layout with an m needs this, where --model has stood in for it.
    follow("mtp-num-layers");
    for (const char* name : kOtherWaysToCutStages) follow(name);
    if (given_.contains("noop-layers")) follow("num-layers");
  }

  /// The flag multiplies EP by TP, so it goes with any change to either.
  void restate_extended_ep() {
    const Strategy& after = plan_.strategy;
    if (before_.tp == after.tp && before_.ep == after.ep && before_.etp == after.etp) return;
    for (const char* name :
         {"moe-tp-extend-ep", "moe-alltoall-overlap-comm", "moe-zero-memory",
          "moe-token-dispatcher-type", "expert-model-parallel-size", "expert-tensor-parallel-size"})
      follow(name);
  }

  /// Of two flags that clash, the plan's wins. Each round settles one, which may uncover another.
  void settle_clashes() {
    constexpr int kMostRounds = 64;  // More than there are rules.
    for (int round = 0; round < kMostRounds; ++round) {
      const std::vector<FlagClash> clashes = find_flag_clashes(edited_, setting_.job.framework);
      if (clashes.empty()) return;
      const FlagClash& clash = clashes.front();
      const FlagValues unsettled = edited_;
      const auto needed = std::ranges::find_if(
          clash.needed, [&](const std::string& name) { return wanted_.contains(name); });
      if (needed != clash.needed.end()) follow(*needed);
      if (wanted_.contains(clash.flag)) {
        for (const std::string& name : clash.excluded) follow(name);
      }
      if (edited_ == unsettled) follow(clash.flag);
    }
  }

  std::vector<FlagChange> differences() const {
    std::vector<FlagChange> changes;
    for (const std::string& word : plan_.megatron_args) {
      const auto edited = word.starts_with("--") ? edited_.find(word.substr(2)) : edited_.end();
      if (edited == edited_.end()) continue;
      const auto given = given_.find(edited->first);
      if (given != given_.end() && given->second == edited->second) continue;
      const std::vector<std::string_view> values = split_words(wanted_.at(edited->first));
      changes.push_back({edited->first, Words(values.begin(), values.end())});
    }
    for (const auto& [name, value] : given_) {
      if (!edited_.contains(name)) changes.push_back({name, std::nullopt});
    }
    return changes;
  }

  const Setting& setting_;
  const Strategy& before_;
  const Plan& plan_;
  const FlagValues& given_;
  FlagValues wanted_;
  FlagValues edited_;
};

}  // namespace

bool FlagChange::is_of_switch() const {
  const KnownFlag* known = find_flag(FlagOwner::megatron, name);
  return values ? values->empty() : known != nullptr && known->is_switch();
}

std::vector<FlagChange> flag_changes(const Launch& launch, const Setting& setting,
                                     const Strategy& before, const Plan& plan) {
  return FlagEditor(launch, setting, before, plan).run();
}

}  // namespace meshwright
