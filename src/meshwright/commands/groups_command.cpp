#include "meshwright/commands/groups_command.h"

#include <fmt/format.h>

#include "meshwright/commands/field_options.h"

namespace meshwright {
namespace {

std::string show_group(const std::vector<int>& ranks) {
  constexpr size_t kMostShown = 16;
  if (ranks.size() <= kMostShown) return fmt::format("[{}]", fmt::join(ranks, ","));
  return fmt::format("[{},...,{}]", fmt::join(ranks.begin(), ranks.begin() + kMostShown / 2, ","),
                     ranks.back());
}

std::string show_groups(const std::vector<std::vector<int>>& groups, bool whole) {
  constexpr size_t kShortenedLength = 40;
  std::string text;
  for (const std::vector<int>& group : groups) {
    if (!whole && text.size() > kShortenedLength) return text + "... " + show_group(groups.back());
    text += (whole ? fmt::format("[{}]", fmt::join(group, ",")) : show_group(group)) + " ";
  }
  return text;
}

}  // namespace

void add_grid_options(Options& options, RankGrid& grid) {
  add_size_options(options, grid);
  options.add("rank-order", grid.rank_order, kRankOrderHelp).shown_as("ORDER");
  options.add("use-tp-pp-dp-mapping", grid.use_tp_pp_dp_mapping,
              "Megatron's other order: tp-cp-ep-pp-dp, or tp-pp-dp in the legacy scheme.");
  options.add("megatron-groups", grid.scheme,
              "current (the default; Megatron 0.10 on) gives experts a grid of their own, and "
              "legacy carves EP out of DP.");
}

Options options_of(RankGrid& grid) {
  Options options("groups",
                  "List every process group that Megatron builds. Sizes that are not given are 1.",
                  "meshwright groups --world-size 16 --tp 2 --pp 2 --ep 2");
  options.add("world-size", grid.world_size, "How many ranks the job has.").required();
  add_grid_options(options, grid);
  return options;
}

void list_fields(Fields& fields, const GroupsResult& result) {
  fields.name("GroupsResult", "Megatron's process groups, by name.");
  fields.add("world_size", result.grid.world_size, "The number of ranks.");
  fields.add("dp", result.grid.dp.value_or(1), "The data parallel size.");
  fields.add("rank_order", result.grid.rank_order.value_or(""),
             "The axes of a rank, fastest first.");
  fields.add("groups", result.groups,
             "For each kind of group, such as tp, the ranks of each group of that kind.");
}

void print(Terminal& terminal, const GroupsResult& result) {
  const RankGrid& grid = result.grid;
  terminal.paragraph(
      fmt::format("{}: TP {}, CP {}, PP {}, DP {}; EP {}, expert TP {}. Order {}, {} scheme.",
                  counted(grid.world_size, "rank"), grid.tp, grid.cp, grid.pp, grid.dp.value_or(1),
                  grid.ep, grid.etp.value_or(1), grid.rank_order.value_or(""),
                  name_of(grid.scheme)),
      Tone::strong);
  terminal.blank();
  constexpr int kMostRanksInFull = 64;
  const bool whole = grid.world_size <= kMostRanksInFull;
  for (const auto& [name, groups] : result.groups) {
    const std::string shape = fmt::format("{} of {}", groups.size(), groups.front().size());
    terminal.entry(fmt::format("{:<18} {:>12}", name, shape), show_groups(groups, whole), 34);
  }
  if (!whole) {
    terminal.blank();
    terminal.line("Add --json for every rank of every group.", Tone::faint);
  }
}

}  // namespace meshwright
