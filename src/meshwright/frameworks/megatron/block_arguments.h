#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "meshwright/frameworks/arg_list.h"
#include "meshwright/frameworks/megatron/stack.h"

// The flags for what a model's layers list, beyond attention, an MLP and experts.

namespace meshwright {

/// The flags that describe a model, and what they fail to say of it.
struct ModelArgs : ArgList {
  const Profile& profile;
  const Architecture& architecture;
  Stack stack;
  Stages layout;
  std::vector<std::string> unsaid;  ///< Each completes "this model's ...".

  template <class... Values>
  void miss_if(bool missed, fmt::format_string<const Values&...> feature, const Values&... values) {
    if (!missed) return;
    std::string text = fmt::format(feature, values...);
    if (std::ranges::count(unsaid, text) == 0) unsaid.push_back(std::move(text));
  }
};

/// One number a layer, as the Python expression that Megatron evaluates: `([0]*3+[1]*58)`.
std::string pattern_expression(const std::vector<int>& pattern);

/// The model as the flags of a plain transformer must state it, beside those of its blocks.
Model plain_part(const Model& model, const ModelArgs& args);
/// Whether any attention rotates its queries and keys, or would in Megatron.
bool needs_rotary(const Architecture& architecture);
void add_listed_block_args(ModelArgs& args, const Model& model);

/// Those that choose the blocks' kernels.
void add_block_kernel_args(ArgList& args, const Setting& setting, const Profile& profile);
/// The script to run, and the libraries that the blocks need.
std::vector<std::string> block_notes(const Setting& setting, const Profile& profile);

}  // namespace meshwright
