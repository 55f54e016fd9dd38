#include "meshwright/workload/sharding.h"

#include <string_view>

#include <gtest/gtest.h>

#include "meshwright/base/units.h"
#include "meshwright/workload/data_parallel.h"
#include "support/one_job.h"

namespace meshwright {
namespace {

using testing::OneJob;

// Of one layer of Llama 3 8B.
constexpr double kLayerMatrices = 4096.0 * (6144 + 4096 + 3 * 14336);
constexpr double kLayerParameters = kLayerMatrices + 2 * 4096;

OneJob sharded_llama(Framework framework, DpSharding level, Strategy sizes = {.dp = 8}) {
  sizes.set_sharding(level);
  sizes.overlap.grad_reduce = true;
  OneJob one("llama-3-8b", sizes);
  one.job.framework = framework;
  return one;
}

OneJob with_lora(const std::string& model, std::vector<LoraTarget> targets = {}) {
  OneJob one(model);
  one.model.mtp_layers = 0;
  one.job.lora_rank = 16;
  one.job.lora_targets = std::move(targets);
  return one;
}

double sent(const Operators& ops, Collective collective) {
  double bytes = 0;
  for (const Operator& op : ops) {
    if (op.kind == OperatorKind::collective && op.collective == collective)
      bytes += static_cast<double>(op.payload) * op.repeats;
  }
  return bytes;
}

double sum_over(const Operators& ops, std::string_view name, double Operator::*value) {
  double sum = 0;
  for (const Operator& op : ops) sum += op.name == name ? op.*value : 0;
  return sum;
}

double trained_in(const LayerWork& layer) {
  double elements = 0;
  for (const Weight& weight : layer.weights)
    elements += weight.is_trained() ? weight.elements() : 0;
  return elements;
}

ParameterTotals totals_of(const OneJob& one) {
  return total_parameters(one.context(), KernelTimer(one.cluster.device),
                          one.last_decoder().weights);
}

TEST(Sharding, EachLevelDividesOneMoreKindOfState) {
  const auto bytes_each = [](DpSharding level) {
    const OneJob one = sharded_llama(Framework::megatron, level);
    const ParameterMemory memory = parameter_memory(one.context(), totals_of(one));
    return (memory.weights + memory.gradients + memory.optimizer) / kLayerParameters;
  };
  EXPECT_DOUBLE_EQ(bytes_each(DpSharding::none), 18);
  EXPECT_DOUBLE_EQ(bytes_each(DpSharding::optimizer), 6 + 12.0 / 8);
  EXPECT_DOUBLE_EQ(bytes_each(DpSharding::gradients), 2 + 16.0 / 8);
  EXPECT_DOUBLE_EQ(bytes_each(DpSharding::parameters), 18.0 / 8);
}

TEST(Sharding, GathersForTheBackwardPassOnlyAfterResharding) {
  OneJob one = sharded_llama(Framework::transformers, DpSharding::parameters);
  const LayerWork layer = one.last_decoder();
  EXPECT_EQ(sent(layer.forward, Collective::all_gather), 2 * kLayerParameters);
  EXPECT_EQ(sent(layer.backward, Collective::all_gather), 2 * kLayerParameters);
  EXPECT_EQ(sent(layer.backward, Collective::reduce_scatter), 4 * kLayerParameters);
  EXPECT_TRUE(gradient_reduction(one.context(), totals_of(one)).empty());
  EXPECT_TRUE(parameter_gather(one.context(), totals_of(one)).empty());

  one.strategy.reshard_after_forward = false;
  EXPECT_EQ(sent(one.last_decoder().backward, Collective::all_gather), 0);
  EXPECT_EQ(one.last_decoder().holdings.kept, 2 * kLayerParameters);
}

TEST(Sharding, HsdpSumsOneShardOverItsCopies) {
  const Strategy hybrid{.dp = 32, .dp_shard_size = 8};
  const OneJob each_pass = sharded_llama(Framework::transformers, DpSharding::parameters, hybrid);
  EXPECT_EQ(sent(each_pass.last_decoder().backward, Collective::all_reduce),
            4 * kLayerParameters / 8);

  const OneJob once = sharded_llama(Framework::megatron, DpSharding::parameters, hybrid);
  EXPECT_EQ(sent(once.last_decoder().backward, Collective::all_reduce), 0);
  EXPECT_NEAR(sent(gradient_reduction(once.context(), totals_of(once)), Collective::all_reduce),
              4 * kLayerParameters / 8, 100);
}

TEST(Sharding, ExpertsAreShardedOverTheirOwnReplicas) {
  OneJob one("mixtral-8x7b", {.ep = 4, .dp = 8, .also_sharded = AlsoSharded::parameters});
  double expert_bytes = 0;
  for (const Operator& op : one.last_decoder().forward) {
    if (op.kind == OperatorKind::collective && op.group == GroupKind::edp)
      expert_bytes += static_cast<double>(op.payload);
  }
  EXPECT_EQ(expert_bytes, 2.0 * 2 * 3 * 4096 * 14336);
  EXPECT_EQ(Sharding(one.context()).expert.shards, 2);
}

TEST(Sharding, APipelineOfPyTorchReducesOnceAStep) {
  OneJob one = sharded_llama(Framework::torchtitan, DpSharding::parameters, {.pp = 2, .dp = 4});
  one.strategy.reshard_after_forward = false;
  const LayerWork layer = one.last_decoder();
  EXPECT_EQ(sent(layer.forward, Collective::all_gather), 0);
  EXPECT_EQ(sent(layer.backward, Collective::reduce_scatter), 0);
  EXPECT_NEAR(sent(gradient_reduction(one.context(), totals_of(one)), Collective::reduce_scatter),
              4 * kLayerParameters, 1000);
}

TEST(Sharding, ZeroTwoAllReducesThroughItsBuckets) {
  OneJob one = sharded_llama(Framework::transformers, DpSharding::gradients);
  EXPECT_EQ(sent(one.last_decoder().backward, Collective::all_reduce), 2 * kLayerParameters);
  EXPECT_EQ(bucket_bytes(one.context()), 2e9);

  // One estimator, whose cache must tell the two apart.
  Estimator estimator = one.estimator();
  const double overlapped = estimator.predict(one.strategy).exposed_communication_seconds;
  one.strategy.overlap.grad_reduce = false;
  EXPECT_GT(estimator.predict(one.strategy).exposed_communication_seconds, 1.5 * overlapped);
  EXPECT_EQ(bucket_bytes(one.context()), 1e9);
}

TEST(Sharding, MuonSendsEachSliceToItsOwnerAndBack) {
  OneJob one = sharded_llama(Framework::pytorch, DpSharding::parameters);
  one.job.optimizer = Optimizer::muon;
  const Operators update = parameter_update(one.context(), totals_of(one));
  EXPECT_EQ(sent(update, Collective::all_to_all), 2 * 2 * kLayerMatrices / 8);
  EXPECT_EQ(parameter_memory(one.context(), totals_of(one)).optimizer,
            (4 * kLayerMatrices + 8 * 2 * 4096) / 8);
}

TEST(Lora, TrainsOnlyAdaptersAndDropsTheWeightGradient) {
  OneJob one = with_lora("llama-3-8b");
  const LayerWork fused = one.last_decoder();
  EXPECT_EQ(trained_in(fused), 16 * (4096 + 6144 + 2 * 4096 + 4096 + 28672 + 14336 + 4096));
  EXPECT_EQ(sum_over(fused.backward, "mlp down", &Operator::flops),
            sum_over(fused.forward, "mlp down", &Operator::flops));

  // peft counts 41,943,040 in the 32 layers.
  one.job.framework = Framework::transformers;
  EXPECT_EQ(32 * trained_in(one.last_decoder()), 41'943'040);
}

TEST(Lora, NamedTargetsLeaveOtherMixersAlone) {
  const auto first_layer = [](const OneJob& one) {
    return one.layers()[LayerKinds(one.model).decoder(0)];
  };
  EXPECT_EQ(trained_in(first_layer(with_lora("nemotron-h-56b", {LoraTarget::attention}))), 0);
  EXPECT_EQ(trained_in(first_layer(with_lora("qwen3.5-27b", {LoraTarget::attention}))), 0);
  EXPECT_GT(trained_in(first_layer(with_lora("qwen3.5-27b"))),
            trained_in(first_layer(with_lora("qwen3.5-27b", {LoraTarget::fc1, LoraTarget::fc2}))));

  OneJob latent = with_lora("deepseek-v2-lite", {LoraTarget::v_proj});
  latent.job.framework = Framework::transformers;
  EXPECT_EQ(trained_in(latent.last_decoder()), 16 * (2048 + 576 + 512 + 16 * 256));
}

TEST(Lora, FreezesEveryWeightOfEveryBuiltInModel) {
  for (const std::string& name : built_in_models()) {
    SCOPED_TRACE(name);
    OneJob one = with_lora(name);
    const std::vector<LayerWork> tuned = one.layers();
    one.job.lora_rank = 0;
    const std::vector<LayerWork> full = one.layers();
    for (size_t kind = 0; kind < full.size(); ++kind) {
      double frozen = 0;
      for (const Weight& weight : tuned[kind].weights)
        frozen += weight.is_trained() ? 0 : weight.elements();
      EXPECT_EQ(frozen, trained_in(full[kind]));
      EXPECT_GE(tuned[kind].activations.saved.fixed, 0);
      EXPECT_GE(tuned[kind].activations.saved.routed, 0);
      for (const Operator& op : tuned[kind].backward)
        EXPECT_TRUE(!op.is_weight_gradient || op.name == std::string_view("adapter")) << op.name;
    }
  }
}

TEST(Lora, Nf4StoresTheLayersMatricesAndNotTheEnds) {
  for (const char* name : {"llama-3-8b", "nemotron-h-56b"}) {
    OneJob one = with_lora(name);
    one.job.framework = Framework::transformers;
    one.job.base_precision = BasePrecision::nf4;
    const std::vector<LayerWork> layers = one.layers();
    EXPECT_EQ(layers[LayerKinds::kEmbedding].weights.front().frozen_bytes, 2);
    // The QLoRA paper gives 0.127 bits a parameter for the quantized scales.
    EXPECT_NEAR(8 * layers[LayerKinds::kFirstDecoder].weights.front().frozen_bytes, 4.127, 1e-3);
  }
}

TEST(Packing, CostsEveryMixerWhatItsDocumentsWouldAsABatch) {
  const auto flops = [](const OneJob& one) {
    double sum = 0;
    for (const LayerWork& layer : one.layers()) {
      for (const Operator& op : layer.forward) sum += op.flops;
    }
    return sum;
  };
  for (const std::string& name : built_in_models()) {
    OneJob packed(name);
    packed.job.seq_length = 65536;
    packed.job.document_length = 4096;
    const double batched = flops(OneJob(name, {.micro_batch = 16}));
    EXPECT_NEAR(flops(packed), batched, 1e-9 * batched) << name;
  }
}

TEST(Loss, HoldsOnlyOneChunkOfTheLogits) {
  OneJob one = sharded_llama(Framework::torchtitan, DpSharding::parameters);
  const auto held = [&] {
    const LayerActivations loss = one.layers()[LayerKinds::kLoss].activations;
    return loss.saved.at(1) + loss.working_at(1);
  };
  constexpr double kLogitBytes = 4.0 * 4096 * 128256;  // With their gradient.
  constexpr double kHiddenBytes = 2.0 * 4096 * 4096;
  one.job.loss_chunks = 1;
  const double whole = held();
  one.job.loss_chunks = 8;
  EXPECT_EQ(whole - held(), kLogitBytes * 7 / 8 - kHiddenBytes);

  one.job = {.seq_length = 4096, .global_batch_size = 64, .framework = Framework::transformers};
  const double plain = held();
  one.job.fused_cross_entropy = true;
  EXPECT_LT(held(), plain / 20);
}

TEST(Offload, MovesItsShareOfTheOptimizerToTheHost) {
  OneJob one = sharded_llama(Framework::megatron, DpSharding::optimizer);
  const Prediction resident = one.predict();
  one.job.optimizer_cpu_offload = true;
  one.job.optimizer_offload_fraction = 0.25;
  const Prediction offloaded = one.predict();
  const double state = resident.memory_by_rank[0].optimizer_gib;
  EXPECT_NEAR(offloaded.memory_by_rank[0].optimizer_gib, 0.75 * state, 1e-9);
  // Eight ranks, each with 4 bytes of gradient beside 12 of state.
  EXPECT_NEAR(offloaded.host_memory_gib, 8 * 0.25 * state * 16 / 12, 1e-9);
  EXPECT_GT(offloaded.optimizer_seconds, 5 * resident.optimizer_seconds);

  one.job.host_memory_gib = offloaded.host_memory_gib + 1;
  EXPECT_TRUE(one.predict().fits);
  one.job.host_memory_gib = offloaded.host_memory_gib - 1;
  EXPECT_FALSE(one.predict().fits);
}

TEST(Offload, KeepsFsdpsShardsOnTheHostAlsoInAPipeline) {
  for (const int pp : {1, 2}) {
    OneJob one =
        sharded_llama(Framework::torchtitan, DpSharding::parameters, {.pp = pp, .dp = 8 / pp});
    one.job.parameter_cpu_offload = true;
    const Prediction prediction = one.predict();
    EXPECT_EQ(prediction.memory_by_rank[0].optimizer_gib, 0);
    EXPECT_NEAR(prediction.host_memory_gib, 16 * 8.03e9 / kGiB, 0.1);
    EXPECT_EQ(sum_over(one.last_decoder().forward, "offload", &Operator::bytes),
              pp == 1 ? 4 * kLayerParameters / 8 : 0);
  }
}

TEST(Offload, ActivationsTakeTheHostLinksTime) {
  OneJob one = sharded_llama(Framework::megatron, DpSharding::optimizer);
  const double layer_gib = one.last_decoder().activations.saved.at(1) / kGiB;
  const Prediction resident = one.predict();
  one.job.cpu_offloading_num_layers = 16;
  const Prediction offloaded = one.predict();
  EXPECT_NEAR(resident.peak_memory_gib - offloaded.peak_memory_gib, 16 * layer_gib, 1e-9);
  EXPECT_NEAR(offloaded.host_memory_gib, 8 * 16 * layer_gib, 1e-9);

  one.cluster.device.interconnect.host_gb_per_s = 1;
  constexpr int kMicroBatches = 8;
  EXPECT_GT(one.predict().step_seconds, kMicroBatches * 2 * 16 * layer_gib * kGiB / kGiga);
}

}  // namespace
}  // namespace meshwright
