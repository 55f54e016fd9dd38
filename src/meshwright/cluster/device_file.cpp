#include "meshwright/cluster/device_file.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/files.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/cluster/device_figures.h"
#include "meshwright/cluster/topology_json.h"

namespace meshwright {
namespace {

constexpr int kDeviceFormatVersion = 1;

struct DevicePreset {
  std::string_view name;
  std::string_view text;
};

constexpr DevicePreset kDevicePresets[] = {
#include "presets/devices.inc"
};

/// What a short name means.
constexpr std::pair<std::string_view, std::string_view> kUsualCards[] = {
    {"v100", "v100-sxm"},  {"a100", "a100-80g"},        {"h100", "h100-sxm"},
    {"h200", "h200-sxm"},  {"b200", "b200-sxm"},        {"b300", "b300-sxm"},
    {"4090", "rtx-4090"},  {"5090", "rtx-5090"},        {"910b", "ascend-910b"},
    {"910c", "ascend-a3"}, {"ascend-910c", "ascend-a3"}};

std::optional<Device> find_built_in(std::string_view name) {
  name = trim(name);
  for (const auto& [short_name, usual] : kUsualCards) {
    if (same_name(name, short_name)) name = usual;
  }
  for (const DevicePreset& preset : kDevicePresets) {
    if (!same_name(name, preset.name)) continue;
    const Json file = Json::parse(preset.text, preset.name);
    return read_device(JsonField(file, std::string(preset.name)));
  }
  return std::nullopt;
}

std::vector<std::string> keys_of(std::string_view section, std::vector<std::string> keys) {
  for (const DeviceFigure& figure : device_figures()) {
    if (figure.section == section) keys.emplace_back(figure.key);
  }
  return keys;
}

void require_known_format(const JsonField& file) {
  const auto field = file.find("format_version");
  const int version = field ? field->count(1, INT32_MAX) : kDeviceFormatVersion;
  if (version > kDeviceFormatVersion) {
    throw Error(fmt::format("{} is a device file of format {}, but this release reads up to {}",
                            file.where(), version, kDeviceFormatVersion),
                "upgrade Meshwright");
  }
  file.allow_only(
      keys_of("", {"format_version", "name", "base", "vendor", "has_bf16", "compute_units",
                   "nvlink_domain", "kernels", "interconnect", "node", "accuracy", "sources"}));
  if (const auto kernels = file.find("kernels")) kernels->allow_only(keys_of("kernels", {}));
  if (const auto links = file.find("interconnect")) {
    links->allow_only(keys_of("interconnect", {"in_switch_reduction"}));
  }
}

/// The built-in device that the file starts from, less what holds for that device alone.
Device read_base(const JsonField& base) {
  const std::string name = base.text();
  std::optional<Device> device = find_built_in(name);
  if (!device) {
    throw Error(fmt::format("{} is {}, which is no built-in device", base.where(), excerpt(name)),
                suggest_name(name, built_in_devices()));
  }
  device->accuracy = {};
  for (auto& [key, source] : device->sources) {
    if (!source.starts_with("guess")) source = "as " + device->name;
  }
  return *device;
}

void read_figures(const JsonField& file, bool has_base, Device& device) {
  for (const DeviceFigure& figure : device_figures()) {
    const bool required = !has_base && figure.evidence == Evidence::data_sheet && figure.least > 0;
    std::optional<JsonField> holder = file;
    if (!figure.section.empty()) {
      holder = required ? file[figure.section] : file.find(figure.section);
    }
    if (!holder || !(required || holder->find(figure.key))) continue;
    figure.in(device) = (*holder)[figure.key].real(figure.least, figure.most);
    device.sources.erase(std::string(figure.key));
  }
}

Json node_to_json(const Topology& node) {
  const int links = node.via_switch[0].back();
  if (node == Topology::switched(node.size(), links)) {
    return Json::Object{{"devices", node.size()}, {"switch_links", links}};
  }
  return topology_to_json(node);
}

Accuracy read_accuracy(const JsonField& field) {
  Accuracy accuracy{.runs = field["runs"].count(0, INT32_MAX),
                    .mean_error = field["mean_error"].real(0, 1e9),
                    .worst_error = field["worst_error"].real(0, 1e9),
                    .method = field["method"].text()};
  if (const auto traits = field.find("calibrated_to")) {
    for (const JsonField& trait : traits->items()) accuracy.calibrated_to.push_back(trait.text());
  }
  return accuracy;
}

Json accuracy_to_json(const Accuracy& accuracy) {
  Json json = Json::Object{{"runs", accuracy.runs},
                           {"mean_error", accuracy.mean_error},
                           {"worst_error", accuracy.worst_error},
                           {"method", accuracy.method}};
  if (!accuracy.calibrated_to.empty()) json.set("calibrated_to", accuracy.calibrated_to);
  return json;
}

Json section_to_json(Device device, std::string_view section, Json object = {}) {
  for (const DeviceFigure& figure : device_figures()) {
    if (figure.section == section) object.set(figure.key, figure.in(device));
  }
  return object;
}

}  // namespace

std::vector<std::string> built_in_devices() {
  std::vector<std::string> names;
  for (const DevicePreset& preset : kDevicePresets) names.emplace_back(preset.name);
  return names;
}

Device load_device(const std::string& name_or_path) {
  if (std::optional<Device> device = find_built_in(name_or_path)) return *device;
  std::error_code ignored;
  const bool is_path = name_or_path == "-" || to_lower(name_or_path).ends_with(".json") ||
                       name_or_path.find('/') != std::string::npos ||
                       std::filesystem::exists(name_or_path, ignored);
  if (!is_path) {
    throw Error(
        fmt::format("--device {} is neither a built-in device nor a file", excerpt(name_or_path)),
        suggest_name(name_or_path, built_in_devices()));
  }
  const std::string source = source_name(name_or_path);
  const Json file = Json::parse(read_text_file(name_or_path), source);
  return read_device(JsonField(file, source));
}

Device read_device(const JsonField& file) {
  require_known_format(file);
  const std::optional<JsonField> base = file.find("base");
  Device device = base ? read_base(*base) : Device();
  device.name = file["name"].text();
  read_figures(file, base.has_value(), device);
  if (!base || file.find("node")) device.node = read_topology(file["node"]);

  if (const auto field = file.find("vendor")) {
    device.vendor = parse_name<Vendor>(field->text(), field->where());
  }
  if (const auto field = file.find("has_bf16")) device.has_bf16 = field->boolean();
  if (const auto field = file.find("compute_units"))
    device.compute_units = field->count(1, 1 << 16);
  if (const auto field = file.find("nvlink_domain"))
    device.nvlink_domain = field->count(0, limits::kDevicesPerNode);
  if (const auto links = file.find("interconnect"); links && links->find("in_switch_reduction")) {
    device.interconnect.in_switch_reduction = (*links)["in_switch_reduction"].boolean();
  }
  if (const auto field = file.find("accuracy")) device.accuracy = read_accuracy(*field);
  if (const auto sources = file.find("sources")) {
    for (const std::string& key : sources->keys()) device.sources[key] = (*sources)[key].text();
  }
  return device;
}

Json device_to_json(const Device& device) {
  Json file = section_to_json(device, "",
                              Json::Object{{"format_version", kDeviceFormatVersion},
                                           {"name", device.name},
                                           {"vendor", name_of(device.vendor)}});
  file.set("has_bf16", device.has_bf16).set("compute_units", device.compute_units);
  if (device.nvlink_domain > 0) file.set("nvlink_domain", device.nvlink_domain);
  file.set("kernels", section_to_json(device, "kernels"));
  file.set("interconnect",
           section_to_json(device, "interconnect")
               .set("in_switch_reduction", device.interconnect.in_switch_reduction));
  file.set("node", node_to_json(device.node));
  if (device.accuracy.runs > 0) file.set("accuracy", accuracy_to_json(device.accuracy));
  return file.set("sources", Json::Object(device.sources.begin(), device.sources.end()));
}

}  // namespace meshwright
