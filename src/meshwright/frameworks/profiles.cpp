#include "meshwright/frameworks/profiles.h"

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/frameworks.h"
#include "meshwright/frameworks/quirks.h"

namespace meshwright {

void for_each_member(MaybeConst<Capabilities> auto& can, auto visit) {
  visit("replicate_kv_heads", can.replicate_kv_heads);
  visit("separate_mtp_stage", can.separate_mtp_stage);
  visit("recompute_shared_experts", can.recompute_shared_experts);
  visit("overlap_param_gather", can.overlap_param_gather);
  visit("overlap_p2p", can.overlap_p2p);
  visit("overlap_ep", can.overlap_ep);
  visit("overlap_sharded_muon", can.overlap_sharded_muon);
  visit("overlap_replicated_muon", can.overlap_replicated_muon);
  visit("swap_optimizer", can.swap_optimizer);
  visit("schedules", can.schedules);
  visit("micro_batch_groups", can.micro_batch_groups);
  visit("overlap_exchanges_in_v", can.overlap_exchanges_in_v);
  visit("cuda_graphs", can.cuda_graphs);
  visit("capture_dropless_steps", can.capture_dropless_steps);
  visit("hybridep", can.hybridep);
  visit("delay_wgrad", can.delay_wgrad);
  visit("hierarchical_cp", can.hierarchical_cp);
  visit("fp8_recipes", can.fp8_recipes);
  visit("quantized_parameters", can.quantized_parameters);
  visit("narrow_moments", can.narrow_moments);
  visit("dp_shardings", can.dp_shardings);
  visit("usual_dp_shardings", can.usual_dp_shardings);
  visit("shard_over_some_replicas", can.shard_over_some_replicas);
  visit("keep_gathered", can.keep_gathered);
  visit("deepspeed", can.deepspeed);
  visit("lora", can.lora);
  visit("nf4", can.nf4);
  visit("pack_sequences", can.pack_sequences);
  visit("chunk_loss", can.chunk_loss);
  visit("compile", can.compile);
  visit("offload_optimizer", can.offload_optimizer);
  visit("offload_optimizer_in_part", can.offload_optimizer_in_part);
  visit("offload_parameters", can.offload_parameters);
  visit("offload_activations", can.offload_activations);
  visit("recompute_modules", can.recompute_modules);
  visit("recompute_per_op", can.recompute_per_op);
  visit("recompute_some_layers", can.recompute_some_layers);
  visit("block_recompute_modules", can.block_recompute_modules);
  visit("cp_comm_types", can.cp_comm_types);
}

void for_each_member(MaybeConst<Runtime> auto& runtime, auto visit) {
  visit("has_fused_kernels", runtime.has_fused_kernels);
  visit("autocast", runtime.autocast);
  visit("pads_vocabulary", runtime.pads_vocabulary);
  visit("overlaps_tp_beside_mla", runtime.overlaps_tp_beside_mla);
  visit("widens_gradients", runtime.widens_gradients);
  visit("widens_frozen_shards", runtime.widens_frozen_shards);
  visit("bucket_mib", runtime.bucket_mib);
  visit("bucket_parameters", runtime.bucket_parameters);
  visit("bucket_parameters_per_replica", runtime.bucket_parameters_per_replica);
  visit("always_buckets", runtime.always_buckets);
  visit("scatters_for_adam", runtime.scatters_for_adam);
  visit("scatters_for_muon", runtime.scatters_for_muon);
  visit("shards_whole_parameters", runtime.shards_whole_parameters);
  visit("muon", runtime.muon);
  visit("retains_graph", runtime.retains_graph);
  visit("joins_pipeline_ranks", runtime.joins_pipeline_ranks);
  visit("swap_chunks", runtime.swap_chunks);
  visit("resident_swap_chunks", runtime.resident_swap_chunks);
  visit("exposed_swap_share", runtime.exposed_swap_share);
  visit("swaps_adam_beside_muon", runtime.swaps_adam_beside_muon);
  visit("prefill_ring_setup_us", runtime.prefill_ring_setup_us);
  visit("decode_ring_setup_us", runtime.decode_ring_setup_us);
  visit("sharder", runtime.sharder);
  visit("root_holds_ends", runtime.root_holds_ends);
  visit("defers_all_reduce", runtime.defers_all_reduce);
  visit("frees_gradients", runtime.frees_gradients);
  visit("copies_gradients_to_buckets", runtime.copies_gradients_to_buckets);
  visit("separate_projections", runtime.separate_projections);
  visit("has_fused_norm", runtime.has_fused_norm);
  visit("always_compiles", runtime.always_compiles);
  visit("per_op_keeps_every_gemm", runtime.per_op_keeps_every_gemm);
  visit("keeps_logits", runtime.keeps_logits);
  visit("loss_chunks", runtime.loss_chunks);
  visit("attention_kernel", runtime.attention_kernel);
  visit("recompute_stops_early", runtime.recompute_stops_early);
  visit("logit_metrics", runtime.logit_metrics);
  visit("balances_round_robin", runtime.balances_round_robin);
}

void for_each_member(MaybeConst<RunDefaults> auto& usual, auto visit) {
  visit("fused_kernels", usual.fused_kernels);
  visit("grad_reduce_in_bf16", usual.grad_reduce_in_bf16);
  visit("overlap_grad_reduce", usual.overlap_grad_reduce);
  visit("dropout", usual.dropout);
  visit("gather_logits", usual.gather_logits);
  visit("scatter_pipeline_tensors", usual.scatter_pipeline_tensors);
  visit("ends_count_as_layers", usual.ends_count_as_layers);
  visit("root_holds_ends", usual.root_holds_ends);
  visit("attention_kernel", usual.attention_kernel);
}

void for_each_member(MaybeConst<Profile> auto& profile, auto visit) {
  visit("framework", profile.framework);
  visit("version", profile.version);
  visit("covers_later_versions", profile.covers_later_versions);
  visit("title", profile.title);
  visit("how_to_run", profile.how_to_run);
  visit("usual_for", profile.usual_for);
  visit("can", profile.can);
  visit("runtime", profile.runtime);
  visit("costs", profile.costs);
  visit("run_defaults", profile.run_defaults);
}

namespace {

struct ProfilePreset {
  std::string_view name;
  std::string_view text;
};

constexpr ProfilePreset kProfilePresets[] = {
#include "presets/frameworks.inc"
};

Profile read_profile(std::string_view name) {
  const auto preset = std::ranges::find(kProfilePresets, name, &ProfilePreset::name);
  if (preset == std::end(kProfilePresets))
    throw Error(fmt::format("there is no profile {}", name), "correct the base");
  const Json json = Json::parse(preset->text, name);
  const JsonField file(json, std::string(name));
  const std::optional<JsonField> base = file.find("base");
  Profile profile = base ? read_profile(base->text()) : Profile();
  profile.name = name;
  profile.version.clear();
  read_member(file, profile);
  profile.quirks = read_quirks(file, std::move(profile.quirks));
  profile.rules = code_of(profile.framework).rules;
  return profile;
}

/// For ordering: {0, 21} of "0.21".
std::vector<int64_t> version_numbers(std::string_view version) {
  std::vector<int64_t> numbers;
  for (const std::string_view part : split(version, '.'))
    numbers.push_back(to_count(part).value_or(0));
  return numbers;
}

/// Also as pip and git write it: 0.18.2, v0.18.2 or core_v0.18.2.
bool names_version(std::string_view given, const Profile& profile) {
  for (const std::string_view prefix : {"core_", "v", "r"}) {
    if (given.starts_with(prefix)) given.remove_prefix(prefix.size());
  }
  if (profile.covers_later_versions)
    return version_numbers(given) >= version_numbers(profile.version);
  const std::string stem = profile.version + ".";
  return given == profile.version ||
         (given.starts_with(stem) && given.find_first_of("0123456789", stem.size()) == stem.size());
}

}  // namespace

const std::vector<Profile>& all_profiles() {
  static const std::vector<Profile> profiles = [] {
    std::vector<Profile> all;
    for (const ProfilePreset& preset : kProfilePresets) all.push_back(read_profile(preset.name));
    return all;
  }();
  return profiles;
}

const Profile& profile_of(const Job& job) {
  const std::string wanted = to_lower(trim(job.framework_version));
  const Profile* chosen = nullptr;
  Words known;
  for (const Profile& profile : all_profiles()) {
    if (profile.framework != job.framework || profile.version.empty()) continue;
    known.push_back(profile.version);
    if (wanted.empty() ? has_quirk(profile, "only by name") : !names_version(wanted, profile))
      continue;
    if (chosen == nullptr || version_numbers(profile.version) > version_numbers(chosen->version))
      chosen = &profile;
  }
  if (chosen != nullptr) return *chosen;
  throw Error(fmt::format("--framework-version is {}, which is no known version of {}",
                          excerpt(job.framework_version), name_of(job.framework)),
              fmt::format("use {}", join(known, ", ")));
}

const Profile& find_trainer(std::string_view name, std::string_view what) {
  Words names;
  for (const Profile& profile : all_profiles()) names.push_back(profile.name);
  return all_profiles()[find_name(name, names, what)];
}

Framework framework_for(const Device& device, Framework preferred) {
  if (preferred != Job().framework) return preferred;
  for (const Profile& profile : all_profiles()) {
    if (std::ranges::count(profile.usual_for, device.vendor) > 0) return profile.framework;
  }
  return preferred;
}

}  // namespace meshwright
