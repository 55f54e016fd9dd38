// A field that a program reads, or sets by hand, means what it did.

#include <algorithm>

#include "checks.h"

namespace released {
namespace {

using namespace meshwright;

constexpr int64_t kHidden = 512;
constexpr int64_t kFfn = 1024;
constexpr int64_t kVocab = 1024;
constexpr int64_t kHeadDim = 64;
constexpr int64_t kExpertFfn = 256;
// Queries and the output for 8 heads, keys and values for 2, a gated MLP, and two norms.
constexpr int64_t kDenseLayer = 2 * (8 + 2) * kHeadDim * kHidden + 3 * kFfn * kHidden + 2 * kHidden;

Model hand_made_model() {
  return {.name = "by hand",
          .family = "llama",
          .layers = std::vector<LayerKind>(4),
          .hidden = kHidden,
          .heads = 8,
          .kv_heads = 2,
          .head_dim = kHeadDim,
          .ffn = kFfn,
          .vocab = kVocab,
          .max_positions = 8192};
}

Setting on_one_node(const Model& model) {
  return {
      model, {.device = load_device("h100-sxm")}, {.seq_length = 8192, .global_batch_size = 16}};
}

Strategy data_parallel(const Model& model) {
  return {.dp = 8, .layout = {{true, model.num_layers(), 0, true}}};
}

Plan priced(const Model& model) {
  return simulate(on_one_node(model), data_parallel(model)).plan;
}

double weights_gib(const Plan& plan) {
  return plan.prediction.memory_by_rank.at(0).weights_gib;
}

bool has_flag(const Plan& plan, const std::string& flag) {
  return std::ranges::count(plan.megatron_args, flag) > 0;
}

std::string value_of(const Plan& plan, const std::string& flag) {
  const auto found = std::ranges::find(plan.megatron_args, flag);
  return plan.megatron_args.at(found - plan.megatron_args.begin() + 1);
}

TEST(ReleasedModel, IsReadFromAConfig) {
  const Model llama = resolve_model("llama-3.1-8b", std::nullopt);
  EXPECT_EQ(llama.layers, std::vector<LayerKind>(32));
  EXPECT_EQ((std::array{llama.hidden, llama.heads, llama.kv_heads, llama.head_dim, llama.ffn,
                        llama.vocab}),
            (std::array{4096, 32, 8, 128, 14336, 128256}));
  EXPECT_TRUE(llama.rotary.scaling == RopeScaling::llama3 && !llama.mla && !llama.experts);
  EXPECT_EQ(count_parameters(llama), 8'030'261'248);

  const Model deepseek = resolve_model("deepseek-v3", 1);
  EXPECT_EQ(std::ranges::count(deepseek.layers, true, &LayerKind::moe), 58);
  EXPECT_TRUE(!deepseek.layers.at(2).moe && deepseek.layers.at(3).moe);
  EXPECT_EQ((std::array{deepseek.heads, deepseek.mtp_layers, deepseek.experts.value().count,
                        deepseek.experts.value().top_k}),
            (std::array{128, 1, 256, 8}));
  EXPECT_EQ(deepseek.mla, (LatentAttention{1536, 512, 128, 64, 128}));

  const Model alternating = resolve_model("gpt-oss-20b", std::nullopt);
  EXPECT_EQ(alternating.layers.at(0), (LayerKind{true, 128}));
  EXPECT_EQ(alternating.layers.at(1), (LayerKind{true, 0}));
  EXPECT_TRUE(resolve_model("gpt2", std::nullopt).dropout);
}

TEST(ReleasedModel, HasTheLayersThatItIsGiven) {
  Model model = hand_made_model();
  EXPECT_EQ(count_parameters(model), 4 * kDenseLayer + 2 * kVocab * kHidden + kHidden);
  const Plan four = priced(model);
  model.layers.resize(6);
  const Plan six = priced(model);
  EXPECT_NEAR((weights_gib(six) - weights_gib(four)) * kGiB, 2 * 2 * kDenseLayer, 1);
  EXPECT_EQ(value_of(six, "--num-layers"), "6");

  for (LayerKind& layer : model.layers) layer.window = 128;
  EXPECT_LT(priced(model).prediction.compute_seconds, six.prediction.compute_seconds);
}

TEST(ReleasedModel, HasExpertsInTheLayersThatAreMarked) {
  Model model = hand_made_model();
  const int64_t dense = count_parameters(model);
  const double dense_gib = weights_gib(priced(model));
  model.experts = Experts{.count = 8, .top_k = 2, .ffn = kExpertFfn};
  model.layers[1].moe = model.layers[3].moe = true;
  const int64_t expert = 3 * kExpertFfn * kHidden;
  const int64_t added = 2 * (8 * expert + 8 * kHidden - 3 * kFfn * kHidden);
  EXPECT_EQ(count_parameters(model), dense + added);
  EXPECT_EQ(count_active_parameters(model), dense + added - 2 * 6 * expert);
  EXPECT_NEAR((weights_gib(priced(model)) - dense_gib) * kGiB, 2 * added, 0.01 * added);
  EXPECT_EQ(value_of(priced(model), "--num-experts"), "8");
}

// Whatever else a loaded model carries, these fields decide.
TEST(ReleasedModel, CanBeEditedOnceLoaded) {
  Model model = resolve_model("llama-3.1-8b", std::nullopt);
  const int64_t layer = 218'112'000;
  model.layers.resize(2);
  const int64_t two_layers = count_parameters(model);
  EXPECT_EQ(two_layers, 8'030'261'248 - 30 * layer);
  const Plan before = priced(model);

  model.heads = 16;
  const int64_t removed = int64_t{2} * 2 * 16 * 128 * 4096;
  EXPECT_EQ(count_parameters(model), two_layers - removed);
  const Plan after = priced(model);
  EXPECT_NEAR((weights_gib(before) - weights_gib(after)) * kGiB, 2 * removed, 1);
  EXPECT_LT(after.prediction.compute_seconds, before.prediction.compute_seconds);
  EXPECT_EQ(value_of(after, "--num-attention-heads"), "16");

  Model mixed = resolve_model("deepseek-v2-lite", std::nullopt);
  const int64_t published = count_parameters(mixed);
  mixed.layers.at(5).moe = false;
  EXPECT_EQ(published - count_parameters(mixed), int64_t{2048} * (3 * 66 * 1408 + 64 - 3 * 10944));
}

TEST(ReleasedModel, IsRefusedWhereItsHeadsCannotBeSplit) {
  Model model = hand_made_model();
  Strategy strategy = data_parallel(model);
  strategy.tp = 2;
  strategy.dp = 4;
  EXPECT_TRUE(simulate(on_one_node(model), strategy).plan.prediction.fits);
  model.heads = model.kv_heads = 3;
  EXPECT_THROW(simulate(on_one_node(model), strategy), Error);
}

TEST(ReleasedStrategy, ShardsTheOptimizerOrNot) {
  const Setting setting = on_one_node(hand_made_model());
  Strategy strategy = data_parallel(setting.model);
  EXPECT_TRUE(strategy.distributed_optimizer);
  const Plan sharded = simulate(setting, strategy).plan;
  strategy.distributed_optimizer = false;
  const Plan whole = simulate(setting, strategy).plan;
  EXPECT_EQ(whole.strategy, strategy);
  EXPECT_NEAR(whole.prediction.memory_by_rank.at(0).optimizer_gib /
                  sharded.prediction.memory_by_rank.at(0).optimizer_gib,
              8, 0.01);
  EXPECT_TRUE(has_flag(sharded, "--use-distributed-optimizer"));
  EXPECT_FALSE(has_flag(whole, "--use-distributed-optimizer"));

  for (const bool distributed : {true, false}) {
    PlanRequest request;
    request.choices = {.tp = 1, .cp = 1, .pp = 1, .distributed_optimizer = distributed};
    Strategy chosen = plan(setting, request).plans.at(0).strategy;
    EXPECT_EQ(chosen.distributed_optimizer, distributed);
    // A strategy that the search made can be edited too.
    chosen.distributed_optimizer = !distributed;
    chosen.overlap = {};
    EXPECT_EQ(has_flag(simulate(setting, chosen).plan, "--use-distributed-optimizer"),
              !distributed);
  }
}

TEST(ReleasedSetting, FollowsItsJobAndItsCluster) {
  Setting setting = on_one_node(resolve_model("llama-3.1-8b", std::nullopt));
  const Strategy strategy = {
      .tp = 2, .dp = 4, .layout = {{true, 32, 0, true}}, .sequence_parallel = true};
  const auto predicted = [&] { return simulate(setting, strategy).plan.prediction; };
  const Prediction usual = predicted();

  setting.job.precision = Precision::fp8;
  EXPECT_LT(predicted().compute_seconds, usual.compute_seconds);
  setting.cluster.device.fp8_tflops = 0;
  EXPECT_THROW(predicted(), Error);
  setting.job.precision = Precision::bf16;

  setting.cluster.device.bf16_tflops /= 2;
  EXPECT_GT(predicted().compute_seconds, 1.5 * usual.compute_seconds);
  setting.cluster.device.interconnect.link_gb_per_s /= 4;
  EXPECT_GT(predicted().exposed_communication_seconds, 2 * usual.exposed_communication_seconds);
  setting.cluster.device.memory_gib = usual.peak_memory_gib / 2;
  EXPECT_FALSE(predicted().fits);
}

}  // namespace
}  // namespace released
