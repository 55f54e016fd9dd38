#include "meshwright/parallel/job_rules.h"

#include <string>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/parallel/lora_targets.h"
#include "meshwright/parallel/precision.h"
#include "meshwright/parallel/sharding.h"

namespace meshwright {
namespace {

struct JobProblems {
  std::vector<Problem> all;

  void add_if(bool is_broken, std::string message, std::string fix) {
    if (is_broken) all.push_back({std::move(message), std::move(fix)});
  }
};

void require_beside(bool is_given, std::string_view option, bool has_other,
                    std::string_view other) {
  if (is_given && !has_other) {
    throw Error(fmt::format("{} needs {}", option, other),
                fmt::format("add {}, or leave it out", other));
  }
}

/// A fused layer takes one adapter, so its modules are adapted together or not at all.
bool splits_a_fused_layer(const Job& job) {
  using enum LoraTarget;
  const auto differ = [&](LoraTarget one, LoraTarget other) {
    return is_adapted(job, one) != is_adapted(job, other);
  };
  return differ(q_proj, k_proj) || differ(k_proj, v_proj) || differ(gate_proj, up_proj);
}

void check_job_tuning(const Job& job, const Profile& profile, JobProblems& problems) {
  const auto needs = [&](bool is_asked, bool is_able, std::string_view option) {
    problems.add_if(
        is_asked && !is_able,
        fmt::format("--framework {} {} has no {}", name_of(job.framework), profile.version, option),
        "leave it out, or use another --framework");
  };
  const Capabilities& can = profile.can;
  const bool is_partial = job.optimizer_offload_fraction != 1;
  needs(job.lora_rank > 0, can.lora, "--lora-rank");
  needs(job.base_precision == BasePrecision::nf4, can.nf4, "--base-precision nf4");
  needs(job.document_length > 0, can.pack_sequences, "--document-length");
  needs(job.loss_chunks > 1, can.chunk_loss, "--loss-chunks");
  needs(job.compile, can.compile, "--compile");
  needs(job.deepspeed, can.deepspeed, "--deepspeed");
  needs(job.parameter_cpu_offload, can.offload_parameters, "--parameter-cpu-offload");
  needs(job.optimizer_cpu_offload && !job.parameter_cpu_offload, can.offload_optimizer,
        "--optimizer-cpu-offload");
  needs(is_partial, can.offload_optimizer_in_part, "--optimizer-offload-fraction");
  needs(job.cpu_offloading_num_layers > 0, can.offload_activations, "--cpu-offloading-num-layers");

  problems.add_if(
      !profile.runtime.separate_projections && splits_a_fused_layer(job),
      "this framework fuses q, k and v, and gate and up, so LoRA takes all of each or none",
      "use --lora-targets of qkv, proj, fc1 and fc2");
  problems.add_if(job.parameter_cpu_offload && is_partial,
                  "--parameter-cpu-offload keeps the whole optimizer on the host",
                  "leave out --optimizer-offload-fraction");
  problems.add_if(offloaded_share(job) > 0 && job.swap_optimizer,
                  "state is either swapped or offloaded, but both are asked for",
                  "leave out --swap-optimizer, or the offload");
  problems.add_if(offloaded_share(job) > 0 && job.optimizer == Optimizer::muon,
                  "an offloaded optimizer updates on the host, which only Adam does",
                  "use --optimizer adam, or --swap-optimizer");
}

void check_job_fast_paths(const Rules& rules, JobProblems& problems) {
  const Job& job = rules.job;
  const Capabilities& can = rules.profile.can;
  const auto needs = [&](bool is_used, bool is_there, const std::string& option) {
    problems.add_if(
        is_used && !is_there,
        fmt::format("{} is not modelled under --framework {}", option, name_of(job.framework)),
        "leave it out, or use --framework megatron");
  };
  const bool is_fp8 = recipe_of(job.precision).mlp_gemms == NumberFormat::fp8;
  const bool has_recipe = job.fp8_recipe != Fp8Recipe::tensorwise;
  const bool says_it_twice =
      job.precision == Precision::mxfp8 && job.fp8_recipe == Fp8Recipe::mxfp8;
  const bool has_narrow_moments = job.optimizer_state_dtype != StateDtype::fp32;
  const std::string recipe = fmt::format("--fp8-recipe {}", name_of(job.fp8_recipe));
  needs(has_recipe && !says_it_twice, can.fp8_recipes, recipe);
  needs(job.fp8_param_gather, can.quantized_parameters, "--fp8-param-gather");
  needs(has_narrow_moments, can.narrow_moments, "--optimizer-state-dtype");
  needs(rules.model.experts && job.dispatcher == Dispatcher::hybridep, can.hybridep,
        "the HybridEP dispatcher");
  problems.add_if(
      has_recipe && !is_fp8 && !says_it_twice,
      fmt::format("{} scales fp8, but --precision is {}", recipe, name_of(job.precision)),
      "use --precision fp8, or leave the recipe out");
  problems.add_if(job.fp8_param_gather && !quantizes(job),
                  fmt::format("--fp8-param-gather needs quantized weights, but --precision is {}",
                              name_of(job.precision)),
                  "use --precision fp8, mxfp8 or nvfp4, or leave it out");
  problems.add_if(has_narrow_moments && job.optimizer != Optimizer::adam,
                  "only Adam keeps its moments in 16 bits",
                  "leave out --optimizer-state-dtype, or use --optimizer adam");
  problems.add_if(job.swap_optimizer && (has_narrow_moments || job.fp8_param_gather),
                  "--swap-optimizer takes neither 16-bit moments nor quantized parameters",
                  "leave it out, or else --optimizer-state-dtype and --fp8-param-gather");
  problems.add_if(
      job.dispatcher_sms > 0 && !is_flex(job.dispatcher),
      fmt::format(
          "--moe-flex-dispatcher-num-sms is for DeepEP and HybridEP, but the dispatcher is {}",
          name_of(job.dispatcher)),
      "leave it out, or use one of those");
}

}  // namespace

void require_valid_tuning(const Model& model, const Job& job) {
  require_count_in(job.lora_rank, 0, model.hidden, "--lora-rank");
  require_count_in(job.document_length, 0, limits::kSequenceLength, "--document-length");
  require_count_in(job.loss_chunks, 0, job.seq_length, "--loss-chunks");
  require_count_in(job.cpu_offloading_num_layers, 0, model.num_layers(),
                   "--cpu-offloading-num-layers");
  require_real_in(job.optimizer_offload_fraction, 0, 1, "--optimizer-offload-fraction");
  constexpr double kMostHostGib = 1 << 20;
  require_real_in(job.host_memory_gib, 0, kMostHostGib, "--host-memory-gib");
  require_beside(!job.lora_targets.empty(), "--lora-targets", job.lora_rank > 0, "--lora-rank");
  require_beside(job.base_precision == BasePrecision::nf4, "--base-precision nf4",
                 job.lora_rank > 0, "--lora-rank");
  require_beside(job.optimizer_offload_fraction != 1, "--optimizer-offload-fraction",
                 job.optimizer_cpu_offload, "--optimizer-cpu-offload");
}

std::vector<Problem> common_job_problems(const Rules& rules) {
  JobProblems problems;
  check_job_tuning(rules.job, rules.profile, problems);
  check_job_fast_paths(rules, problems);
  return std::move(problems.all);
}

}  // namespace meshwright
