#include "meshwright/repair/changes.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/parallel/strategy_fields.h"

namespace meshwright {
namespace {

class ChangeList {
 public:
  ChangeList(const Strategy& before, const Strategy& after) : before_(before), after_(after) {}

  Changes list() && {
    size(JobPart::tp, &Strategy::tp);
    size(JobPart::cp, &Strategy::cp);
    size(JobPart::pp, &Strategy::pp);
    size(part_of(JobPart::pp, JobPart::vpp), &Strategy::vpp);
    if (before_.schedule != after_.schedule)
      add(part_of(JobPart::pp, JobPart::vpp),
          fmt::format("schedule {}", name_of(named_schedule(after_))));
    if (before_.micro_batch_group_size != after_.micro_batch_group_size && after_.vpp > 1) {
      add(part_of(JobPart::pp, JobPart::vpp),
          fmt::format("micro-batch group {}", std::max(after_.micro_batch_group_size, after_.pp)));
    }
    size(JobPart::experts, &Strategy::ep);
    size(part_of(JobPart::tp, JobPart::experts), &Strategy::etp);
    size(JobPart::micro_batch, &Strategy::micro_batch);
    if (before_.layout != after_.layout && before_.pp == after_.pp) {
      changes_[JobPart::layout] = before_.vpp == after_.vpp ? "a new layout" : "";
    }
    if (describe_recompute(before_) != describe_recompute(after_)) {
      add(JobPart::recompute, "recompute " + describe_recompute(after_));
    }
    if (before_.rank_order != after_.rank_order) {
      add(JobPart::rank_order, "rank order " + after_.rank_order);
    }
    switches();
    return std::move(changes_);
  }

 private:
  JobPart part_of(JobPart cause, JobPart otherwise) const {
    return changes_.contains(cause) ? cause : otherwise;
  }

  void add(JobPart part, const std::string& words) {
    std::string& text = changes_[part];
    text += (text.empty() ? "" : ", ") + words;
  }

  void size(JobPart part, int Strategy::*field) {
    if (before_.*field != after_.*field)
      add(part, fmt::format("{} {}", info_of(field).label, after_.*field));
  }

  void switches() {
    const JobPart other = JobPart::switches;
    if (before_.cp_comm_type != after_.cp_comm_type && after_.cp > 1) {
      add(part_of(JobPart::cp, other), fmt::format("CP by {}", name_of(after_.cp_comm_type)));
    }
    if (before_.cuda_graphs && after_.cuda_graphs &&
        before_.cuda_graph_modules != after_.cuda_graph_modules) {
      add(part_of(JobPart::recompute, other), "other CUDA graphs");
    }
    for_each_choice([&](const auto& field) {
      if constexpr (std::is_same_v<decltype(value_in(after_, field.member)), const bool&>) {
        const bool is_on = value_in(after_, field.member);
        const bool follows_vpp =
            is_member(field.member, &Overlap::p2p) && (before_.vpp == 1 || after_.vpp == 1);
        if (is_on == value_in(before_, field.member) || follows_vpp) return;
        add(is_member(field.member, &Strategy::sequence_parallel) ? part_of(JobPart::tp, other)
                                                                  : other,
            fmt::format("{} {}", field.info.label, is_on ? "on" : "off"));
      }
    });
  }

  const Strategy& before_;
  const Strategy& after_;
  Changes changes_;
};

}  // namespace

Changes changes_between(const Strategy& before, const Strategy& after) {
  return ChangeList(before, after).list();
}

std::string describe_changes(const Changes& changes) {
  std::vector<std::string> texts;
  for (const auto& [part, text] : changes) {
    if (!text.empty()) texts.push_back(text);
  }
  return join(texts, ", ");
}

std::string describe_recompute(const Strategy& strategy) {
  if (strategy.recompute == Recompute::none) return "none";
  if (strategy.recompute == Recompute::full) {
    const int layers = strategy.recompute_num_layers;
    return layers == 0 ? "all layers"
                       : fmt::format("{} layer{} a stage", layers, layers == 1 ? "" : "s");
  }
  std::vector<std::string> modules;
  for (const RecomputeModule module : strategy.recompute_modules) {
    modules.emplace_back(name_of(module));
  }
  return join(modules, " ");
}

}  // namespace meshwright
