// Layouts, groups, topologies and the link engine, used on their own.

#include "checks.h"

namespace released {
namespace {

using namespace meshwright;
using Ranks = std::vector<int>;

TEST(ReleasedParts, Layouts) {
  const PipelineLayout layout("Et|tt|t|mL", 2);
  const Stages stages{{true, 1}, {false, 2}, {false, 1}, {false, 0, 1, true}};
  EXPECT_NO_THROW(layout.validate(4, 1));
  EXPECT_THROW(layout.validate(5, 1), Error);
  EXPECT_EQ((Ranks{layout.pp(), layout.vpp(), layout.num_stages(), layout.stage_index(0, 1)}),
            (Ranks{2, 2, 4, 2}));
  EXPECT_EQ((Ranks{layout.count(LayerType::decoder, 1), layout.offset(LayerType::decoder, 2)}),
            (Ranks{2, 3}));
  EXPECT_EQ(layout.layer_ids(LayerType::decoder, 1), (Ranks{1, 2}));
  EXPECT_TRUE(layout.letters(3) == "mL" && layout.note().empty() && layout.warnings().empty() &&
              !layout.mtp_standalone());
  EXPECT_EQ(layout.to_stages(), stages);
  EXPECT_EQ(parse_stages(format_layout(stages), 2, 4, 1), stages);
  EXPECT_EQ(PipelineLayout(stages, 2).text(), layout.text());
  EXPECT_EQ(PipelineLayout(std::vector{layer_types("Et"), layer_types("tL")}, 2).text(), "Et|tL");
  EXPECT_EQ(list_stages(layout).at(2).vpp_rank, 1);

  const StageSizes sizes{.decoder_first_pipeline_num_layers = 1};
  EXPECT_EQ(format_layout(stages_from_sizes(sizes, 2, 4, 0)), "Et|t*3L");
  EXPECT_EQ(given_stage_flags(sizes).at(0), "--decoder-first-pipeline-num-layers 1");
  EXPECT_NO_THROW(require_sizes_in_range(sizes));
  EXPECT_THROW(require_no_stage_sizes(sizes), Error);
  EXPECT_EQ(format_layout(spread_layers(2, 4, 0)), "Ett|ttL");
  EXPECT_EQ(describe_layout({.model = "gpt2", .pp = 2}).stages.size(), 2U);
  EXPECT_EQ(describe_layout({.layout = "Ex|tL", .pp = 2, .num_layers = 2}).fault_position, 1);
}

TEST(ReleasedParts, Groups) {
  const Strategy strategy{.tp = 2, .pp = 2, .ep = 2, .dp = 2};
  EXPECT_EQ(strategy.expert_dp(), 2);
  const RankGroups groups(strategy);
  EXPECT_EQ(groups.order(), kDefaultRankOrder);
  EXPECT_EQ((Ranks{groups.world_size(), groups.group_size(GroupKind::dp), groups.pp_rank(5),
                   groups.first_rank_of(1)}),
            (Ranks{8, 2, 1, 4}));
  EXPECT_EQ(groups.group_of(GroupKind::dp, 5), (Ranks{5, 7}));
  EXPECT_EQ(groups.all_groups(GroupKind::pp).at(1), (Ranks{1, 5}));
  EXPECT_EQ(list_groups(rank_grid(strategy)).groups.size(), groups.kinds().size());
  EXPECT_TRUE(find_grid_problem({.world_size = 6, .tp = 4}).has_value());
}

TEST(ReleasedParts, TopologiesAndOrders) {
  const Topology row = Topology::wired({{0, 0, 2}, {0, 0, 1}, {2, 1, 0}});
  EXPECT_TRUE(row.has_fast_links() && !row.has_switch() && !row.is_uniform() &&
              row.order_matters());
  EXPECT_EQ(row.link_counts(), row.direct);
  EXPECT_EQ(
      (Ranks{row.size(), row.links(0, 2), row.first(2).size(), row.subset({2, 0}).position_of(0)}),
      (Ranks{3, 2, 2, 1}));
  EXPECT_EQ(row.ids_at({2, 1}), (Ranks{2, 1}));
  const auto counts = Topology::switched(8, kMostLinksOfADevice).link_counts();
  EXPECT_TRUE(Topology::inferred(counts).has_switch());
  static_assert(kMostLinksOfADevice <= kMostLinksOfAPair);

  const RankGroups pair(RankGrid{.world_size = 2, .tp = 2});
  EXPECT_FALSE(describe_groups(row.first(2), pair, 0, {0, 1}).at(0).linked());
  const OrderResult order = find_order({.device = "mi250x", .grid = {.tp = 2}});
  EXPECT_EQ(order.device_order.size(), 8U);
  EXPECT_EQ(order.group_links.at(0).weakest_links, 4);
}

TEST(ReleasedParts, TheLinkEngine) {
  using namespace engine;
  auto program = std::make_shared<Program>();
  const int compute = program->add_stream("compute", StreamKind::compute);
  const int link = program->add_stream("link", StreamKind::communication);
  const int work = program->add_work(compute, "work", 2);
  const int sending = program->add_operation(link, 0, {work});
  EXPECT_TRUE(program->size() == 2 && program->commands().at(work).next == kNone);
  EXPECT_TRUE(program->streams().size() == 2 && Program::kMostStreams >= 32);
  EXPECT_EQ(program->uses().at(program->use_of(0)).stream, link);
  EXPECT_EQ(program->first_command(link), sending);
  EXPECT_EQ(program->work_name(program->after(sending)[0]), "work");

  // One link of 1 GB/s, with no latency and no loss.
  Cluster cluster;
  cluster.device.node = Topology::wired({{0, 1}, {1, 0}});
  cluster.device.interconnect = {1, 1, 1, false, 1, 1, 1, 1, 1, 0, 0, 0, 0};
  const int64_t bytes = 3'000'000'000;
  const Simulation simulation{{{0, program}, {1, program}},
                              {{"send", "pp", Collective::send, bytes, {{0, 1}}}}};
  const RunResult result = run(simulation, cluster, {.traced_chips = {1}});
  EXPECT_NEAR(result.seconds, 5, 1e-6);
  EXPECT_EQ(result.tracks.at(0).spans.at(0), (Span{"work", 0, 2, work}));
  std::vector<Traffic> traffic;
  add_traffic(traffic, "pp", Payload{bytes, 0}, 1);
  EXPECT_EQ(result.traffic, traffic);
  int64_t total = 0;
  add_bytes(total, bytes, 2);
  EXPECT_EQ(total, result.bytes_sent + result.bytes_received);
}

}  // namespace
}  // namespace released
