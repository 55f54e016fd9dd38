// From TrainingArguments of transformers 5.27, SftArguments of modelscope/ms-swift@3602360a, and
// hparams of hiyouga/LLaMA-Factory@ff6d4d12.

#include "meshwright/frameworks/configs/trainer_job.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/configs/trainer_tuning.h"
#include "meshwright/frameworks/configs/yaml.h"
#include "meshwright/frameworks/launch_size.h"
#include "meshwright/frameworks/megatron/read/known_models.h"
#include "meshwright/frameworks/transformers/model_classes.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/model/config.h"

namespace meshwright {
namespace {

constexpr std::array kLengthOptions = {"packing_length",   "max_length", "cutoff_len",
                                       "max_seq_length",   "seq_length", "max_seq_len",
                                       "model_max_length", "block_size", "max_model_len"};

class TrainerReader {
 public:
  TrainerReader(ConfiguredJob& job, ConfigFiles& files, const LaunchHints& hints, Launch& launch)
      : job_(job),
        options_(job.config),
        files_(files),
        hints_(hints),
        launch_(launch),
        is_swift_(job.tool == ConfigTool::swift),
        is_factory_(job.tool == ConfigTool::factory),
        size_(expected_size(hints, launch)) {}

  void read() {
    launch_.dialect = LaunchDialect::trainer;
    launch_.job.framework = Framework::transformers;
    launch_.job.framework_version = hints_.framework_version;
    read_training_script(job_, files_, launch_);
    gather_deepspeed_config(job_, files_, launch_);
    model();
    length();
    batch();
    require_complete();
    precision();
    kernels();
    read_trainer_tuning(job_, launch_);
    read_trainer_sharding(job_, files_, size_, launch_);
    weigh_unread_options(options_, launch_, job_.takes_options);
    if (!is_swift_ && !is_factory_) return;
    launch_.assumptions.push_back(fmt::format("The job is {}'s, so its defaults are applied.",
                                              is_swift_ ? "ms-swift" : "LLaMA-Factory"));
  }

 private:
  std::string spelled(const std::string& key) const { return job_.spelled(key); }

  void model() {
    for (const char* key : {"model", "model_name_or_path", "model_path"}) {
      options_.accept(key);
      if (options_.find(key) != nullptr) checkpoint_ = options_.peek(key);
    }
    const std::optional<Model> model = hints_.model ? hints_.model : model_named_by(checkpoint_);
    if (!model) return missing("which model it trains", "--model MODEL");
    launch_.model = *model;
    launch_.model.mtp_layers = 0;
    if (!hints_.model) {
      launch_.assumptions.push_back(
          fmt::format("By the checkpoint's name, the model is taken to be {}.", model->name));
    }
    const Words parts = name_parts(file_name_of(checkpoint_));
    for (const char* format : {"gptq", "awq", "aqlm", "bnb", "int", "fp"}) {
      if (std::ranges::count(parts, format) == 0) continue;
      launch_.approximate("a quantized checkpoint", "16-bit weights", Bearing::less_memory,
                          MemoryReach{.weights = 1});
      break;
    }
    if (model->multimodal && (is_swift_ || is_factory_)) {
      launch_.unmodelled.push_back({"the vision encoder", "its activations are not counted",
                                    Bearing::more_memory, MemoryReach{0.1, 0.1, 0.1, 0.5}});
    }
  }

  void length() {
    std::optional<int> length;
    for (const char* key : kLengthOptions) {
      const std::optional<int> stated = options_.count(key, 1, limits::kSequenceLength);
      if (length || !stated) continue;
      length = stated;
      launch_.spellings["seq-length"] = spelled(key);
    }
    if (!length && is_factory_) length = 2048;
    if (!length && is_swift_ && launch_.model.max_positions > 0) {
      length = launch_.model.max_positions;
      launch_.spellings["seq-length"] = "--max_length";
      launch_.assumptions.emplace_back("Without --max_length, the model's own limit holds.");
    }
    if (!length) missing("the length of its sequences", "--set max_length=N");
    launch_.job.seq_length = length.value_or(0);
    const bool is_pretraining = is_factory_ && options_.peek("stage") == "pt";
    const bool packs = options_.is_on("neat_packing") || options_.find("block_size") != nullptr;
    launch_.length_is_a_cap = !options_.setting("packing").value_or(is_pretraining) && !packs;
  }

  /// Trainer stops where DeepSpeed's config states another value than its own.
  std::optional<int> batch_option(const std::string& key, const std::string& in_deepspeed) {
    const std::optional<int> own = options_.count(key, 1, limits::kMicroBatches);
    const std::string other_key = "deepspeed." + in_deepspeed;
    if (options_.peek(other_key) == "auto") return own;
    const std::optional<int> other = options_.count(other_key, 1, limits::kMicroBatches);
    if (own && other && own != other) {
      launch_.problems.push_back({fmt::format("DeepSpeed's config has {} {}, but {} is {}",
                                              in_deepspeed, *other, spelled(key), *own),
                                  "write \"auto\" in DeepSpeed's config"});
    }
    return own ? own : other;
  }

  void batch() {
    std::optional<int> micro_batch =
        batch_option("per_device_train_batch_size", "train_micro_batch_size_per_gpu");
    if (!micro_batch && (is_swift_ || is_factory_)) micro_batch = is_swift_ ? 1 : 8;
    if (!micro_batch) missing("its micro-batch", "--set per_device_train_batch_size=N");
    launch_.strategy.micro_batch = micro_batch.value_or(1);
    const int64_t at_once = int64_t{launch_.strategy.micro_batch} * size_.devices;
    // ms-swift aims at 16 samples a step.
    int64_t usual = is_swift_ ? (16 + at_once - 1) / at_once : 1;
    if (const auto whole = to_count(options_.peek("deepspeed.train_batch_size")))
      usual = std::clamp<int64_t>(*whole / at_once, 1, limits::kMicroBatches);
    launch_.accumulation_steps =
        batch_option("gradient_accumulation_steps", "gradient_accumulation_steps")
            .value_or(static_cast<int>(usual));
  }

  /// ms-swift trains in the type in which the checkpoint was saved.
  std::string type_of_checkpoint() {
    if (const auto file = files_.find(checkpoint_ + "/config.json")) {
      const Config saved = parse_config(file->text, file->path);
      for (const char* key : {"dtype", "torch_dtype", "text_config.dtype"}) {
        if (saved.find(key) != nullptr) return saved.peek(key);
      }
    }
    // Nearly all that a hub has is in bf16, and a folder may hold anything.
    const bool is_hub_id =
        std::ranges::count(checkpoint_, '/') == 1 && checkpoint_[0] != '.' && checkpoint_[0] != '/';
    if (!is_hub_id && !model_named_by(checkpoint_)) {
      throw Error(fmt::format("it trains in the type of the checkpoint {}, whose config.json "
                              "cannot be read",
                              excerpt(shell::show_holes(checkpoint_))),
                  "give --set torch_dtype=bfloat16, or the type that it has");
    }
    launch_.assumptions.emplace_back("The checkpoint is taken to be in bf16 (--torch_dtype).");
    return "bfloat16";
  }

  void precision() {
    const auto is_enabled = [&](const std::string& type) {
      const std::string key = "deepspeed." + type + ".enabled";
      return options_.is_on(type) || job_.launcher.peek("mixed_precision") == type ||
             (options_.peek(key) != "auto" && options_.is_on(key));
    };
    bool bf16 = is_enabled("bf16") || options_.is_on("pure_bf16");
    bool fp16 = is_enabled("fp16");
    std::string type = options_.word("torch_dtype").value_or(options_.word("dtype").value_or(""));
    if (is_swift_ && !bf16 && !fp16) {
      if (type.empty()) type = type_of_checkpoint();
      bf16 = type == "bfloat16";
      fp16 = !bf16;
    }
    launch_.job.precision = fp16 && !bf16 ? Precision::fp16 : Precision::bf16;
    if (!bf16 && !fp16 && !type.ends_with("16")) {
      launch_.approximate("fp32 (Trainer's type without bf16 or fp16)", "bf16",
                          Bearing::more_memory, MemoryReach{.weights = 1, .activations = 3});
    } else if (type == "float32" && job_.tool != ConfigTool::trainer) {
      launch_.approximate("loading in float32", "16-bit frozen weights", Bearing::more_memory,
                          MemoryReach{.weights = 1});
    }
  }

  void kernels() {
    Job& job = launch_.job;
    bool recomputes = options_.setting("gradient_checkpointing").value_or(is_swift_);
    if (options_.is_on("activation_checkpointing")) {
      recomputes = true;
      launch_.spellings["recompute-granularity"] = "activation_checkpointing";
    }
    if (is_factory_) recomputes = !options_.is_on("disable_gradient_checkpointing");
    launch_.strategy.recompute = recomputes ? Recompute::full : Recompute::none;
    job.compile = options_.is_on("torch_compile");
    for (const char* key : {"attn_impl", "attn_implementation", "flash_attn"}) {
      const std::string kernel = options_.word(key).value_or("");
      if (kernel == "eager" || kernel == "disabled") job.flash_attention = false;
    }
    const char* liger = is_factory_ ? "enable_liger_kernel" : "use_liger_kernel";
    job.fused_cross_entropy = options_.is_on(liger) || options_.is_on("use_liger_kernel");
    if (job.fused_cross_entropy && options_.peek("liger_kernel_config.swiglu") != "false") {
      launch_.approximate(spelled(liger), "its loss alone", Bearing::less_memory,
                          MemoryReach{.activations = 0.5});
    }
    if (is_swift_ && options_.setting("use_logits_to_keep").value_or(!launch_.length_is_a_cap)) {
      launch_.unmodelled.push_back({"--use_logits_to_keep",
                                    "the logits are modelled for every token, and not only for "
                                    "those with a label",
                                    Bearing::less_memory, MemoryReach{.activations = 1}});
    }
    const std::string stage = is_swift_ ? "rlhf_type" : "stage";
    const bool is_rlhf = is_swift_ && std::ranges::count(launch_.command, "rlhf") > 0;
    weigh_training_stage(spelled(stage), options_.word(stage).value_or(is_rlhf ? "dpo" : "sft"),
                         launch_);
  }

  void missing(const char* what, const char* option) {
    missing_.emplace_back(what);
    ways_.emplace_back(option);
  }

  void require_complete() const {
    if (missing_.empty()) return;
    throw Error("it does not state " + join(missing_, ", or "), "give " + join(ways_, " "));
  }

  ConfiguredJob& job_;
  Config& options_;
  ConfigFiles& files_;
  const LaunchHints& hints_;
  Launch& launch_;
  bool is_swift_;
  bool is_factory_;
  ExpectedSize size_;
  std::string checkpoint_;
  Words missing_;
  Words ways_;
};

}  // namespace

void read_trainer_job(ConfiguredJob& job, ConfigFiles& files, const LaunchHints& hints,
                      Launch& launch) {
  constexpr const char* kWhatItIs = "this is not a Megatron job but one of transformers' Trainer";
  if (hints.framework.value_or(Framework::transformers) != Framework::transformers)
    throw Error(kWhatItIs, fmt::format("leave out --framework {}", name_of(*hints.framework)));
  try {
    TrainerReader(job, files, hints, launch).read();
  } catch (const Error& error) {
    throw Error(fmt::format("{}, and {}", kWhatItIs, error.message()), error.fix());
  }
}

}  // namespace meshwright
