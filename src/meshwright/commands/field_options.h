#pragma once

#include "meshwright/commands/options.h"
#include "meshwright/parallel/job_fields.h"
#include "meshwright/parallel/strategy_fields.h"

namespace meshwright {

inline constexpr const char* kRankOrderHelp = info_of(&Strategy::rank_order).help;

/// Gives an option the aliases and marks of its field.
inline void describe_field(Option& option, const FieldInfo& info) {
  for (const std::string_view alias : split_words(info.aliases)) option.alias(std::string(alias));
  if (info.shown_as != nullptr) option.shown_as(info.shown_as);
  if (info.is_required) option.required();
}

template <class Target>
void add_field(Options& options, const FieldInfo& info, Target& target) {
  describe_field(options.add(info.option, target, info.help), info);
}

/// --tp, --cp, --pp, --ep, --etp and --dp, for any struct with members of those names.
template <class Sizes>
void add_size_options(Options& options, Sizes& sizes) {
  add_field(options, info_of(&Strategy::tp), sizes.tp);
  add_field(options, info_of(&Strategy::cp), sizes.cp);
  add_field(options, info_of(&Strategy::pp), sizes.pp);
  add_field(options, info_of(&Strategy::ep), sizes.ep);
  add_field(options, info_of(&Strategy::etp), sizes.etp);
  add_field(options, info_of(&Strategy::dp), sizes.dp);
}

}  // namespace meshwright
