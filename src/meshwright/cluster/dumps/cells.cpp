#include "meshwright/cluster/dumps/cells.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "meshwright/base/names.h"
#include "meshwright/base/text.h"

namespace meshwright::dumps {
namespace {

/// The number that follows `prefix`, if the word is those two and no more.
std::optional<int> number_after(std::string_view prefix, std::string_view word) {
  if (!word.starts_with(prefix)) return std::nullopt;
  word.remove_prefix(prefix.size());
  int number = 0;
  const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (failure != std::errc() || end != word.data() + word.size() || word[0] == '-') {
    return std::nullopt;
  }
  return number;
}

bool is_pci_address(std::string_view word) {
  constexpr std::string_view kShape = "0000:00:00.0";
  return std::ranges::equal(word, kShape, [](char letter, char shape) {
    if (shape != '0') return letter == shape;
    return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'f');
  });
}

std::optional<Cell> read_fixed_word(std::string_view word) {
  using Kind = Cell::Kind;
  struct Entry {
    std::string_view word;
    Kind kind;
    std::optional<Vendor> vendor;
  };
  static constexpr auto kWords = std::to_array<Entry>({
      {"x", Kind::self},
      {"self", Kind::self},
      {"na", Kind::unknown},
      {"n/a", Kind::unknown},
      {"unk", Kind::unknown},
      {"link", Kind::direct},
      {"soc", Kind::pcie},  // SYS, in older drivers
      {"hccs", Kind::direct, Vendor::ascend},
      {"sio", Kind::direct, Vendor::ascend},
      {"hccs_sw", Kind::switched, Vendor::ascend},
      {"mx", Kind::direct, Vendor::other},
      {"xgmi", Kind::amd_xgmi, Vendor::amd},
      {"pcie", Kind::amd_pcie, Vendor::amd},
      {"ok", Kind::status},
      {"cns", Kind::status},
      {"gns", Kind::status},
      {"tns", Kind::status},
      {"ns", Kind::status},
      {"dr", Kind::status},
      {"u", Kind::status},
  });
  const auto entry = std::ranges::find(kWords, word, &Entry::word);
  if (entry != kWords.end()) return Cell{.kind = entry->kind, .value = 1, .vendor = entry->vendor};
  for (size_t at = 0; at < names_of(PcieDistance{}).size(); ++at) {
    const auto distance = static_cast<PcieDistance>(at);
    if (same_name(word, name_of(distance))) return Cell{.kind = Kind::pcie, .distance = distance};
  }
  return std::nullopt;
}

std::optional<Cell> read_bonded_links(std::string_view word) {
  static constexpr auto kPrefixes = std::to_array<std::pair<std::string_view, Vendor>>(
      {{"nv", Vendor::nvidia}, {"icn", Vendor::ppu}, {"mt", Vendor::other}});
  for (const auto& [prefix, vendor] : kPrefixes) {
    const std::optional<int> links = number_after(prefix, word);
    if (links && *links <= kMostLinksOfAPair) {
      return Cell{.kind = Cell::Kind::bonded, .value = *links, .vendor = vendor};
    }
  }
  return std::nullopt;
}

/// The least is the rate of one link, and the most that of all the pair's links.
std::optional<Cell> read_bandwidth(std::string_view word) {
  const size_t dash = word.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const std::optional<int> least = number_after("", word.substr(0, dash));
  const std::optional<int> most = number_after("-", word.substr(dash));
  if (!least || !most) return std::nullopt;
  // A PCIe pair may show a range too, from one slow lane to all lanes at full rate.
  const bool is_xgmi = *least > 0 && *most % *least == 0 && *most / *least <= kMostLinksOfADevice;
  return Cell{.kind = Cell::Kind::bandwidth, .value = is_xgmi ? *most / *least : 0};
}

}  // namespace

std::optional<Label> read_label(std::string_view word) {
  using Style = Label::Style;
  static constexpr auto kPrefixes =
      std::to_array<std::pair<std::string_view, Style>>({{"gpu", Style::gpu},
                                                         {"ppu", Style::ppu},
                                                         {"npu", Style::npu},
                                                         {"phy-id", Style::npu},
                                                         {"device", Style::device}});
  constexpr int kLargestId = 9999;
  for (const auto& [prefix, style] : kPrefixes) {
    const std::optional<int> id = number_after(prefix, word);
    if (id && *id <= kLargestId) return Label{style, *id};
  }
  if (is_pci_address(word)) return Label{Label::Style::pci_address};
  return std::nullopt;
}

std::optional<Cell> read_cell(std::string_view word) {
  if (const auto number = number_after("", word)) {
    return Cell{.kind = Cell::Kind::number, .value = *number};
  }
  if (auto cell = read_fixed_word(word)) return cell;
  if (auto cell = read_bonded_links(word)) return cell;
  return read_bandwidth(word);
}

}  // namespace meshwright::dumps
