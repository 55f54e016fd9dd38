#include "meshwright/frameworks/megatron/read/dialect_terms.h"

#include <algorithm>
#include <array>
#include <utility>

#include "meshwright/frameworks/megatron/read/known_flags.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

std::optional<FlagName> swift_option(const std::string& name) {
  std::vector<FlagName> names = other_flag_names(name);
  names.insert(names.begin(), {name});
  if (name == "no-moe-grouped-gemm") names = {{"moe-grouped-gemm", true}};
  for (const FlagName& other : names) {
    if (find_flag(FlagOwner::swift, other.name) != nullptr)
      return FlagName{"--" + with_underscores(other.name), other.is_negated};
  }
  return std::nullopt;
}

/// A key that the launch lacks goes beside those of the parallel sizes.
FlagName key_beside_sizes(const Launch& launch, const std::string& name) {
  const std::vector<FlagName> others = other_flag_names(name);
  const auto positive = std::ranges::find(others, true, &FlagName::is_negated);
  const FlagName key = positive == others.end() ? FlagName{name} : *positive;
  for (const auto& [ours, size] : kShortOptions) {
    const auto written = launch.spellings.find(std::string(size));
    if (written == launch.spellings.end()) continue;
    const std::string& path = written->second;
    return {path.substr(0, path.rfind('.') + 1) + with_underscores(key.name), key.is_negated};
  }
  return {with_underscores(key.name), key.is_negated};
}

std::string term_for(const Launch& launch, std::string name, bool is_dropped) {
  if (name == "vpp") return "VPP";
  if (!name.starts_with('-')) name = flag_of_option(name);
  // Options of `check` itself are no trainer's.
  if (find_flag(FlagOwner::megatron, name) == nullptr) return "--" + name;
  const std::optional<FlagName> option = option_in_dialect(launch, name);
  if (!option) return "--" + name;
  if (launch.dialect == LaunchDialect::swift && is_dropped && name == "recompute-granularity")
    return "recompute with " + option->name + " none";
  return option->is_negated ? option->name + " false" : option->name;
}

}  // namespace

std::optional<FlagName> option_in_dialect(const Launch& launch, const std::string& name) {
  if (const auto written = launch.spellings.find(name); written != launch.spellings.end()) {
    const std::string& key = written->second;
    return FlagName{key, megatron_flag_name(key.substr(key.rfind('.') + 1)).is_negated};
  }
  if (launch.dialect == LaunchDialect::swift) return swift_option(name);
  if (launch.dialect == LaunchDialect::keys) return key_beside_sizes(launch, name);
  return FlagName{"--" + name};
}

std::string in_megatron_terms(const Launch& launch, std::string text) {
  // Transformer Engine takes only its own spelling.
  if (text == "use --cp-comm-type allgather") text = "use --cp-comm-type all_gather";
  // A command of ours that a fix ends in keeps its options.
  for (size_t at = text.find("--"); at < text.find("meshwright "); at = text.find("--", at)) {
    const size_t end =
        std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-", at), text.size());
    const bool is_dropped = std::string_view(text).substr(0, at).ends_with("drop ");
    const std::string term = term_for(launch, text.substr(at + 2, end - at - 2), is_dropped);
    text.replace(at, end - at, term);
    at += term.size();
  }
  return text;
}

}  // namespace meshwright
