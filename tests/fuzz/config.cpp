#include "meshwright/model/config.h"

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/commands/saved_model.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace meshwright;
  Model model;
  try {
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    const Json config = Json::parse(decode_text(bytes, "input"), "input");
    model = read_config(JsonField(config, "input"), "model");
  } catch (const Error&) {
    return 0;
  }
  const Json saved = model_to_json(model);
  if (read_model(JsonField(saved, "saved")) != model) std::abort();
  return 0;
}
