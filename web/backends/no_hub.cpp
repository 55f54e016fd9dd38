// In place of model/hub.cpp: a page has no Hugging Face cache, and makes no requests.

#include "meshwright/base/error.h"
#include "meshwright/model/hub.h"

namespace meshwright {

std::optional<std::filesystem::path> cached_hub_config(const std::string& /*id*/) {
  return std::nullopt;
}

std::string download_hub_config(const std::string& /*id*/) {
  throw Error("this page never uses the network",
              "download config.json from the model's files on the hub, and drop it on this page");
}

}  // namespace meshwright
