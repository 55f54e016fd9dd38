#include "meshwright/frameworks/megatron/read/fast_path_flags.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/parallel/cuda_graphs.h"
#include "meshwright/parallel/precision.h"

namespace meshwright {
namespace {

/// A log shows `torch.bfloat16`, `Fp8Recipe.delayed` or `<CudaGraphModule.attn: 2>`.
std::string bare_name(const std::string& word) {
  const size_t start = word.rfind('.') + 1;
  return word.substr(start, word.find(':', start) - start);
}

void read_fp8_recipe(Flags& flags, Launch& launch) {
  Job& job = launch.job;
  const std::string recipe = bare_name(flags.word("fp8-recipe").value_or("delayed"));
  if (recipe == "custom") return launch.approximate("a custom --fp8-recipe", "tensorwise");
  job.fp8_recipe = parse_name<Fp8Recipe>(recipe, "--fp8-recipe");
  if (job.fp8_recipe == Fp8Recipe::mxfp8 && job.precision == Precision::fp8) {
    job.precision = Precision::mxfp8;
    job.fp8_recipe = Job().fp8_recipe;
  }
}

StateDtype moment_dtype(Flags& flags, Launch& launch, const std::string& name) {
  const std::string dtype = bare_name(flags.word(name).value_or("fp32"));
  if (dtype == "fp32" || dtype == "float32") return StateDtype::fp32;
  if (dtype == "fp16" || dtype == "float16") return StateDtype::fp16;
  if (dtype != "bf16" && dtype != "bfloat16")
    launch.approximate(fmt::format("--{} {}", name, excerpt(dtype)), "bf16", Bearing::less_memory,
                       MemoryReach{.optimizer = 0.25});
  return StateDtype::bf16;
}

void read_moments(Flags& flags, Launch& launch) {
  const StateDtype first = moment_dtype(flags, launch, "exp-avg-dtype");
  const StateDtype second = moment_dtype(flags, launch, "exp-avg-sq-dtype");
  if (first == StateDtype::fp32 && second == StateDtype::fp32) return;
  if (!flags.is_on("use-precision-aware-optimizer")) {
    launch.problems.push_back({"16-bit moments need --use-precision-aware-optimizer",
                               "add it, or drop --exp-avg-dtype and --exp-avg-sq-dtype"});
  } else if (first == StateDtype::fp32 || second == StateDtype::fp32) {
    launch.approximate("one moment in 16 bits", "both in fp32", Bearing::less_memory,
                       MemoryReach{.optimizer = 0.5});
  } else if (launch.job.optimizer == Optimizer::adam) {
    launch.job.optimizer_state_dtype = first;
  }
}

std::vector<GraphScope> named_scopes(Flags& flags) {
  Words names = flags.list("cuda-graph-modules");
  if (const Words older = flags.list("cuda-graph-scope"); names.empty()) names = older;
  std::vector<GraphScope> scopes;
  for (const std::string& word : names) {
    const std::string name = bare_name(word);
    const bool is_number = word.ends_with('>') && name == word;
    if (name != "full" && !is_number)
      scopes.push_back(parse_name<GraphScope>(name, "--cuda-graph-modules"));
  }
  return scopes;
}

/// Megatron's own graphs capture the router and the preparation as one. They also take what
/// Transformer Engine's refuse, and those parts are treated as eager.
std::vector<GraphScope> local_scopes(std::vector<GraphScope> scopes, const Strategy& strategy) {
  using enum GraphScope;
  const bool routes = std::erase(scopes, moe_router) + std::erase(scopes, moe_preprocess) > 0;
  if (routes && std::ranges::count(strategy.recompute_modules, RecomputeModule::moe) == 0)
    scopes.insert(scopes.end(), {moe_router, moe_preprocess});
  if (strategy.overlap.ep)
    std::erase_if(scopes, [](GraphScope scope) { return scope == moe || scope == mlp; });
  return scopes;
}

}  // namespace

void read_format_flags(Flags& flags, Launch& launch) {
  Job& job = launch.job;
  if (quantizes(job)) {
    read_fp8_recipe(flags, launch);
    job.fp8_param_gather = flags.is_on("fp8-param-gather");
    if (job.fp8_param_gather) flags.accept("reuse-grad-buf-for-mxfp8-param-ag");
  } else if (flags.word("fp4-format")) {
    job.precision = Precision::nvfp4;
    job.fp8_param_gather = flags.is_on("fp4-param-gather");
    if (bare_name(flags.word("fp4-recipe").value_or("")) == "custom")
      launch.approximate("a custom --fp4-recipe", "nvfp4");
  }
  read_moments(flags, launch);
}

void read_flex_flags(Flags& flags, Launch& launch) {
  Job& job = launch.job;
  flags.accept("moe-enable-deepep");
  const std::string backend = flags.word("moe-flex-dispatcher-backend").value_or("deepep");
  if (!is_flex(job.dispatcher)) return;
  if (backend == "hybridep") {
    job.dispatcher = Dispatcher::hybridep;
  } else if (backend != "deepep") {
    launch.approximate("the dispatcher " + excerpt(backend), "DeepEP");
  }
  const auto sms = [&](std::string_view name) {
    return flags.count(fmt::format("moe-{}-num-sms", name), 0, limits::kHeads);
  };
  job.dispatcher_sms = sms("flex-dispatcher").value_or(sms(name_of(job.dispatcher)).value_or(0));
}

void read_cp_levels(Flags& flags, Launch& launch) {
  Strategy& strategy = launch.strategy;
  const Words levels = flags.list("hierarchical-context-parallel-sizes");
  const int64_t all_to_all = levels.empty() ? 1 : to_count(levels[0]).value_or(1);
  const int64_t ring = levels.size() == 2 ? to_count(levels[1]).value_or(0) : 0;
  if (!levels.empty() &&
      (all_to_all < 1 || strategy.cp % all_to_all != 0 || ring != strategy.cp / all_to_all)) {
    launch.problems.push_back(
        {fmt::format("--hierarchical-context-parallel-sizes takes two sizes whose product is CP, "
                     "but it is {} and CP is {}",
                     excerpt(join(levels, " ")), strategy.cp),
         "give the size of the all-to-all, then that of the ring"});
  }
  // With a level of one rank, the other is all that is left.
  if (all_to_all >= strategy.cp) {
    strategy.cp_comm_type = CpCommType::a2a;
  } else if (all_to_all <= 1 || strategy.cp % all_to_all != 0) {
    strategy.cp_comm_type = CpCommType::p2p;
  } else {
    strategy.cp_a2a_size = static_cast<int>(all_to_all);
  }
}

void read_graph_flags(Flags& flags, Launch& launch) {
  using enum GraphScope;
  Strategy& strategy = launch.strategy;
  std::string how = flags.word("cuda-graph-impl").value_or("none");
  if (flags.is_on("enable-cuda-graph")) how = "local";
  if (flags.is_on("external-cuda-graph")) how = "transformer_engine";
  find_name(how, {"none", "local", "transformer_engine", "full_iteration"}, "--cuda-graph-impl");
  if (how == "none") return;
  std::vector<GraphScope> scopes = named_scopes(flags);
  if (how == "full_iteration") scopes.push_back(full_iteration);
  if (how == "local" && !scopes.empty()) {
    scopes = local_scopes(std::move(scopes), strategy);
    if (scopes.empty()) return;
  }
  strategy.cuda_graphs = true;
  strategy.cuda_graph_modules = scopes;
  strategy.cuda_graph_modules = graph_scopes(launch.model, launch.job, strategy);
  if (!captures_whole_step(strategy)) return;
  for (const char* name :
       {"no-check-for-nan-in-loss-and-grad", "moe-pad-experts-for-cuda-graph-inference"})
    flags.accept(name);
  if (!launch.model.experts || launch.job.pad_experts) return;
  if (!flags.real("moe-expert-rank-capacity-factor")) {
    launch.problems.push_back({"a full_iteration graph cannot wait for the router's token counts",
                               "add --moe-expert-rank-capacity-factor 1.5"});
  }
  for (const char* name : {"use-transformer-engine-op-fuser", "use-fused-weighted-squared-relu"})
    flags.accept(name);
  if (!flags.is_on("moe-paged-stash"))
    launch.approximate("keeping every row of the experts' fixed buffers",
                       "--moe-paged-stash, which takes less memory", Bearing::more_memory,
                       MemoryReach{.activations = 1});
}

}  // namespace meshwright
