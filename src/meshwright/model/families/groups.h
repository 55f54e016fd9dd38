#pragma once

#include <initializer_list>
#include <vector>

#include "meshwright/model/families.h"

// The lists of known families. Their defaults are those of transformers 5.

namespace meshwright {

using Biases = Family::Biases;
using Windows = Family::Windows;

std::vector<Family> dense_families();
std::vector<Family> moe_families();
std::vector<Family> delta_rule_families();
std::vector<Family> convolution_families();
std::vector<Family> sparse_attention_families();
std::vector<Family> mixed_attention_families();

inline std::vector<Family> joined(std::initializer_list<std::vector<Family>> lists) {
  std::vector<Family> all;
  for (const std::vector<Family>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace meshwright
