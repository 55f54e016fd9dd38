#include "checks.h"

namespace released {
namespace {

using namespace meshwright;

TEST(ReleasedEnumerations, OfClusters) {
  {
    using enum Collective;
    expect_enumerators({all_reduce, all_gather, reduce_scatter, all_to_all, ring_shift, send},
                       "all_reduce all_gather reduce_scatter all_to_all ring_shift send");
  }
  {
    using enum CollectiveAlgorithm;
    expect_enumerators({automatic, ring, tree, direct, in_switch, two_level},
                       "auto ring tree direct in-switch two-level");
  }
  expect_enumerators({Routing::shortest, Routing::direct, Routing::spread},
                     "shortest direct spread");
  expect_enumerators({Vendor::nvidia, Vendor::amd, Vendor::ascend, Vendor::ppu, Vendor::other},
                     "nvidia amd ascend ppu other");
  {
    using enum PcieDistance;
    expect_enumerators({pix, pxb, phb, node, sys}, "PIX PXB PHB NODE SYS");
  }
  {
    using enum engine::StreamKind;
    expect_enumerators({compute, communication, receive, host_copy}, "StreamKind");
  }
  expect_enumerators({engine::Domain::in_node, engine::Domain::between_nodes},
                     "in_node between_nodes");
  expect_enumerators({Engine::fast, Engine::links}, "fast links");
}

TEST(ReleasedEnumerations, OfModels) {
  expect_enumerators({RouterScore::softmax, RouterScore::sigmoid}, "softmax sigmoid");
  {
    using enum RopeScaling;
    expect_enumerators({none, linear, llama3, yarn, other}, "none linear llama3 yarn other");
  }
  {
    using enum Activation;
    expect_enumerators({silu, gelu, relu, squared_relu, clamped_quick_gelu},
                       "silu gelu relu squared_relu clamped_quick_gelu");
  }
  expect_enumerators({Norm::rms, Norm::layer}, "rms layer");
  expect_enumerators({QkNorm::none, QkNorm::per_head, QkNorm::whole}, "none per_head whole");
}

TEST(ReleasedEnumerations, OfJobs) {
  expect_enumerators({InferencePhase::prefill, InferencePhase::decode}, "prefill decode");
  expect_enumerators({CpAlgorithm::automatic, CpAlgorithm::pass_kv, CpAlgorithm::pass_q},
                     "auto pass-kv pass-q");
  expect_enumerators({Framework::megatron, Framework::mindspeed, Framework::pytorch},
                     "megatron mindspeed pytorch");
  expect_enumerators({Precision::bf16, Precision::fp16, Precision::fp8, Precision::fp8_mlp},
                     "bf16 fp16 fp8 fp8-mlp");
  expect_enumerators({Optimizer::adam, Optimizer::muon}, "adam muon");
  expect_enumerators(
      {GradientHook::none, GradientHook::fp16, GradientHook::bf16, GradientHook::powersgd},
      "none fp16 bf16 powersgd");
  expect_enumerators({Dispatcher::alltoall, Dispatcher::allgather, Dispatcher::deepep},
                     "alltoall allgather deepep");
}

TEST(ReleasedEnumerations, OfStrategies) {
  {
    using enum LayerType;
    expect_enumerators({embedding, decoder, mtp, loss, encoder},
                       "embedding decoder mtp loss encoder");
  }
  expect_enumerators({GroupScheme::current, GroupScheme::legacy}, "current legacy");
  {
    using enum GroupKind;
    expect_enumerators(
        {tp,
         cp,
         dp,
         pp,
         dp_cp,
         tp_cp,
         tp_pp,
         tp_dp,
         tp_dp_cp,
         embedding,
         position_embedding,
         ep,
         etp,
         etp_ep,
         etp_ep_pp,
         edp,
         tp_ep,
         tp_ep_pp,
         dp_modulo_ep,
         dp_cp_modulo_ep},
        "tp cp dp pp dp_cp tp_cp tp_pp tp_dp tp_dp_cp embedding position_embedding ep etp etp_ep "
        "etp_ep_pp edp tp_ep tp_ep_pp dp_modulo_ep dp_cp_modulo_ep");
  }
  expect_enumerators({Recompute::none, Recompute::selective, Recompute::full},
                     "none selective full");
  {
    using enum RecomputeModule;
    expect_enumerators({core_attn, layernorm, mlp, moe, shared_experts, moe_act, mla_up_proj},
                       "core_attn layernorm mlp moe shared_experts moe_act mla_up_proj");
  }
  expect_enumerators({CpCommType::p2p, CpCommType::a2a, CpCommType::allgather},
                     "p2p a2a allgather");
}

}  // namespace
}  // namespace released
