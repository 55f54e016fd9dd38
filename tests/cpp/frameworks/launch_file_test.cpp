#include "meshwright/frameworks/launch_file.h"

#include <gtest/gtest.h>

#include "meshwright/base/files.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/device_file.h"
#include "meshwright/commands/options.h"
#include "meshwright/frameworks/megatron/read/layer_pattern.h"
#include "meshwright/model/config.h"
#include "meshwright/parallel/layout.h"
#include "meshwright/tasks/launch.h"
#include "meshwright/tasks/unmodelled.h"
#include "support/errors.h"

namespace meshwright {
namespace {

constexpr const char* kTinyLaunch =
    "python pretrain_gpt.py --num-layers 4 --hidden-size 768 --num-attention-heads 12 "
    "--vocab-size 1000 --seq-length 512 --micro-batch-size 2 --bf16 ";

Launch tiny_launch(const std::string& more, const LaunchHints& hints = {}) {
  return read_launch(kTinyLaunch + more, "run.sh", hints);
}

bool warns_of(const Launch& launch, std::string_view phrase) {
  Words lines = describe_unmodelled(launch.unmodelled);
  append(lines, launch.warnings);
  return join(lines, "\n").find(phrase) != std::string::npos;
}

TEST(LaunchFile, TakesMegatronsDefaults) {
  const Launch launch = tiny_launch("");
  EXPECT_EQ(launch.model.ffn, 3072);
  EXPECT_EQ(launch.model.head_dim, 64);
  EXPECT_EQ(launch.model.learned_positions, 512);
  EXPECT_TRUE(launch.model.tied_embeddings && launch.model.qkv_bias && launch.model.dropout);
  EXPECT_FALSE(launch.strategy.distributed_optimizer);
  EXPECT_EQ(tiny_launch("--swiglu").model.ffn, 2048);
  EXPECT_EQ(tiny_launch("--num-experts 4").job.dispatcher, Dispatcher::alltoall);
  EXPECT_EQ(place_launch(launch, {load_device("h100-sxm")}).setting.job.global_batch_size, 16);
}

TEST(LaunchFile, TakesUnderscoresAndSwitchesWithValues) {
  const Launch launch = tiny_launch(
      "--tensor_model_parallel_size=2 --sequence_parallel true --swiglu false --seq_length 1k");
  EXPECT_EQ(launch.strategy.tp, 2);
  EXPECT_EQ(launch.job.seq_length, 1024);
  EXPECT_TRUE(launch.strategy.sequence_parallel);
  EXPECT_FALSE(launch.model.gated_mlp);
}

TEST(LaunchFile, NamesWhatItCannotResolve) {
  const std::string flag = "--tensor-model-parallel-size $((TP * 2))";
  EXPECT_TRUE(testing::refuses([&] { tiny_launch(flag); },
                               {"--tensor-model-parallel-size", "--set TP=VALUE"}));
  EXPECT_EQ(tiny_launch(flag, {.settings = {"TP=2"}}).strategy.tp, 4);
  EXPECT_TRUE(warns_of(tiny_launch("$EXTRA"), "--set EXTRA=VALUE"));
  EXPECT_TRUE(tiny_launch("--save $DIR --load $DIR/last").unmodelled.empty());
  EXPECT_TRUE(testing::refuses([] { read_launch("x --seq-length 8 $MODEL", "run.sh"); },
                               {"--num-layers", "--vocab-size", "${MODEL}", "--model MODEL"}));
  EXPECT_TRUE(
      testing::refuses([] { read_launch("ls -l", "run.sh"); }, {"run.sh holds no Megatron flags"}));
}

TEST(LaunchFile, NamesAllThatIsOpenAtOnce) {
  const char* script =
      "TP=$1; x.py --num-layers 32 --hidden-size 4096 --ffn-hidden-size 11008 --seq-length $SEQ "
      "--num-attention-heads 32 --tensor-model-parallel-size $TP --global-batch-size $((SEQ / 8))";
  EXPECT_TRUE(testing::refuses(
      [&] { read_launch(script, "run.sh"); },
      {"--seq-length depends on \"${SEQ}\"", "--tensor-model-parallel-size depends on \"${TP}\"",
       "--set SEQ=VALUE --set TP=VALUE;", "does not state --micro-batch-size"}));
}

TEST(LaunchFile, WarnsOfAListOfFlagsAfterASwitchThatItDoesNotKnow) {
  EXPECT_TRUE(warns_of(tiny_launch("--eod-mask-loss $MOE_ARGS"), "--set MOE_ARGS=VALUE"));
}

TEST(LaunchFile, ListsTheDefaultsThatItTook) {
  const Launch launch = tiny_launch("--context-parallel-size ${CP:-2}");
  EXPECT_NE(join(launch.assumptions, " ").find("defaults stand for CP"), std::string::npos);
}

TEST(LaunchFile, FindsTheCommandInsideAWrapper) {
  const std::string command = std::string(kTinyLaunch) + "--context-parallel-size $CP";
  for (const std::string& wrapped :
       {"sbatch <<EOF\n#!/bin/bash\nsrun --mpi=pmix " + command + "\nEOF\n",
        "ssh node1 \"cd /x && " + command + "\"", "sbatch --wrap=\"" + command + "\"",
        "usage() { cat <<EOF\ndon't\nEOF\n}\ndocker run --rm image " + command}) {
    const Launch launch = read_launch("CP=2\n" + wrapped, "run.sh");
    EXPECT_EQ(launch.strategy.cp, 2) << wrapped;
    EXPECT_EQ(launch.ignored_flags, Words()) << wrapped;
  }
}

TEST(LaunchFile, ReadsFlagsFromYamlAndLists) {
  const LaunchHints hints{.model = load_model("gpt2")};
  for (const char* text :
       {"MODEL_ARGS:\n  --seq-length: 8\n  --micro-batch-size: 3\n  --bf16: true",
        "- --seq-length=8\n- --micro-batch-size=3\n- --bf16",
        R"("--seq-length", "8", "--micro-batch-size", "3", "--BF16",)"}) {
    const Launch launch = read_launch(text, "job.yaml", hints);
    EXPECT_EQ(launch.strategy.micro_batch, 3) << text;
    EXPECT_EQ(launch.warnings, Words()) << text;
  }
}

TEST(LaunchFile, TakesNamesInAnyCase) {
  const Launch launch = tiny_launch(
      "--position-embedding-type LEARNED_ABSOLUTE --optimizer Muon --attention-backend Unfused "
      "--recompute-granularity SELECTIVE --recompute-modules MLP");
  EXPECT_EQ(launch.model.learned_positions, 512);
  EXPECT_EQ(launch.job.optimizer, Optimizer::muon);
  EXPECT_FALSE(launch.job.flash_attention);
  EXPECT_EQ(launch.strategy.recompute_modules, std::vector{RecomputeModule::mlp});
}

TEST(LaunchFile, AppliesSwiftsDefaults) {
  const Launch launch =
      read_launch("NPROC_PER_NODE=8 megatron sft --max_length 2048 --moe_aux_loss_coeff 1e-3",
                  "run.sh", {.model = load_model("qwen3-30b-a3b")});
  EXPECT_EQ(launch.job.global_batch_size, 16);
  EXPECT_EQ(launch.job.dispatcher, Dispatcher::alltoall);
  EXPECT_TRUE(launch.strategy.distributed_optimizer);
  EXPECT_EQ(launch.strategy.recompute, Recompute::selective);
  EXPECT_EQ(launch.warnings, Words());
}

TEST(LaunchFile, UndoesWhatMegatronRewritesBeforeItsDump) {
  const Launch launch = read_launch(R"(
    apply_rope_fusion ...... False
    bf16 ...... True
    bias_gelu_fusion ...... False
    micro_batch_size ...... 1
    optimizer ...... muon
    recompute_granularity ...... selective
    recompute_num_layers ...... 1
    seq_length ...... 8
    tensor_model_parallel_size ...... 2
    tensor_parallel_num_weight_shards ...... 2
    use_distributed_optimizer ...... False
    use_layer_wise_distributed_optimizer ...... True)",
                                    "log", {.model = load_model("qwen3-8b")});
  EXPECT_TRUE(launch.strategy.distributed_optimizer);
  EXPECT_TRUE(launch.job.fused_kernels);
  EXPECT_EQ(launch.warnings, Words());
  EXPECT_TRUE(launch.problems.empty());
}

TEST(LaunchFile, WarnsOfFlagsThatDoNothingAlone) {
  EXPECT_TRUE(warns_of(tiny_launch("--recompute-method block --recompute-num-layers 2"),
                       "do nothing without --recompute-granularity full"));
  EXPECT_TRUE(warns_of(tiny_launch("--num-query-groups 2"), "without --group-query-attention"));
}

TEST(LaunchFile, ReadsMindSpeedsLayerCountsAsALayout) {
  EXPECT_EQ(tiny_launch("--pipeline-model-parallel-size 2 --num-layer-list 1,3").layout, "Et|t*3L");
}

TEST(LaunchFile, SetsAFlagWhereThereIsNoSuchVariable) {
  EXPECT_EQ(tiny_launch("", {.settings = {"vocab_size=50"}}).model.vocab, 50);
  EXPECT_EQ(tiny_launch("", {.settings = {"TP=2"}}).strategy.tp, 2);
  EXPECT_TRUE(warns_of(tiny_launch("", {.settings = {"SIZE=2"}}), "changes nothing"));
}

TEST(LaunchFile, AModelSuppliesOnlyWhatTheFlagsLeaveOpen) {
  const LaunchHints hints{.model = load_model("deepseek-v3")};
  const std::string job = "--seq-length 4096 --micro-batch-size 1 --bf16 ";
  EXPECT_EQ(read_launch(job, "run.sh", hints).model, hints.model);
  const Model shallow = read_launch(job + "--num-layers 5", "run.sh", hints).model;
  EXPECT_EQ(shallow.layers, (std::vector<LayerKind>{{false}, {false}, {false}, {true}, {true}}));
  EXPECT_EQ(shallow.mtp_layers, 0);
}

TEST(LaunchFile, WarnsOnlyOfIgnoredFlagsThatMatter) {
  const Launch launch =
      tiny_launch("--lr 1e-4 --use-torch-fsdp2 --cuda-graph-impl none --sequence-paralel");
  EXPECT_EQ(launch.ignored_flags, (Words{"--lr", "--use-torch-fsdp2", "--sequence-paralel"}));
  ASSERT_EQ(launch.unmodelled.size(), 1U);
  EXPECT_TRUE(warns_of(launch, "--use-torch-fsdp2 is not modelled"));
  EXPECT_EQ(launch.slips.at(0).fix, "did you mean --sequence-parallel?");
}

TEST(LaunchFile, IsNotMisledByWhatSurroundsAPastedCommand) {
  const std::string text =
      std::string("```bash\n# num_layers ........ 9\n$ ") + kTinyLaunch + "\n```";
  EXPECT_EQ(read_launch(text, "issue.md").model, tiny_launch("").model);
}

TEST(LaunchFile, ReadsAFileThatOnlyDefinesFlags) {
  const Launch launch =
      read_launch("N=3\nMODEL=(--num-layers $N)\nJOB='--seq-length 8 --micro-batch-size 1'",
                  "args.sh", {.model = load_model("gpt2")});
  EXPECT_EQ(launch.model.num_layers(), 3);
}

TEST(LaunchFile, ReadsMindSpeedsDialect) {
  const Launch launch =
      read_launch(read_text_file(MESHWRIGHT_ROOT "/tests/launches/mindspeed.sh"), "run.sh");
  EXPECT_EQ(count_parameters(launch.model), count_parameters(load_model("deepseek-v3")));
  EXPECT_EQ(launch.job.framework, Framework::mindspeed);
  EXPECT_EQ(launch.world_size, 512);
  EXPECT_TRUE(warns_of(launch, "DualPipeV without --dualpipev-dw-detach is not modelled"));
  const PlacedLaunch placed = place_launch(launch, {load_device("ascend-910b"), 64});
  EXPECT_TRUE(placed.problems.empty());
  EXPECT_EQ(format_layout(placed.strategy.layout), "Et*4|(t*4|)*14tL");
  EXPECT_EQ(placed.strategy.schedule, PipelineSchedule::dualpipev);
}

TEST(LayerPattern, EvaluatesPythonListExpressions) {
  using Marks = std::vector<int>;
  EXPECT_EQ(parse_layer_pattern("([1]*2+[0])*2", "x"), (Marks{1, 1, 0, 1, 1, 0}));
  EXPECT_EQ(parse_layer_pattern("[0, 1] + (1+1) * [1,]", "x"), (Marks{0, 1, 1, 1}));
  for (const char* bad :
       {"[1]*[1]", "[1]+1", "[1", "([1]", "f(1)", "[1]*99999999", "[1]*4000*4000"}) {
    EXPECT_TRUE(testing::refuses([&] { parse_layer_pattern(bad, "--moe-layer-freq"); },
                                 {"--moe-layer-freq"}))
        << bad;
  }
}

}  // namespace
}  // namespace meshwright
