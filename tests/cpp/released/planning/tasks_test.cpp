// The entry points, and the readers and writers of files.

#include <algorithm>

#include "checks.h"

namespace released {
namespace {

using namespace meshwright;

JobRequest llama_on_one_node(StrategyChoices choices = {}) {
  return {.model = "llama-3.1-8b",
          .cluster = {"h100-sxm", 1},
          .job = {4096, 16},
          .choices = std::move(choices)};
}

TEST(ReleasedTasks, PlanSaveAndSimulateAgain) {
  const PlanRequest request{llama_on_one_node({.cp = 1, .pp = 2, .vpp = 1}), 2};
  const PlanResult result = plan(request);
  ASSERT_EQ(result.plans.size(), 2U);
  const Plan& best = result.plans[0];
  EXPECT_TRUE(best.prediction.fits && !result.problem && result.candidates > 0);
  EXPECT_EQ(best.strategy.world_size(), result.setting.cluster.size());
  EXPECT_LE(needed_gib(fullest_rank(best.prediction)), result.setting.cluster.device.memory_gib);
  EXPECT_NEAR(best.prediction.tokens_per_second * best.prediction.step_seconds, 4096 * 16, 1e-3);
  EXPECT_EQ(plan(resolve_setting(request), request).plans, result.plans);

  const ScratchFolder folder;
  save_plan(folder.path / "plan.json", {result.setting, best});
  const SavedPlan saved = load_plan(folder.path / "plan.json");
  EXPECT_EQ(saved, (SavedPlan{result.setting, best}));
  EXPECT_EQ(simulate(saved.setting, saved.plan.strategy).plan.prediction, best.prediction);
  EXPECT_EQ(simulate(llama_on_one_node(choices_of(best.strategy))).plan.strategy, best.strategy);
  EXPECT_THROW(load_plan(folder.path / "absent.json"), FileError);
}

TEST(ReleasedTasks, ResolveAndRefuse) {
  std::vector<std::string> warnings;
  const Cluster cluster = resolve_cluster({.device = "ascend-910b", .nodes = 2}, &warnings);
  EXPECT_EQ(cluster.size(), 2 * cluster.devices_per_node());
  EXPECT_EQ(usual_framework(cluster.device), Framework::mindspeed);
  Setting setting = resolve_setting(llama_on_one_node(), &warnings);
  EXPECT_NO_THROW(require_valid(setting));
  setting.job.seq_length = 0;
  EXPECT_THROW(require_valid(setting), Error);
  EXPECT_THROW(require_in_range({.tp = 0}), Error);
  const Error error(Problem{"rule", "way out"});
  EXPECT_EQ(error.what(), error.message() + "; " + error.fix());
  EXPECT_EQ(error.problem().fix, Error("rule", "way out").fix());
}

TEST(ReleasedTasks, SimulateLinksAndInference) {
  JobRequest small = llama_on_one_node({.tp = 4});
  small.job.global_batch_size = 2;
  const SimulateResult slowed = simulate(small, {.slow_devices = {{0, 2}}, .trace = true});
  EXPECT_EQ(slowed.engine, Engine::links);
  EXPECT_GT(slowed.plan.prediction.step_seconds, slowed.report.healthy_step_seconds.value());
  EXPECT_FALSE(slowed.report.tracks.empty());

  const Inference decode{InferencePhase::decode, 1, 8191};
  const SimulateResult served = simulate_inference(llama_on_one_node(), decode);
  // 32 layers of keys and values, 8 heads of 128, 2 bytes and 8,192 tokens.
  EXPECT_NEAR(served.kv_cache_gib.value(), 1, 1e-3);
  const SimulateResult swept = sweep_cp(llama_on_one_node(), decode, {1, 2});
  EXPECT_NEAR(swept.cp_sweep.at(1).kv_cache_gib.value(), 0.5, 1e-3);
}

TEST(ReleasedTasks, CheckAndFixALaunch) {
  const LaunchHints hints{resolve_model("llama-3.1-8b", std::nullopt), {"MBS=4"}};
  Launch launch = read_launch(
      "python pretrain_gpt.py --seq-length 8192 --micro-batch-size $MBS --global-batch-size 32 "
      "--bf16 --use-flash-attn --use-distributed-optimizer",
      "run.sh", hints);
  EXPECT_TRUE(launch.strategy.distributed_optimizer && launch.strategy.micro_batch == 4);
  EXPECT_EQ(launch.flags.at("seq-length"), "8192");
  const Cluster cluster = resolve_cluster({"h100-sxm", 1});
  const PlacedLaunch placed = place_launch(launch, cluster);
  EXPECT_TRUE(placed.setting_is_valid && placed.strategy_is_valid && placed.strategy.dp == 8);

  const CheckResult result = check(launch, cluster);
  EXPECT_FALSE(result.current.value().prediction.fits || result.problems.empty());
  EXPECT_TRUE(result.fixes.at(0).plan.prediction.fits);
  EXPECT_GT(find_fixes(placed.setting, placed.strategy).on_same_nodes.at(0).memory_saved_gib, 0);
  launch.approximate("this", "that");
  EXPECT_TRUE(launch.warnings.back().starts_with("this"));

  const SimulateResult chunked = simulate(llama_on_one_node({.tp = 2, .pp = 2, .vpp = 2}));
  EXPECT_EQ(fix_without_vpp(chunked.setting, chunked.plan.strategy).value().plan.strategy.vpp, 1);
  EXPECT_GT(kNotableGain, 0);
}

TEST(ReleasedTasks, ValidateAndCalibrate) {
  const std::string table = R"({"model": "llama-3.1-8b", "hardware": {"device": "h100-sxm"}, )"
                            R"("world": 8, "tp": 4, "seq": 4096, "micro_batch": 1, )"
                            R"("global_batch": 16, "id": "mine", "step_seconds": 2})";
  const std::string timings =
      "#  Rank 0 Group 0 Pid 7 on host device 0 [0x1b] H100\n"
      "#  Rank 1 Group 0 Pid 7 on host device 1 [0x1c] H100\n"
      "#  size count type redop root time algbw busbw #wrong\n"
      "1000000000 250000000 float sum -1 5000.0 200.00 200.00 0\n";
  EXPECT_TRUE(is_run_table(table) && !is_run_table(timings));
  EXPECT_TRUE(is_nccl_tests_output(timings) && !is_nccl_tests_output(table));
  MeasurementSet measured;
  read_run_table(table, "runs.jsonl", "", measured);
  const ValidateResult result = validate(measured.runs, /*leave_models_out=*/false);
  EXPECT_EQ(result.runs.at(0).id, "mine");
  EXPECT_NEAR(result.summary.by_grade.at(0).bias, result.runs[0].step_seconds / 2 - 1, 1e-9);
  EXPECT_DOUBLE_EQ(summarize_errors("mine", {0.1, -0.3}).mean_error, 0.2);

  read_nccl_tests(timings, "timings.txt", Collective::all_reduce, measured);
  EXPECT_DOUBLE_EQ(measured.collectives.at(0).seconds, 5000 * kMicro);
  const CalibrateResult fit = calibrate(load_device("h100-sxm"), measured);
  EXPECT_FALSE(fit.fitted.empty());
  EXPECT_LT(fit.errors.at(0).after.mean_error, fit.errors.at(0).before.mean_error);
}

TEST(ReleasedTasks, ReadAndWriteJsonAndDevices) {
  EXPECT_EQ(std::ranges::count(built_in_devices(), "h800"), 1);
  const Device device = load_device("h800");
  const Json file = Json::parse(device_to_json(device).dump(true), "device.json");
  EXPECT_EQ(read_device(JsonField(file, "device.json")), device);

  Json json = Json::Object{{"on", true}, {"size", "4k"}, {"list", Json::Array{1, 2.5, Json()}}};
  json.set("ids", std::vector{3, 4});
  EXPECT_EQ(json.dump(), R"({"on":true,"size":"4k","list":[1,2.5,null],"ids":[3,4]})");
  const JsonField root(json, "mine.json");
  const std::vector<JsonField> list = root["list"].items();
  EXPECT_TRUE(root["on"].boolean() && root.has("ids") && !root.find("other"));
  EXPECT_TRUE(root["size"].text() == "4k" && root["size"].count(1, 8192) == 4096);
  EXPECT_TRUE(list[0].integer(0, 1) == 1 && list[1].real(0, 3) == 2.5 && list[2].json().is_null());
  EXPECT_EQ(*list[0].json().get_if<int64_t>(), 1);
  EXPECT_EQ(list[1].where(), "mine.json: list[1]");
  EXPECT_NO_THROW(root.allow_only(root.keys()));
  EXPECT_EQ(find_name("Layer", all_names<Norm>(), "norm"), 1U);
  static_assert(ceil_div(5, 2) == 3 && round_up(5, 4) == 8);
  static_assert(kGiB == 1024 * kMiB && kTera == 1000 * kGiga);
}

}  // namespace
}  // namespace released
