#include "meshwright/model/families.h"

#include <algorithm>

#include "meshwright/base/text.h"
#include "meshwright/model/families/groups.h"

namespace meshwright {
namespace {

const std::vector<Family>& all_families() {
  static const std::vector<Family> families =
      joined({dense_families(), moe_families(), delta_rule_families(), convolution_families(),
              sparse_attention_families(), mixed_attention_families()});
  return families;
}

/// "Qwen3MoeForCausalLM" and "qwen3_moe" both become "qwen3moe".
std::string family_key(std::string_view name) {
  std::string key = to_lower(trim(name));
  std::erase_if(key, [](char letter) { return letter == '_' || letter == '-'; });
  for (const std::string_view head : {"forcausallm", "forconditionalgeneration", "lmheadmodel"}) {
    if (key.ends_with(head)) key.resize(key.size() - head.size());
  }
  return key;
}

}  // namespace

const Family* find_family(std::string_view name) {
  const auto matches = [key = family_key(name)](std::string_view known) {
    return family_key(known) == key;
  };
  for (const Family& family : all_families()) {
    if (matches(family.name) || std::ranges::any_of(family.other_names, matches)) return &family;
  }
  return nullptr;
}

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Family& family : all_families()) names.emplace_back(family.name);
  std::ranges::sort(names);
  return names;
}

}  // namespace meshwright
