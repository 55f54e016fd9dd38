#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/cluster/dumps/dump.h"
#include "meshwright/cluster/topology_json.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace meshwright;
  Topology topology;
  try {
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    topology = parse_topology(decode_text(bytes, "input"), "input").topology;
  } catch (const Error&) {
    return 0;
  }
  // Whatever is accepted must be a sound link graph, which the JSON reader checks.
  const std::string saved = topology_to_json(topology).dump();
  if (parse_topology(saved, "saved").topology != topology) std::abort();
  return 0;
}
