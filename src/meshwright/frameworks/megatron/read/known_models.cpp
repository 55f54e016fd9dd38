#include "meshwright/frameworks/megatron/read/known_models.h"

#include <algorithm>

#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/model_arguments.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/model/config.h"

namespace meshwright {

std::optional<Model> recognise_model(const Model& model, const Profile& profile) {
  const std::vector<std::string> args = megatron_model_args(model, profile);
  for (const std::string& name : built_in_models()) {
    Model known = load_model(name);
    known.mtp_layers = model.mtp_layers;
    // How it is balanced is a choice of the run.
    if (known.experts && model.experts) {
      known.experts->aux_loss_coeff = model.experts->aux_loss_coeff;
      known.experts->aux_loss_is_mean = model.experts->aux_loss_is_mean;
      known.experts->aux_loss_by_sequence = model.experts->aux_loss_by_sequence;
    }
    if (known.num_layers() != model.num_layers() || megatron_model_args(known, profile) != args)
      continue;
    known.learned_positions = model.learned_positions;
    return known;
  }
  return std::nullopt;
}

std::optional<Model> model_named_by(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  Words parts = name_parts(file_name_of(path));
  std::erase_if(parts, [](const std::string& part) {
    return part == "meta" || part == "instruct" || part == "chat" || part == "base" ||
           part == "it" || part == "hf";
  });
  for (const std::string& name : built_in_models()) {
    if (name_parts(name) == parts) return load_model(name);
  }
  return std::nullopt;
}

}  // namespace meshwright
