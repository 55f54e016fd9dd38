// Every field of every struct, by position and by name.

#include <gtest/gtest-spi.h>

#include "checks.h"

namespace released {
namespace {

using namespace meshwright;
using Texts = std::vector<std::string>;
using Numbers = std::vector<int>;

/// Values that are not the defaults, for fields that are structs themselves.
class ReleasedFields : public testing::Test {
 protected:
  const Problem a_problem{"message", "fix"};
  const Topology a_node = Topology::switched(2, 4);
  const Device a_device{.name = "device"};
  const Cluster a_cluster{.nodes = 2};
  const Model a_model{.name = "model"};
  const Job a_job{.seq_length = 8};
  const Setting a_setting{a_model, a_cluster, a_job};
  const Strategy a_strategy{.tp = 2};
  const StageSizes some_sizes{.decoder_first_pipeline_num_layers = 3};
  const Prediction a_prediction{.step_seconds = 2};
  const Plan a_plan{a_strategy, a_prediction};
  const Texts texts{"one", "two"};
  const Numbers numbers{1, 0};
  const std::map<std::string, std::string> variables{{"NAME", "value"}};
};

TEST_F(ReleasedFields, AreSeenToMove) {
  struct Grown {
    bool first = false;
    bool inserted = false;
    bool last = false;
  };
  EXPECT_NONFATAL_FAILURE(EXPECT_FIELDS(Grown, (first, true), (last, true)),
                          "Grown::last has moved");
}

TEST_F(ReleasedFields, OfClusters) {
  EXPECT_FIELDS(Problem, (message, "rule"), (fix, "way out"));
  EXPECT_FIELDS(Payload, (in_node, 1), (between_nodes, 2));
  EXPECT_FIELDS(KernelRates, (gemm_efficiency, 0.1), (fp8_efficiency, 0.2), (gemm_ramp_depth, 3.5),
                (attention_efficiency, 0.4), (memory_efficiency, 0.5), (kernel_launch_us, 6.5),
                (sustained_speed, 0.7), (host_launch_us, 8.5));
  EXPECT_FIELDS(Accuracy, (runs, 1), (mean_error, 0.2), (worst_error, 0.3), (method, "held out"));
  EXPECT_FIELDS(Interconnect, (link_gb_per_s, 1.5), (host_gb_per_s, 2.5), (inter_node_gbps, 3.5),
                (in_switch_reduction, true), (link_efficiency, 0.1),
                (point_to_point_efficiency, 0.2), (in_switch_efficiency, 0.3),
                (network_efficiency, 0.4), (network_send_efficiency, 0.5),
                (collective_launch_us, 4.5), (link_latency_us, 5.5), (network_latency_us, 6.5),
                (pipeline_fill_us, 7.5), (local_copy_gb_per_s, 8.5));
  EXPECT_FIELDS(Topology, (ids, numbers), (direct, a_node.direct), (via_switch, a_node.via_switch),
                (pcie, a_node.pcie));
  EXPECT_FIELDS(Device, (name, "mine"), (vendor, Vendor::amd), (bf16_tflops, 1.5),
                (fp8_tflops, 2.5), (has_bf16, false), (memory_gib, 3.5), (hbm_tb_per_s, 4.5),
                (compute_units, 5), (kernels, KernelRates{0.1}), (interconnect, Interconnect{2}),
                (node, a_node), (accuracy, Accuracy{3}), (sources, variables));
  EXPECT_FIELDS(Cluster, (device, a_device), (nodes, 2), (oversubscription, 1.5),
                (routing, Routing::spread), (algorithm, CollectiveAlgorithm::tree));
}

TEST_F(ReleasedFields, OfModels) {
  EXPECT_FIELDS(LatentAttention, (q_lora_rank, 1), (kv_lora_rank, 2), (qk_nope_head_dim, 3),
                (qk_rope_head_dim, 4), (v_head_dim, 5));
  EXPECT_FIELDS(Experts, (count, 8), (top_k, 2), (ffn, 3), (shared_ffn, 4), (shared_gate, true),
                (router_bias, true), (balancing_bias, true), (groups, 5), (group_top_k, 6),
                (score, RouterScore::sigmoid), (normalize_top_k, false), (scaling_factor, 2.5));
  EXPECT_FIELDS(LayerKind, (moe, true), (window, 128));
  EXPECT_FIELDS(Rotary, (base, 1.5), (fraction, 0.5), (scaling, RopeScaling::yarn),
                (scaling_factor, 2.5), (original_positions, 64), (mscale, 3.5),
                (mscale_all_dim, 4.5));
  EXPECT_FIELDS(Model, (name, "mine"), (family, "llama"), (multimodal, true),
                (layers, std::vector<LayerKind>(2)), (mtp_layers, 1), (hidden, 2), (heads, 3),
                (kv_heads, 4), (head_dim, 5), (ffn, 6), (vocab, 7), (learned_positions, 8),
                (max_positions, 9), (rotary, Rotary{5}), (activation, Activation::gelu),
                (gated_mlp, false), (tied_embeddings, true), (qkv_bias, true),
                (attention_output_bias, true), (mlp_bias, true), (attention_sinks, true),
                (dropout, true), (norm, Norm::layer), (norm_epsilon, 0.5),
                (zero_centered_norm, true), (norms_per_layer, 4), (qk_norm, QkNorm::whole),
                (mla, LatentAttention{1}), (experts, Experts{8}));
}

TEST_F(ReleasedFields, OfJobsAndStrategies) {
  const std::vector modules{RecomputeModule::mlp};
  EXPECT_FIELDS(Job, (seq_length, 1), (global_batch_size, 2), (framework, Framework::pytorch),
                (precision, Precision::fp8), (optimizer, Optimizer::muon), (swap_optimizer, true),
                (hook, GradientHook::fp16), (powersgd_rank, 3), (routing_imbalance, 1.5),
                (memory_headroom_gib, 2.5), (flash_attention, false), (fused_cross_entropy, true),
                (fused_kernels, false), (fused_norm, false), (scatter_pipeline_tensors, true),
                (gather_logits, true), (grad_reduce_in_bf16, true),
                (dispatcher, Dispatcher::deepep), (pad_experts, true),
                (make_vocab_size_divisible_by, 64));
  EXPECT_FIELDS(Inference, (phase, InferencePhase::decode), (new_tokens, 2), (cached_tokens, 3),
                (batch, 4), (cp_algorithm, CpAlgorithm::pass_q));
  EXPECT_FIELDS(Stage, (embedding, true), (decoders, 2), (mtp, 1), (loss, true));
  EXPECT_FIELDS(Overlap, (tp, true), (grad_reduce, true), (param_gather, true), (p2p, true),
                (ep, true));
  EXPECT_FIELDS(Strategy, (tp, 2), (cp, 3), (pp, 4), (vpp, 5), (ep, 6), (etp, 7), (dp, 8),
                (micro_batch, 9), (layout, Stages(2)), (recompute, Recompute::full),
                (recompute_num_layers, 10), (recompute_modules, modules), (sequence_parallel, true),
                (distributed_optimizer, false), (cp_comm_type, CpCommType::a2a),
                (overlap, Overlap{true}), (rank_order, kTpPpDpRankOrder));
  EXPECT_FIELDS(
      StageSizes, (decoder_first_pipeline_num_layers, 1), (decoder_last_pipeline_num_layers, 2),
      (num_layers_per_virtual_pipeline_stage, 3), (num_virtual_stages_per_pipeline_rank, 4),
      (account_for_embedding_in_pipeline_split, true), (account_for_loss_in_pipeline_split, true));
  EXPECT_FIELDS(StrategyChoices, (tp, 2), (cp, 3), (pp, 4), (vpp, 5), (ep, 6), (etp, 7), (dp, 8),
                (micro_batch, 9), (layout, "Et|tL"), (stage_sizes, some_sizes),
                (recompute, Recompute::full), (recompute_num_layers, 10),
                (recompute_modules, modules), (sequence_parallel, true),
                (distributed_optimizer, false), (cp_comm_type, CpCommType::a2a), (overlap_tp, true),
                (overlap_grad_reduce, false), (overlap_param_gather, true), (overlap_p2p, false),
                (overlap_ep, true), (rank_order, kDefaultRankOrder));
  EXPECT_FIELDS(RankGrid, (world_size, 8), (tp, 2), (cp, 3), (pp, 4), (ep, 5), (etp, 6), (dp, 7),
                (rank_order, kDefaultRankOrder), (use_tp_pp_dp_mapping, true),
                (scheme, GroupScheme::legacy));
  EXPECT_FIELDS(RankGroups::Axis, (size, 2), (stride, 3));
  EXPECT_EQ(RankGroups::Axes().size(), 5U);
  EXPECT_FIELDS(GroupLinks, (kind, GroupKind::pp), (ranks, numbers), (devices, Numbers{2}),
                (spans_nodes, true), (route, Numbers{3}), (weakest_links, 4),
                (pcie, PcieDistance::phb), (ring_in_rank_order, true));
}

TEST_F(ReleasedFields, OfTheLinkEngine) {
  using namespace engine;
  EXPECT_FIELDS(Stream, (name, "link"), (kind, StreamKind::receive));
  EXPECT_FIELDS(Operation, (name, "sum"), (traffic_group, "dp"),
                (collective, Collective::all_reduce), (bytes, 8),
                (groups, std::vector<Numbers>(2)));
  EXPECT_FIELDS(Program::Command, (seconds, 1.5), (use, 2), (next, 3), (after_end, 4), (name, 5),
                (stream, 6));
  EXPECT_FIELDS(Program::Use, (operation, 1), (stream, 2));
  const auto a_program = std::make_shared<const Program>();
  EXPECT_FIELDS(Chip, (device, 1), (program, a_program));
  EXPECT_FIELDS(Simulation, (chips, std::vector<Chip>(1)), (operations, std::vector<Operation>(2)),
                (overlapped_compute_speed, 0.5));
  EXPECT_FIELDS(SlowDevice, (device, 1), (factor, 2.5));
  EXPECT_FIELDS(SlowLink, (from, 1), (to, 2), (factor, 3.5));
  EXPECT_FIELDS(RunOptions, (slow_devices, std::vector<SlowDevice>(1)),
                (slow_links, std::vector<SlowLink>(2)), (traced_chips, numbers),
                (progress, [](double) {}));
  EXPECT_FIELDS(LinkUse, (link, "0-1"), (bytes, 2), (busy_seconds, 3.5));
  EXPECT_FIELDS(ChipTimes, (finish_seconds, 1.5), (compute_seconds, 2.5),
                (communication_seconds, 3.5), (exposed_communication_seconds, 4.5),
                (contention_seconds, 5.5), (stream_seconds, std::vector{6.5}));
  EXPECT_FIELDS(Span, (name, "work"), (start_seconds, 1.5), (end_seconds, 2.5), (command, 3));
  EXPECT_FIELDS(Track, (chip, 1), (device, 2), (stream, "compute"), (spans, std::vector<Span>(3)));
  EXPECT_FIELDS(Traffic, (group, "tp"), (domain, Domain::between_nodes), (bytes, 8));
  EXPECT_FIELDS(RunResult, (seconds, 1.5), (commands, 2), (chips, std::vector<ChipTimes>(3)),
                (traffic, std::vector<Traffic>(4)), (bytes_sent, 5), (bytes_received, 6),
                (busiest_links, std::vector<LinkUse>(7)), (tracks, std::vector<Track>(8)));
  EXPECT_FIELDS(StepReport, (communication_seconds, 1.5), (traffic, std::vector<Traffic>(2)),
                (commands, 3), (contention_seconds, 4.5), (busiest_links, std::vector<LinkUse>(5)),
                (tracks, std::vector<Track>(6)), (healthy_step_seconds, 7.5));
}

TEST_F(ReleasedFields, OfPlansAndSimulations) {
  EXPECT_FIELDS(ClusterRequest, (device, "h800"), (nodes, 2), (devices_per_node, 4),
                (topology, "topo.txt"), (inter_node_gbps, 1.5), (oversubscription, 2.5));
  EXPECT_FIELDS(JobRequest, (model, "gpt2"), (mtp_num_layers, 1), (cluster, ClusterRequest{"h800"}),
                (job, a_job), (framework, Framework::pytorch), (precision, Precision::fp8),
                (choices, StrategyChoices{2}));
  const PlanRequest request{JobRequest{"gpt2"}, 3, true, 2};
  EXPECT_TRUE(request.model == "gpt2" && request.top == 3 && request.exhaustive &&
              request.threads == 2);
  EXPECT_FIELDS(Setting, (model, a_model), (cluster, a_cluster), (job, a_job));
  EXPECT_FIELDS(RankMemory, (pp_rank, 1), (weights_gib, 2.5), (gradients_gib, 3.5),
                (optimizer_gib, 4.5), (activations_gib, 5.5), (logits_gib, 6.5), (peak_gib, 7.5),
                (reserve_gib, 8.5));
  EXPECT_FIELDS(Prediction, (step_seconds, 1.5), (tokens_per_second, 2.5), (mfu, 0.3),
                (peak_memory_gib, 4.5), (reserve_gib, 5.5), (fits, true),
                (memory_by_rank, std::vector<RankMemory>(2)), (host_memory_gib, 6.5),
                (swapped_gib, 7.5), (compute_seconds, 8.5), (exposed_communication_seconds, 9.5),
                (bubble_seconds, 10.5), (optimizer_seconds, 11.5));
  EXPECT_FIELDS(Plan, (strategy, a_strategy), (prediction, a_prediction), (device_order, numbers),
                (environment, variables), (megatron_args, texts));
  EXPECT_FIELDS(SavedPlan, (setting, a_setting), (plan, a_plan));
  EXPECT_FIELDS(Rejection, (reason, "too large"), (count, 2));
  EXPECT_FIELDS(Shortfall, (closest, a_plan), (pp_rank, 1), (over_gib, 2.5), (fewest_nodes, 3),
                (with_swap, a_plan));
  EXPECT_FIELDS(PlanResult, (setting, a_setting), (plans, std::vector{a_plan}), (candidates, 2),
                (rejections, std::vector<Rejection>(3)), (assumptions, texts), (warnings, Texts(1)),
                (problem, a_problem), (shortfall, Shortfall{}));
  EXPECT_FIELDS(SimulateOptions, (engine, Engine::links), (routing, Routing::direct),
                (collective_algorithm, CollectiveAlgorithm::ring),
                (slow_devices, std::vector<engine::SlowDevice>(1)),
                (slow_links, std::vector<engine::SlowLink>(2)), (trace, true),
                (progress, [](double) {}));
  EXPECT_FIELDS(CpSweepRow, (cp, 2), (nodes, 3), (prediction, a_prediction), (speedup, 4.5),
                (cp_algorithm, CpAlgorithm::pass_kv), (kv_cache_gib, 5.5));
  EXPECT_FIELDS(SimulateResult, (setting, a_setting), (plan, a_plan), (engine, Engine::links),
                (report, StepReport{1}), (inference, Inference{}), (kv_cache_gib, 2.5),
                (cp_sweep, std::vector<CpSweepRow>(3)), (assumptions, texts), (warnings, Texts(1)),
                (problem, a_problem));
}

TEST_F(ReleasedFields, OfChecks) {
  const std::vector problems{a_problem};
  EXPECT_FIELDS(LaunchHints, (model, a_model), (settings, texts), (framework, Framework::pytorch),
                (usual_framework, Framework::mindspeed));
  EXPECT_FIELDS(LoggedFigures, (step_seconds, 1.5), (peak_memory_gib, 2.5));
  EXPECT_FIELDS(Launch, (model, a_model), (job, a_job), (strategy, a_strategy), (layout, "Et|tL"),
                (stage_sizes, some_sizes), (placeholder_layers, numbers),
                (flags, FlagValues(variables)), (world_size, 8), (is_log, true),
                (measured, LoggedFigures{1}), (problems, problems), (warnings, texts),
                (assumptions, Texts(1)), (ignored_flags, Texts(3)));
  EXPECT_FIELDS(PlacedLaunch, (setting, a_setting), (strategy, a_strategy), (problems, problems),
                (warnings, texts), (setting_is_valid, true), (strategy_is_valid, true));
  EXPECT_FIELDS(Fix, (change, "TP 4"), (plan, a_plan), (nodes, 2), (swap_optimizer, true),
                (memory_saved_gib, 3.5), (seconds_lost, 4.5));
  EXPECT_FIELDS(Fixes, (on_same_nodes, std::vector<Fix>(2)), (on_more_nodes, Fix{}));
  EXPECT_FIELDS(CheckResult, (launch, Launch{a_model}), (setting, a_setting),
                (strategy, a_strategy), (current, a_plan), (problems, problems),
                (fixes, std::vector<Fix>(2)), (more_nodes, Fix{}), (longest_seq_length, 3),
                (best, Plan{}), (notes, texts), (assumptions, Texts(1)), (warnings, Texts(3)));
}

TEST_F(ReleasedFields, OfLayoutsGroupsAndOrders) {
  EXPECT_FIELDS(LayoutRequest, (layout, "Et|tL"), (sizes, some_sizes), (model, "gpt2"), (pp, 2),
                (vpp, 3), (num_layers, 4), (mtp_num_layers, 5));
  EXPECT_FIELDS(LayoutStage, (pp_rank, 1), (vpp_rank, 2), (layers, "tt"), (decoder_offset, 3),
                (decoder_ids, numbers), (seconds, 4.5));
  EXPECT_FIELDS(LayoutResult, (layout, "Et|tL"), (pp, 2), (vpp, 3), (mtp_standalone, true),
                (stages, std::vector<LayoutStage>(4)), (assumptions, texts), (warnings, Texts(1)),
                (problem, a_problem), (fault_position, 5));
  EXPECT_FIELDS(GroupsResult, (grid, RankGrid{2}), (groups, {{"tp", {numbers}}}));
  EXPECT_FIELDS(OrderRequest, (topology, "topo.txt"), (device, "mi250x"), (ppu_num_per_node, 8),
                (vendor, Vendor::ppu), (grid, RankGrid{2}), (world_size, 16), (rank, 3),
                (devices_order, numbers), (work_limit, kDefaultOrderWorkLimit / 2));
  EXPECT_FIELDS(OrderResult, (topology, a_node), (vendor, Vendor::amd), (grid, RankGrid{2}),
                (first_rank, 8), (device_order, numbers), (given_order, Numbers{2}),
                (group_links, std::vector<GroupLinks>(1)),
                (given_group_links, std::vector<GroupLinks>(2)), (environment, variables),
                (optimal, true), (work, 3), (notes, texts), (warnings, Texts(1)));
}

TEST_F(ReleasedFields, OfMeasurements) {
  using Errors = std::vector<ErrorSummary>;
  const std::vector<FittedConstant> constants(2);
  EXPECT_FIELDS(meshwright::Run, (setting, a_setting), (strategy, a_strategy), (dropless, true),
                (step_seconds, 1.5), (peak_memory_gib, 2.5), (out_of_memory, true), (id, "id"),
                (family, "family"), (sweep, "sweep"), (grade, "B"));
  EXPECT_FIELDS(CollectiveTime, (device, "h800"), (collective, Collective::send), (ranks, 2),
                (nodes, 3), (bytes, 4), (seconds, 5.5));
  EXPECT_FIELDS(ProductTime, (device, "h800"), (fp8, true), (m, 1), (n, 2), (k, 3), (seconds, 4.5));
  EXPECT_FIELDS(AttentionTime, (device, "h800"), (batch, 1), (seq_length, 2), (heads, 3),
                (kv_heads, 4), (head_dim, 5), (seconds, 6.5));
  EXPECT_FIELDS(MeasurementSet, (runs, std::vector<meshwright::Run>(1)),
                (collectives, std::vector<CollectiveTime>(2)),
                (products, std::vector<ProductTime>(3)), (attention, std::vector<AttentionTime>(4)),
                (warnings, texts));
  EXPECT_FIELDS(FittedConstant, (name, "constant"), (before, 1.5), (after, 2.5));
  EXPECT_FIELDS(PredictedRun, (id, "id"), (step_seconds, 1.5), (peak_memory_gib, 2.5), (fits, true),
                (measured_step_seconds, 3.5), (measured_peak_memory_gib, 4.5));
  EXPECT_FIELDS(ErrorSummary, (name, "A"), (runs, 1), (mean_error, 0.2), (worst_error, 0.3),
                (bias, 0.4));
  EXPECT_FIELDS(SweepSummary, (name, "sweep"), (runs, 6), (loss, 0.1));
  EXPECT_FIELDS(ValidationSummary, (by_grade, Errors(1)), (by_device, Errors(2)),
                (by_family, Errors(3)), (memory, ErrorSummary{"memory"}), (ran, 4),
                (ran_and_predicted_to_fit, 5), (out_of_memory, 6), (out_of_memory_and_predicted, 7),
                (sweeps, std::vector<SweepSummary>(8)));
  EXPECT_FIELDS(ValidateResult, (runs, std::vector<PredictedRun>(1)),
                (summary, ValidationSummary{}), (fitted, constants), (warnings, texts));
  EXPECT_FIELDS(CalibrationErrors, (before, ErrorSummary{"before"}),
                (after, ErrorSummary{"after"}));
  EXPECT_FIELDS(CalibrateResult, (device, a_device), (fitted, constants),
                (errors, std::vector<CalibrationErrors>(1)), (warnings, texts));
}

}  // namespace
}  // namespace released
