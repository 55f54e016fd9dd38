#include "meshwright/frameworks/megatron/read/known_flags.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "meshwright/base/json.h"
#include "meshwright/base/names.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

struct FlagPreset {
  std::string_view name;
  std::string_view text;
};

constexpr FlagPreset kFlagPresets[] = {
#include "presets/flags.inc"
};

struct FlagEffect {
  std::string_view name;
  Bearing bearing;
  std::optional<MemoryReach> reach;
  std::string_view reason;
};

constexpr auto kFlagEffects = std::to_array<FlagEffect>({
    {"faster", Bearing::none, {}, "not modelled, so the job may be faster than predicted"},
    {"slower", Bearing::none, {}, "not modelled, so the job may be slower than predicted"},
    {"growing_batch", Bearing::none, {}, "not modelled, so the prediction is for the full batch"},
    {"fewer_activations", Bearing::less_memory, MemoryReach{.activations = 1},
     "not modelled, so the job will keep fewer activations than predicted, and may be slower"},
    {"more_activations", Bearing::more_memory, MemoryReach{.activations = 1},
     "not modelled, so the job will keep more activations than predicted"},
    {"other_activations", Bearing::memory, MemoryReach{.activations = 1},
     "not modelled, so the job's time and activations will differ from the prediction"},
    {"narrower_state", Bearing::less_memory, MemoryReach{.gradients = 0.5, .optimizer = 0.5},
     "not modelled, so gradients and optimizer state may take less memory than predicted"},
    {"less_state", Bearing::less_memory, MemoryReach{.gradients = 0.5, .optimizer = 1},
     "not modelled here, so the optimizer will take less memory than predicted, and more time"},
    {"wider_state", Bearing::more_memory, MemoryReach{.gradients = 1, .optimizer = 0.5},
     "not modelled, so gradients and optimizer state may take more memory than predicted"},
    {"buffers", Bearing::more_memory, MemoryReach{.weights = 0.25, .activations = 0.1},
     "not modelled, so the job will need a little more memory than predicted"},
    {"frozen", Bearing::less_memory, MemoryReach{.gradients = 1, .optimizer = 1, .activations = 1},
     "frozen weights are treated as trained, so the job will need less time and memory"},
    // The embedding and the head are rarely over a tenth of a model, at eight times their bytes.
    {"more_trained", Bearing::more_memory, MemoryReach{.weights = 0.8},
     "these modules are treated as frozen, so the job will need more memory than predicted"},
    {"other_adapters", Bearing::memory, MemoryReach{.gradients = 1, .optimizer = 1},
     "not modelled, so the job may have other adapters than the prediction counts"},
    {"less_memory",
     Bearing::less_memory,
     {},
     "not modelled here, so the job will need less memory than predicted"},
    {"more_memory",
     Bearing::more_memory,
     {},
     "not modelled here, so the job will need more memory than predicted"},
    {"other_memory",
     Bearing::memory,
     {},
     "not modelled, so time and memory will both differ from the prediction"},
    {"other_model",
     Bearing::everything,
     {},
     "not modelled, so the prediction is for a plain transformer of these sizes, which this may "
     "not be"},
    {"other_split", Bearing::everything, {}, "it splits the job in a way that is not modelled"},
    {"elsewhere", Bearing::everything, {}, "it takes part of the job from where it is not read"},
});

using FlagCatalogue = std::map<std::string, KnownFlag>;

FlagCatalogue read_catalogue(const FlagPreset& preset, FlagOwner owner) {
  const Json json = Json::parse(preset.text, preset.name);
  const JsonField effects = JsonField(json, std::string(preset.name))["flags"];
  FlagCatalogue catalogue;
  for (const std::string& effect : effects.keys()) {
    for (const JsonField& line : effects[effect].items()) {
      const std::string entries = line.text();
      for (const std::string_view entry : split_words(entries)) {
        const std::vector<std::string_view> sides = split(entry, '=');
        const std::vector<std::string_view> parts = split(sides[0], ':');
        catalogue[std::string(parts[0])] = {owner, effect,
                                            std::string(parts.size() > 1 ? parts[1] : ""),
                                            std::string(sides.size() > 1 ? sides[1] : "")};
      }
    }
  }
  return catalogue;
}

const FlagCatalogue& catalogue_of(FlagOwner owner) {
  static const auto catalogues = [] {
    std::map<FlagOwner, FlagCatalogue> all;
    for (const FlagPreset& preset : kFlagPresets) {
      const auto its = parse_name<FlagOwner>(preset.name, "a file of presets/flags");
      all[its] = read_catalogue(preset, its);
    }
    for (auto& [name, flag] : all[FlagOwner::swift]) {
      if (flag.effect != "as_megatron") continue;
      const KnownFlag& original = all[FlagOwner::megatron].at(name);
      flag.effect = original.effect;
      flag.neutral = original.neutral;
    }
    return all;
  }();
  return catalogues.at(owner);
}

/// The launch's own trainer comes first.
std::vector<FlagOwner> owners_for(const Launch& launch) {
  using enum FlagOwner;
  if (launch.dialect == LaunchDialect::swift) return {swift, megatron, mindspeed, forks};
  if (launch.dialect == LaunchDialect::slime) return {slime, megatron, forks};
  if (launch.job.framework == Framework::mindspeed) return {mindspeed, megatron, forks, swift};
  return {megatron, forks, mindspeed, swift};
}

/// Whether one wrong, missing or extra letter, or two letters swapped, turn one into the other.
bool differ_by_a_slip(std::string_view left, std::string_view right) {
  while (!left.empty() && !right.empty() && left.front() == right.front()) {
    left.remove_prefix(1);
    right.remove_prefix(1);
  }
  while (!left.empty() && !right.empty() && left.back() == right.back()) {
    left.remove_suffix(1);
    right.remove_suffix(1);
  }
  // Another number makes another flag: --adam-beta3 is no slip for --adam-beta2.
  if ((std::string(left) += right).find_first_of("0123456789") != std::string::npos) return false;
  const bool swapped =
      left.size() == 2 && right.size() == 2 && left[0] == right[1] && left[1] == right[0];
  return swapped || (left.size() <= 1 && right.size() <= 1);
}

}  // namespace

std::optional<Unmodelled> KnownFlag::consequence(std::string spelling) const {
  const auto found = std::ranges::find(kFlagEffects, effect, &FlagEffect::name);
  if (found == kFlagEffects.end()) return std::nullopt;
  return Unmodelled{std::move(spelling), std::string(found->reason), found->bearing, found->reach};
}

const KnownFlag* find_flag(FlagOwner owner, const std::string& name) {
  const FlagCatalogue& catalogue = catalogue_of(owner);
  auto found = catalogue.find(name);
  if (found == catalogue.end()) found = catalogue.find(name.substr(0, name.find('-')) + "-*");
  return found == catalogue.end() ? nullptr : &found->second;
}

const KnownFlag* find_flag(const Launch& launch, const std::string& name) {
  for (const FlagOwner owner : owners_for(launch)) {
    if (const KnownFlag* flag = find_flag(owner, name)) return flag;
  }
  return nullptr;
}

std::string flag_one_slip_from(const Launch& launch, std::string_view name) {
  // Short names are all near one another.
  constexpr size_t kLeastLetters = 6;
  if (name.size() < kLeastLetters) return "";
  for (const FlagOwner owner : {owners_for(launch).front(), FlagOwner::megatron}) {
    for (const auto& [known, flag] : catalogue_of(owner)) {
      if (differ_by_a_slip(name, known)) return known;
    }
  }
  return "";
}

}  // namespace meshwright
