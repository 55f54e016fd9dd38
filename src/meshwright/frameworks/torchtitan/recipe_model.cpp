#include "meshwright/frameworks/torchtitan/recipe_model.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/frameworks/quirks.h"
#include "meshwright/parallel/lora_targets.h"

namespace meshwright::torchtitan {
namespace {

constexpr const char* kTransforms = "torchtitan.config.transform";
constexpr const char* kNoModel =
    "raise NotImplementedError(\"no flavor is this model: set `model` to its config here\")";

class ModelWriter {
 public:
  ModelWriter(const Setting& setting, const Profile& profile, const Strategy& strategy,
              PythonImports& imports)
      : model_(setting.model),
        job_(setting.job),
        strategy_(strategy),
        imports_(imports),
        has_specs_(has_quirk(profile, kModelSpecs)) {}

  /// In 0.3 one call builds the model with all that changes it.
  std::string model_spec(const ModelSource& source) {
    Words items = {python_string(source.flavor), "attn_backend=\"flex\""};
    if (model_.experts) {
      const bool is_plain = job_.dispatcher == Dispatcher::alltoall;
      items.push_back("moe_comm_backend=" +
                      python_string(is_plain ? "standard" : name_of(job_.dispatcher)));
    }
    if (model_.mtp_layers > 0) items.push_back(fmt::format("num_mtp_layers={}", model_.mtp_layers));
    Words converters = quantizers();
    if (job_.lora_rank > 0)
      converters.push_back(
          lora(imports_.use("torchtitan.components.lora", "LoRAConverter") + ".Config"));
    if (!converters.empty()) items.push_back("converters=" + python_list(converters));
    return python_call("model = " + imports_.use(package(source), "model_registry"), items);
  }

  std::string model_config(const ModelSource& source) {
    Words items = {python_string(source.flavor), "parallelism=parallelism"};
    if (!source.is_resized) {
      append(items, {fmt::format("seq_len={}", job_.seq_length),
                     "attn_backend=" + python_string(attention())});
    }
    if (model_.mtp_layers > 0) items.push_back(fmt::format("num_mtp_layers={}", model_.mtp_layers));
    std::string text =
        python_call("model = " + imports_.use(package(source), "build_model_config"), items);
    if (source.is_resized) text += "\n" + resize_statements(model_, job_, attention(), imports_);
    if (is_hybrid()) text += "\nmodel.vision_encoder = None  # Only the text model was planned.";
    return text;
  }

  /// In 0.4 they follow the model.
  Words changes() {
    Words lines;
    if (model_.experts && job_.force_load_balancing) lines.push_back(even_routing());
    Words transforms;
    if (strategy_.cp > 1) transforms.push_back(context_parallelism());
    if (model_.experts && job_.dispatcher != Dispatcher::alltoall)
      transforms.push_back(dispatcher());
    if (strategy_.overlap.tp) {
      transforms.push_back(
          python_call(imports_.use(kTransforms, "AsyncTensorParallelTransform"),
                      {"enable_sequence_parallel=True", "disable_inplace_wgrad_accum=True"}));
    }
    if (job_.lora_rank > 0) transforms.push_back(lora(imports_.use(kTransforms, "LoRATransform")));
    for (const std::string& converter : quantizers())
      lines.push_back(fmt::format("model = {}.build().convert(model)", converter));
    if (!transforms.empty()) {
      lines.push_back(python_call("model = " + imports_.use(kTransforms, "transform_model_config_"),
                                  {"model", python_list(transforms)}));
    }
    return lines;
  }

 private:
  static std::string package(const ModelSource& source) {
    return "torchtitan.models." + source.package;
  }

  bool is_hybrid() const { return package_of(model_) == "qwen3_5"; }

  bool gathers_keys() const {
    return strategy_.cp > 1 && strategy_.cp_comm_type == CpCommType::allgather;
  }
  /// Only FlexAttention can attend to gathered keys.
  std::string_view attention() const { return gathers_keys() ? "flex" : "varlen"; }

  std::string context_parallelism() {
    const std::string module = "torchtitan.models.common.attention";
    Words pairs;
    const auto replace = [&](const std::string& plain, const char* file, const std::string& split) {
      pairs.push_back(fmt::format("{}: {}",
                                  imports_.use(module + (model_.mla ? ".mla" : ""), plain),
                                  imports_.use(module + file, split)));
    };
    const auto has_window = [](const LayerKind& layer) { return layer.window > 0; };
    if (model_.mla) {
      replace("MLAAttention", ".cp_mla",
              gathers_keys() ? "AllGatherKVMLAFlexAttention" : "UlyssesMLAAttention");
    } else if (!gathers_keys()) {
      replace("VarlenInnerAttention", ".cp_attention", "UlyssesVarlenInnerAttention");
    } else {
      replace("FlexInnerAttention", ".cp_attention", "AllGatherKVFlexInnerAttention");
      if (std::ranges::any_of(model_.layers, has_window)) {
        replace("SlidingWindowFlexInnerAttention", ".cp_attention",
                "AllGatherKVSlidingWindowFlexInnerAttention");
      }
    }
    return python_call(imports_.use(kTransforms, "ContextParallelTransform"),
                       {fmt::format("inner_attention_map={{{}}}", join(pairs, ", "))});
  }

  std::string dispatcher() {
    const char* kind =
        job_.dispatcher == Dispatcher::deepep ? "DeepEPTokenDispatcher" : "HybridEPTokenDispatcher";
    const int64_t tokens =
        int64_t{strategy_.micro_batch} * job_.seq_length / (int64_t{strategy_.cp} * strategy_.tp);
    return python_call(
        imports_.use(kTransforms, "TokenDispatcherTransform"),
        {"dispatcher=" + imports_.use("torchtitan.models.common.moe.token_dispatcher", kind),
         fmt::format("num_max_tokens_per_rank={}", tokens)});
  }

  std::string even_routing() {
    for (const char* name : {"MoE", "RoundRobinTokenChoiceTopKRouter", "TokenChoiceTopKRouter"})
      imports_.use("torchtitan.models.common.moe", name);
    imports_.use("dataclasses", "fields");
    return R"(# Even routing is for benchmarks: take this out to train.
for _, moe, _, _ in model.traverse(MoE.Config):
    kept = {f.name: getattr(moe.router, f.name) for f in fields(TokenChoiceTopKRouter.Config)}
    moe.router = RoundRobinTokenChoiceTopKRouter.Config(**kept))";
  }

  /// The head and the routers stay in bf16.
  Words quantizers() {
    if (job_.precision == Precision::bf16) return {};
    const std::string module = has_specs_ ? "torchtitan.components.quantization" : kTransforms;
    const auto converter = [&](const std::string& name, Words items) {
      if (has_specs_)
        items.push_back(fmt::format("model_compile_enabled={}", python_bool(job_.compile)));
      return python_call(imports_.use(module, name + "Converter") + ".Config", items);
    };
    Words converters;
    if (job_.precision == Precision::fp8 || job_.precision == Precision::fp8_mlp) {
      Words left_out = {"lm_head", "router.gate"};
      if (job_.precision == Precision::fp8_mlp) left_out.emplace_back("attention");
      converters.push_back(converter("Float8Linear", {"filter_fqns=" + python_strings(left_out)}));
      if (model_.experts) converters.push_back(converter("Float8GroupedExperts", {}));
      return converters;
    }
    const std::string format = job_.precision == Precision::nvfp4 ? "NVFP4" : "MXFP8";
    const Words linears = {"attention.", "shared_experts", "feed_forward.w"};
    converters.push_back(converter(format + "Linear", {"fqns=" + python_strings(linears)}));
    if (model_.experts) {
      converters.push_back(converter(format + (has_specs_ ? "GroupedExperts" : "GroupedLinear"),
                                     {"pad_multiple=128"}));
    }
    return converters;
  }

  std::string lora(const std::string& head) const {
    Words targets;
    if (is_adapted(job_, LoraTarget::q_proj)) {
      const Words queries =
          model_.mla && model_.mla->q_lora_rank > 0 ? Words{"wq_a", "wq_b"} : Words{"wq"};
      const Words plain = is_hybrid() ? Words{"wq", "wk", "wv"} : Words{"wqkv"};
      append(targets, model_.mla ? queries : plain);
      if (model_.mla) append(targets, {"wkv_a", "wkv_b"});
    }
    if (is_adapted(job_, LoraTarget::o_proj)) targets.emplace_back("wo");
    if (is_adapted(job_, LoraTarget::up_proj))
      append(targets, has_specs_ ? Words{"w1", "w3"} : Words{"w13"});
    if (is_adapted(job_, LoraTarget::down_proj)) targets.emplace_back("w2");
    if (is_hybrid() && adapts_every_linear(job_)) {
      append(targets, {"in_proj_q", "in_proj_k", "in_proj_v", "in_proj_z", "in_proj_a", "in_proj_b",
                       "out_proj"});
    }
    return python_call(head, {fmt::format("rank={}", job_.lora_rank),
                              fmt::format("alpha={}.0", 2 * job_.lora_rank),
                              "target_modules=" + python_strings(targets)});
  }

  const Model& model_;
  const Job& job_;
  const Strategy& strategy_;
  PythonImports& imports_;
  bool has_specs_;
};

}  // namespace

std::string model_statements(const Setting& setting, const Profile& profile,
                             const Strategy& strategy, const std::optional<ModelSource>& source,
                             PythonImports& imports) {
  ModelWriter writer(setting, profile, strategy, imports);
  if (has_quirk(profile, kModelSpecs)) return source ? writer.model_spec(*source) : kNoModel;
  Words lines = {source ? writer.model_config(*source) : kNoModel};
  append(lines, writer.changes());
  return join(lines, "\n");
}

}  // namespace meshwright::torchtitan
