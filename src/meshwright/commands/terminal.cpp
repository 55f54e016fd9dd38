#include "meshwright/commands/terminal.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

std::vector<std::string> wrap_words(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  for (const std::string_view word : split_words(text)) {
    if (!lines.back().empty() && lines.back().size() + 1 + word.size() > width)
      lines.emplace_back();
    lines.back().append(lines.back().empty() ? "" : " ").append(word);
  }
  return lines;
}

}  // namespace

std::string Terminal::paint(std::string_view text, Tone tone) const {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](unsigned char code) { return code < 0x20 || code == 0x7F; }, '?');
  if (!colour_ || tone == Tone::plain) return shown;
  constexpr std::array kAnsiCodes = {"0", "1", "1;32", "1;31", "1;33", "2"};
  return fmt::format("\x1b[{}m{}\x1b[0m", kAnsiCodes[static_cast<size_t>(tone)], shown);
}

void Terminal::line(std::string_view text, Tone tone) {
  text_ += paint(text, tone) + '\n';
}

void Terminal::paragraph(std::string_view text, Tone tone) {
  for (const std::string& wrapped : wrap_words(text, kWidth)) line(wrapped, tone);
}

void Terminal::heading(std::string_view title) {
  blank();
  line(title, Tone::strong);
}

void Terminal::list(std::string_view title, const std::vector<std::string>& items) {
  if (items.empty()) return;
  heading(title);
  for (const std::string& item : items) entry("  -", item, 4);
}

void Terminal::entry(std::string_view label, std::string_view text, size_t indent) {
  if (label.size() >= indent) {
    line(label);
    label = "";
  }
  for (const std::string& wrapped : wrap_words(text, kWidth - indent)) {
    line(fmt::format("{:<{}}{}", label, indent, wrapped));
    label = "";
  }
}

void Terminal::table(const std::vector<TableRow>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const TableRow& row : rows) {
    std::string text;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string gap(widths[column] - row[column].size(), ' ');
      text += "  " + (alignment[column] == 'r' ? gap + row[column] : row[column] + gap);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    line(text, &row == rows.data() ? Tone::faint : Tone::plain);
  }
}

void Terminal::problem(std::string_view label, const Problem& problem, Tone tone) {
  text_ += paint(fmt::format("{}:", label), tone) + ' ';
  line(problem.message);
  if (!problem.fix.empty()) line("  fix: " + problem.fix);
}

}  // namespace meshwright
