#include "meshwright/frameworks/megatron/read/job_flags.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/arguments.h"
#include "meshwright/frameworks/megatron/read/dialects.h"
#include "meshwright/frameworks/megatron/read/fast_path_flags.h"
#include "meshwright/frameworks/megatron/rotary.h"
#include "meshwright/frameworks/megatron/transformer_engine.h"
#include "meshwright/frameworks/profiles.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {
namespace {

constexpr std::array kMindSpeedFusions = {"use-fused-rmsnorm", "use-fused-swiglu",
                                          "use-fused-rotary-pos-emb"};

/// The prediction takes these for granted, or is the same without them.
constexpr std::array kGrantedFlags = {"moe-permute-fusion", "moe-router-dtype", "fp8-recipe",
                                      "glu-linear-offset"};

class JobReader {
 public:
  JobReader(Flags& flags, Launch& launch) : flags_(flags), launch_(launch), job_(launch.job) {}

  void read() {
    batch();
    precision();
    optimizer();
    read_format_flags(flags_, launch_);
    fusions();
    attention_and_loss();
    if (launch_.model.experts) dispatcher();
    for (const char* name : kGrantedFlags) flags_.accept(name);
  }

 private:
  std::optional<int> sequence_length() {
    const auto length = [&](const char* name) {
      return flags_.count(name, 1, limits::kSequenceLength);
    };
    std::optional<int> sequence = length("seq-length");
    if (const std::optional<int> encoded = length("encoder-seq-length"); !sequence)
      sequence = encoded;
    // In the multimodal trainers, --seq-length counts the tokens of an image.
    if (entry_point(launch_) != "pretrain_gpt.py") {
      if (const std::optional<int> decoded = length("decoder-seq-length")) {
        launch_.spellings["seq-length"] = flags_.spelling("decoder-seq-length");
        return decoded;
      }
    }
    if (!sequence) sequence = length("max-length");  // ms-swift
    if (sequence || flags_.is_active("max-length")) return sequence;
    if (launch_.dialect == LaunchDialect::swift && launch_.model.max_positions > 0) {
      launch_.assumptions.emplace_back("Without --max_length, the model's own limit holds.");
      return launch_.model.max_positions;
    }
    flags_.note_missing(launch_.dialect == LaunchDialect::swift ? "max-length" : "seq-length");
    return std::nullopt;
  }

  void batch() {
    job_.seq_length = sequence_length().value_or(0);
    launch_.shrinks_batch = flags_.is_on("decrease-batch-size-if-needed");
    job_.global_batch_size = flags_.count("global-batch-size", 1, limits::kGlobalBatch).value_or(0);
    job_.make_vocab_size_divisible_by =
        flags_.count("make-vocab-size-divisible-by", 1, limits::kHeads)
            .value_or(job_.make_vocab_size_divisible_by);
    const int positions = flags_.count("max-position-embeddings", 1, limits::kSequenceLength)
                              .value_or(job_.seq_length);
    if (positions < job_.seq_length) {
      launch_.problems.push_back(
          {fmt::format("--max-position-embeddings {} is less than --seq-length {}", positions,
                       job_.seq_length),
           fmt::format("use --max-position-embeddings {}", job_.seq_length)});
    }
  }

  void precision() {
    const bool bf16 = flags_.is_on("bf16");
    const bool fp16 = flags_.is_on("fp16");
    job_.precision = fp16 && !bf16 ? Precision::fp16 : Precision::bf16;
    if (!bf16 && !fp16) {
      // No fused attention kernel takes fp32, so the scores are kept too.
      launch_.approximate("fp32 (Megatron's type without --bf16 or --fp16)", "bf16",
                          Bearing::more_memory, MemoryReach{.weights = 1, .activations = 3});
    }
    if (bf16) flags_.accept("accumulate-allreduce-grads-in-fp32");  // It is implied.
    job_.grad_reduce_in_bf16 = flags_.is_on("grad-reduce-in-bf16");
    if (!flags_.word("fp8-format")) return;
    job_.precision = Precision::fp8;
    // No file is opened, so the recipe that `plan` asks for is known by its name.
    if (flags_.peek("te-precision-config-file").find("fp8-mlp") != std::string::npos) {
      flags_.accept("te-precision-config-file");
      job_.precision = Precision::fp8_mlp;
    }
  }

  void swap() {
    const std::string modelled = fmt::format("{:g}", profile_of(job_).runtime.swap_chunks);
    const std::string chunks = flags_.word("swap-optimizer-times").value_or(modelled);
    if (chunks != modelled)
      launch_.approximate("--swap-optimizer-times " + excerpt(chunks), modelled);
    if (flags_.word("swap-optimizer-dir"))
      launch_.approximate("--swap-optimizer-dir", "a swap to host memory");
  }

  /// Beside the master, Adam keeps two tensors; SGD and Lion keep one, and AdEMAMix three.
  void other_optimizer(const std::string& name) {
    constexpr MemoryReach kOneTensor = {.optimizer = 1.0 / 3};
    const std::string given = "--optimizer " + excerpt(name);
    if (name == "sgd" || name == "lion") {
      launch_.approximate(given, "Adam", Bearing::less_memory, kOneTensor);
    } else if (name == "ademamix") {
      launch_.approximate(given, "Adam", Bearing::more_memory, kOneTensor);
    } else {
      launch_.approximate(given, "Adam", Bearing::memory, std::nullopt);
    }
  }

  void optimizer() {
    const std::string name = flags_.word("optimizer").value_or("adam");
    job_.optimizer = name.ends_with("muon") ? Optimizer::muon : Optimizer::adam;
    if (job_.optimizer == Optimizer::adam && !name.ends_with("adam") && !name.ends_with("adamw")) {
      other_optimizer(name);
    }
    job_.swap_optimizer = flags_.is_on("swap-optimizer");
    if (job_.swap_optimizer) swap();
    if (job_.optimizer != Optimizer::muon) return;
    for (const auto& [flag, modelled] : modelled_muon_flags(profile_of(job_))) {
      const std::string value = flags_.word(flag.substr(2)).value_or(modelled);
      if (value != modelled) launch_.approximate(flag + " " + excerpt(value), modelled);
    }
  }

  void attention_and_loss() {
    const bool asks_for_flash = flags_.is_on("use-flash-attn");
    const std::string backend = flags_.word("attention-backend").value_or("auto");
    const bool is_local =
        flags_.word("transformer-impl") == "local" || job_.framework == Framework::mindspeed;
    job_.flash_attention =
        is_local ? asks_for_flash : !backend.ends_with("unfused") && !backend.ends_with("local");
    const bool is_te = flags_.word("cross-entropy-fusion-impl") == "te";
    const bool fuses_loss = flags_.is_on("cross-entropy-loss-fusion");
    job_.fused_cross_entropy = fuses_loss && is_te;
    job_.compiled_cross_entropy = fuses_loss;
  }

  /// The fusions are modelled together, and as off only if the launch turns all three off.
  void fusions() {
    const Model& model = launch_.model;
    const bool is_swiglu = model.gated_mlp && model.activation == Activation::silu;
    const bool no_rope = flags_.is_on("no-rope-fusion");
    // A spec of the user's builds its own attention.
    if (!no_rope && !flags_.is_active("spec") && !has_fused_rotary(model) &&
        job_.framework == Framework::megatron) {
      launch_.problems.push_back(
          {"the fused rotary kernels of latent attention need head sizes that are powers of two",
           "add --no-rope-fusion"});
    }
    const bool no_swiglu = flags_.is_on("no-bias-swiglu-fusion");
    const bool no_gelu = flags_.is_on("no-bias-gelu-fusion");
    const bool no_activation = is_swiglu ? no_swiglu : no_gelu;
    // A log shows a fusion that the model cannot have as off, whatever was asked for.
    const bool has_none =
        launch_.is_log && model.learned_positions > 0 && !is_swiglu && !model.mlp_bias;
    const bool is_unfused =
        flags_.is_on("no-gradient-accumulation-fusion") && no_rope && no_activation && !has_none;
    const auto mindspeed_fusions = std::ranges::count_if(
        kMindSpeedFusions, [&](const char* name) { return flags_.is_on(name); });
    job_.fused_kernels = mindspeed_fusions > 0 || !is_unfused;
  }

  void dispatcher() {
    const std::string type =
        flags_.word("moe-token-dispatcher-type")
            .value_or(has_quirk(profile_of(job_), "allgather by default") ? "allgather"
                                                                          : "alltoall");
    constexpr std::array kDispatchers = {Dispatcher::alltoall, Dispatcher::alltoall,
                                         Dispatcher::allgather, Dispatcher::deepep};
    job_.dispatcher = kDispatchers[find_name(
        type, {"alltoall", "alltoall_seq", "allgather", "flex"}, "--moe-token-dispatcher-type")];
    read_flex_flags(flags_, launch_);
    if (flags_.is_on("no-moe-grouped-gemm")) {
      flags_.add("moe-grouped-gemm", {"False"});
    } else if (groups_gemms_by_default(profile_of(job_))) {
      flags_.add_default("moe-grouped-gemm", "true");
    }
    if (!flags_.is_on("moe-grouped-gemm")) {
      launch_.approximate("running experts one by one", "--moe-grouped-gemm");
    }
    if (!flags_.is_on("no-bias-dropout-fusion") && launch_.model.mlp_bias &&
        job_.framework == Framework::megatron && flags_.is_on("moe-grouped-gemm")) {
      launch_.problems.push_back(
          {"grouped GEMM cannot fuse the bias and dropout of experts that have biases",
           "add --no-bias-dropout-fusion, or --disable-bias-linear"});
    }
    job_.force_load_balancing = flags_.is_on("moe-router-force-load-balancing");
    if (job_.framework == Framework::mindspeed && job_.dispatcher == Dispatcher::allgather &&
        flags_.is_on("moe-permute-fusion")) {
      launch_.problems.push_back(
          {"MindSpeed has --moe-permute-fusion only for the alltoall dispatchers",
           "drop it, or use --moe-token-dispatcher-type alltoall"});
    }
    job_.pad_experts = flags_.is_on("moe-pad-expert-input-to-capacity");
    const double capacity = flags_.real("moe-expert-capacity-factor").value_or(1);
    if (job_.pad_experts && capacity != 1) {
      launch_.approximate(fmt::format("--moe-expert-capacity-factor {}", capacity), "1",
                          capacity > 1 ? Bearing::more_memory : Bearing::less_memory,
                          MemoryReach{.activations = std::abs(capacity - 1)});
    }
  }

  Flags& flags_;
  Launch& launch_;
  Job& job_;
};

}  // namespace

bool has_mindspeed_flags(const Flags& flags) {
  const auto is_given = [&](const char* name) { return flags.is_active(name); };
  constexpr std::array kOthers = {"context-parallel-algo", "noop-layers",      "num-layer-list",
                                  "schedules-method",      "moe-tp-extend-ep", "reuse-fp32-param",
                                  "swap-attention"};
  return std::ranges::any_of(kMindSpeedFusions, is_given) || std::ranges::any_of(kOthers, is_given);
}

void read_job_flags(Flags& flags, Launch& launch) {
  JobReader(flags, launch).read();
}

}  // namespace meshwright
