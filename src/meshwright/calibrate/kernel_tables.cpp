#include "meshwright/calibrate/kernel_tables.h"

#include <algorithm>
#include <array>
#include <optional>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/base/units.h"
#include "meshwright/calibrate/table_cells.h"

namespace meshwright {
namespace {

struct TableHeader {
  size_t line;
  char separator;
  Cells columns;
  char decimal_mark = '.';

  std::optional<size_t> find(std::string_view name) const {
    const auto found = std::ranges::find_if(columns, [&](std::string_view cell) {
      std::string joined(cell);
      std::ranges::replace(joined, ' ', '_');
      return same_name(joined, name);
    });
    if (found == columns.end()) return std::nullopt;
    return found - columns.begin();
  }
  std::string_view unit() const { return find("microseconds") ? "microseconds" : "milliseconds"; }
};

std::optional<TableHeader> find_table_header(const std::vector<std::string_view>& lines) {
  // A spreadsheet may put a title above it.
  constexpr size_t kMostTitleLines = 20;
  for (size_t line = 0; line < std::min(lines.size(), kMostTitleLines); ++line) {
    for (const char separator : {',', ';', '\t', '|'}) {
      const TableHeader header{line, separator, split_cells(lines[line], separator)};
      if (header.columns.size() > 1 && header.find(header.unit())) return header;
    }
  }
  return std::nullopt;
}

class TableRow {
 public:
  TableRow(const TableHeader& header, Cells cells, std::string place)
      : header_(header), cells_(std::move(cells)), place_(std::move(place)) {}

  void add_to(MeasurementSet& into) const {
    const std::string device(header_.find("device") ? text("device") : "");
    const std::string_view unit = header_.unit();
    const double time = parse_real(number(unit), where(unit));
    require_real_in(time, 1e-9, 1e15, where(unit));
    const double seconds = time * kMicro * (unit == "milliseconds" ? 1000 : 1);
    if (header_.find("collective")) {
      const bool shifts = same_name(text("collective"), "send_recv");
      into.collectives.push_back(
          {device,
           shifts ? Collective::ring_shift
                  : parse_name<Collective>(text("collective"), where("collective")),
           count("ranks", limits::kDevices), count("nodes", limits::kDevices),
           integer("bytes", int64_t{1} << 50), seconds});
    } else if (header_.find("seq")) {
      add_attention(device, seconds, into);
    } else {
      using enum NumberFormat;
      constexpr std::array kFormats = {bf16, bf16, fp8, fp8_block, mxfp8, nvfp4};
      const NumberFormat format = kFormats.at(find_name(
          text("dtype"), {"bf16", "fp16", "fp8", "fp8_block", "mxfp8", "nvfp4"}, where("dtype")));
      into.products.push_back({device, format == fp8, count("m"), count("n"), count("k"), seconds,
                               has_block_scales(format) ? std::optional(format) : std::nullopt});
    }
  }

 private:
  void add_attention(const std::string& device, double seconds, MeasurementSet& into) const {
    if (header_.find("dtype") &&
        find_name(text("dtype"), {"fp8", "bf16", "fp16"}, where("dtype")) == 0) {
      const std::string warning = "attention in fp8 is not modelled, so its rows are left out";
      if (std::ranges::count(into.warnings, warning) == 0) into.warnings.push_back(warning);
      return;
    }
    const auto if_given = [&](std::string_view column) {
      return header_.find(column) && !text(column).empty() && to_real(number(column)) != 0
                 ? count(column, limits::kSequenceLength)
                 : 0;
    };
    into.attention.push_back({device, count("batch"), count("seq", limits::kSequenceLength),
                              count("heads"), count("kv_heads"), count("head_dim"), seconds,
                              if_given("v_head_dim"), if_given("window")});
  }

  std::string where(std::string_view column) const { return fmt::format("{}: {}", place_, column); }

  std::string_view text(std::string_view column) const {
    const std::optional<size_t> index = header_.find(column);
    if (!index) {
      throw Error(fmt::format("{}: the table has no column {}", place_, column),
                  "give the columns dtype,m,n,k or batch,seq,heads,kv_heads,head_dim or "
                  "collective,ranks,nodes,bytes, beside microseconds");
    }
    return cells_[*index];
  }

  std::string number(std::string_view column) const {
    return plain_number(text(column), header_.decimal_mark);
  }

  int64_t integer(std::string_view column, int64_t most) const {
    const int64_t value = parse_count(number(column), where(column));
    require_count_in(value, 1, most, where(column));
    return value;
  }

  int count(std::string_view column, int most = limits::kDimension) const {
    return static_cast<int>(integer(column, most));
  }

  const TableHeader& header_;
  Cells cells_;
  std::string place_;
};

}  // namespace

bool is_kernel_table(std::string_view text) {
  return find_table_header(split(text, '\n')).has_value();
}

void read_kernel_table(std::string_view text, const std::string& source, MeasurementSet& into) {
  const std::vector<std::string_view> lines = split(text, '\n');
  std::optional<TableHeader> header = find_table_header(lines);
  if (!header) throw Error(source + " has no column named microseconds", "add a header line");
  std::vector<TableRow> rows;
  Cells times;
  for (size_t line = header->line + 1; line < lines.size(); ++line) {
    Cells cells = split_cells(lines[line], header->separator);
    if (std::ranges::all_of(cells, &std::string_view::empty) || cells[0].starts_with('#') ||
        cells[0].starts_with("```") || same_name(cells[0], "total"))
      continue;
    std::string place = fmt::format("{}, line {}", source, line + 1);
    while (cells.size() > header->columns.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() != header->columns.size()) {
      throw Error(
          fmt::format("{} has {} cells, but the header has {}", place, cells.size(),
                      header->columns.size()),
          "correct that line; where commas separate cells, a number needs a point or quotes");
    }
    // Tables that were joined repeat their header.
    if (cells == header->columns) continue;
    times.push_back(cells[header->find(header->unit()).value_or(0)]);
    rows.emplace_back(*header, std::move(cells), std::move(place));
  }
  if (rows.empty()) throw Error(source + " has a header but no rows", "add the measured times");
  header->decimal_mark = decimal_mark_of(times, fmt::format("{}: {}", source, header->unit()));
  for (const TableRow& row : rows) row.add_to(into);
}

}  // namespace meshwright
