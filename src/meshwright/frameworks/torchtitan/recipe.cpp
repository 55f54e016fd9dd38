#include "meshwright/frameworks/torchtitan/recipe.h"

#include <array>
#include <cstdint>

#include <fmt/format.h>

#include "meshwright/frameworks/quirks.h"
#include "meshwright/frameworks/torchtitan/recipe_model.h"
#include "meshwright/parallel/sharding.h"

namespace meshwright::torchtitan {
namespace {

/// A list of module names for each stage.
std::string stage_modules(const Stages& layout) {
  Words stages;
  int first = 0;
  for (const Stage& stage : layout) {
    Words parts;
    if (stage.embedding) parts.emplace_back("\"tok_embeddings\"");
    if (stage.decoders > 0)
      parts.push_back(fmt::format("*layers[{}:{}]", first, first + stage.decoders));
    if (stage.loss) parts.emplace_back(R"("norm", "lm_head")");
    first += stage.decoders;
    stages.push_back("[" + join(parts, ", ") + "]");
  }
  return python_list(stages);
}

/// The name of PyTorch's class, less "Schedule".
const char* schedule_class(const Strategy& strategy) {
  // A table in a file takes only its placement of stages from the class.
  constexpr std::array kClasses = {
      "1F1B",          "Interleaved1F1B", "InterleavedZeroBubble", "InterleavedZeroBubble",
      "ZBVZeroBubble", "DualPipeV"};
  static_assert(kClasses.size() == names_of(PipelineSchedule{}).size());
  return kClasses[static_cast<size_t>(named_schedule(strategy))];
}

class RecipeWriter {
 public:
  RecipeWriter(const Setting& setting, const Profile& profile, const Strategy& strategy)
      : setting_(setting),
        job_(setting.job),
        profile_(profile),
        strategy_(strategy),
        has_specs_(has_quirk(profile, kModelSpecs)) {}

  std::string write(const std::optional<ModelSource>& source) {
    Words body;
    if (strategy_.pp > 1) {
      body.push_back(fmt::format("layers = [f\"layers.{{i}}\" for i in range({})]",
                                 setting_.model.num_layers()));
    }
    body.push_back("parallelism = " + parallelism());
    body.push_back(model_statements(setting_, profile_, strategy_, source, imports_));
    body.push_back(python_call("return Trainer.Config", trainer_options()));
    imports_.use("torchtitan.trainer", "Trainer");
    imports_.use("os", "environ");
    return fmt::format(
        "\"\"\"A recipe for {} on {} devices, as Meshwright planned it.\"\"\"\n\n{}\n\n"
        "def {}() -> Trainer.Config:\n{}\n",
        profile_.title, strategy_.world_size(), imports_.text(), kRecipeFunction,
        indented(join(body, "\n")));
  }

 private:
  int micro_batches() const {
    return job_.global_batch_size / (strategy_.dp * strategy_.micro_batch);
  }

  std::string parallelism() {
    // FSDP shards over CP's ranks too, and torchtitan's shard degree leaves them out.
    const bool is_sharded = strategy_.sharding() != DpSharding::none;
    const int shards = is_sharded ? strategy_.shard_size() / strategy_.cp : 1;
    Words items = {fmt::format("data_parallel_replicate_degree={}", strategy_.dp / shards),
                   fmt::format("data_parallel_shard_degree={}", shards),
                   "fsdp_reshard_after_forward=" +
                       python_string(strategy_.reshard_after_forward ? "always" : "never"),
                   fmt::format("tensor_parallel_degree={}", strategy_.tp)};
    if (strategy_.tp > 1) {
      items.push_back(
          fmt::format("enable_sequence_parallel={}", python_bool(strategy_.sequence_parallel)));
    }
    items.push_back(fmt::format("context_parallel_degree={}", strategy_.cp));
    if (strategy_.cp > 1 && strategy_.cp_comm_type == CpCommType::allgather && !has_specs_) {
      items.push_back(fmt::format(
          "context_parallel_load_balancer={}.Config()",
          imports_.use("torchtitan.distributed.context_parallel", "HeadTailCPLoadBalancer")));
    }
    if (setting_.model.experts)
      items.push_back(fmt::format("expert_parallel_degree={}", strategy_.ep));
    items.push_back(fmt::format("pipeline_parallel_degree={}", strategy_.pp));
    if (strategy_.pp > 1) append(items, pipeline());
    if (needs_schedule_file(strategy_)) {
      items.push_back(fmt::format("pipeline_parallel_schedule_csv=str({}(__file__).with_name({}))",
                                  imports_.use("pathlib", "Path"), python_string(kScheduleFile)));
    }
    return python_call(
        imports_.use(has_specs_ ? "torchtitan.config" : "torchtitan.config.parallelism",
                     "ParallelismConfig"),
        items);
  }

  Words pipeline() const {
    return {"pipeline_parallel_schedule=" + python_string(schedule_class(strategy_)),
            has_specs_ ? fmt::format("pipeline_parallel_microbatch_size={}", strategy_.micro_batch)
                       : fmt::format("num_pp_microbatches={}", micro_batches()),
            fmt::format("{}module_fqns_per_model_part={}", has_specs_ ? "" : "pipeline_parallel_",
                        stage_modules(strategy_.layout))};
  }

  std::string training() {
    Words items;
    if (has_specs_) {
      // Without a pipeline, a step is several local batches whose gradients accumulate.
      const int local_batch = strategy_.micro_batch * (strategy_.pp > 1 ? micro_batches() : 1);
      items = {fmt::format("seq_len={}", job_.seq_length),
               fmt::format("local_batch_size={}", local_batch),
               fmt::format("global_batch_size={}", job_.global_batch_size)};
    } else {
      items = {fmt::format("max_context_length={}", job_.seq_length),
               fmt::format("num_tokens_per_microbatch_per_dp_rank={} * {}", strategy_.micro_batch,
                           job_.seq_length),
               fmt::format("num_tokens_per_train_step={} * {}", job_.global_batch_size,
                           job_.seq_length)};
    }
    if (job_.grad_reduce_in_bf16) items.emplace_back("mixed_precision_reduce=\"bfloat16\"");
    if (job_.parameter_cpu_offload) items.emplace_back("enable_cpu_offload=True");
    items.emplace_back("disable_cuda_graphs=True");
    items.emplace_back("steps=1000");
    return python_call(imports_.use("torchtitan.config", "TrainingConfig"), items);
  }

  std::string recompute() {
    const std::string key = has_specs_ ? "activation_checkpoint" : "activation_remat";
    if (strategy_.recompute == Recompute::none) return key + "=None";
    const bool is_full = strategy_.recompute == Recompute::full;
    const std::string module = "torchtitan.distributed." + key;
    if (has_specs_)
      return fmt::format("{}={}.Config()", key,
                         imports_.use(module, is_full ? "FullAC" : "SelectiveAC"));
    return fmt::format("{}={}()", key,
                       imports_.use(module, is_full ? "FullActivationRematConfig"
                                                    : "DefaultActivationRematConfig"));
  }

  std::string loss() {
    const std::string module = "torchtitan.components.loss";
    std::string whole = fmt::format(
        "{}.Config(global_vocab_size={})",
        setting_.model.mtp_layers > 0 ? imports_.use("torchtitan.models.deepseek_v3.mtp", "MTPLoss")
                                      : imports_.use(module, "CrossEntropyLoss"),
        setting_.model.vocab);
    const int chunks = loss_chunks_of(job_, profile_);
    if (chunks <= 1) return whole;
    return python_call(imports_.use(module, "ChunkedLossWrapper") + ".Config",
                       {fmt::format("num_chunks={}", chunks), "loss_fn=" + whole});
  }

  std::string optimizer() {
    if (has_specs_)
      return fmt::format("optimizer={}(lr=3e-4)",
                         imports_.use("torchtitan.components.optimizer", "default_adamw"));
    const char* moments =
        job_.optimizer_state_dtype == StateDtype::bf16 ? R"(, moment_dtype="bfloat16")" : "";
    for (const char* name : {"AdamW", "Optim", "OptimizersContainer"})
      imports_.use("torchtitan.components.optim", name);
    return python_call(
        "optim=Optim.Config",
        {python_call(
            "optimizer=OptimizersContainer.Config",
            {fmt::format(R"(optimizers=[AdamW.Config(pattern=".*", lr=3e-4{})])", moments)})});
  }

  std::string data_loader() {
    if (has_specs_) {
      return imports_.use("torchtitan.hf_datasets.text_datasets", "HuggingFaceTextDataLoader") +
             ".Config(dataset=\"c4\")";
    }
    imports_.use("torchtitan.components.data", "ConcatThenSplitPackingConfig");
    imports_.use("torchtitan.components.data.text_datasets", "DATASETS");
    Words items = {R"(dataset=ConcatThenSplitPackingConfig(dataset=DATASETS["c4"]))"};
    if (const int depth = setting_.model.mtp_layers; depth > 0)
      items.push_back(fmt::format("num_mtp_layers={}", depth));
    return python_call(imports_.use("torchtitan.components.data", "GrainDataLoader") + ".Config",
                       items);
  }

  /// Adapters on random weights would learn nothing.
  std::string pretrained_base() {
    const std::string manager = imports_.use(
        has_specs_ ? "torchtitan.components.checkpoint" : "torchtitan.components.checkpointer",
        "CheckpointManager");
    if (has_specs_)
      return "checkpoint=" + manager + ".Config(enable=True, initial_load_in_hf=True)";
    return "checkpointer=" + manager + ".Config(initial_load_in_hf=True)";
  }

  Words trainer_options() {
    Words items = {has_specs_ ? "model_spec=model" : "model=model", "parallelism=parallelism",
                   "training=" + training(), recompute(), "loss=" + loss()};
    if (has_specs_ && job_.compile) {
      Words options = {"enable=True"};
      if (strategy_.overlap.tp) options.emplace_back("enable_async_tensor_parallel=True");
      items.push_back(
          python_call("compile=" + imports_.use("torchtitan.config", "CompileConfig"), options));
    }
    const char* debug = nullptr;
    if (has_specs_ && setting_.model.experts && job_.force_load_balancing)
      debug = "moe_force_load_balance=True";
    if (!has_specs_ && job_.parameter_cpu_offload)
      debug = R"(distinct_seed_mesh_axes=["pp", "dp_shard"])";
    if (debug != nullptr)
      items.push_back(
          python_call("debug=" + imports_.use("torchtitan.config", "DebugConfig"), {debug}));
    append(items, {"# The learning rate, the steps, the tokenizer and the data are yours to set.",
                   optimizer(), R"(hf_assets_path=environ.get("HF_ASSETS_PATH", "./assets/hf"))",
                   "dataloader=" + data_loader()});
    if (job_.lora_rank > 0) items.push_back(pretrained_base());
    return items;
  }

  const Setting& setting_;
  const Job& job_;
  const Profile& profile_;
  const Strategy& strategy_;
  bool has_specs_;
  PythonImports imports_;
};

}  // namespace

std::string write_recipe(const Setting& setting, const Profile& profile, const Strategy& strategy,
                         const std::optional<ModelSource>& source) {
  return RecipeWriter(setting, profile, strategy).write(source);
}

}  // namespace meshwright::torchtitan
