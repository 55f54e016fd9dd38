#include "meshwright/shell/commands.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "meshwright/base/text.h"

namespace meshwright::shell {
namespace {

constexpr std::array<std::string_view, 5> kDeclarations = {"export", "local", "readonly", "declare",
                                                           "typeset"};

/// Layouts and layer patterns are often pasted from a log or `ps`, without their quotes.
bool takes_expression(std::string_view flag) {
  flag = flag.substr(0, flag.find_first_of("=:"));
  return flag.starts_with("--") && (flag.ends_with("layout") || flag.ends_with("freq"));
}

/// A here-document keeps its variables, since they have the same values where it is traced.
std::string without_escapes(std::string_view line) {
  std::string text;
  for (size_t at = 0; at < line.size(); ++at) {
    const std::string_view pair = line.substr(at, 2);
    if (pair == "\\$" || pair == "\\\\" || pair == "\\`") ++at;
    text += line[at];
  }
  return text;
}

}  // namespace

void CommandReader::skip_line_ends() {
  for (skip_blanks(); take("\n"); skip_blanks()) {
    for (const std::string& end : std::exchange(document_ends_, {})) here_document(end);
  }
}

void CommandReader::skip_separators() {
  skip_line_ends();
  while (!rest().starts_with(";;") && (take(";") || take("&") || take("|"))) skip_line_ends();
}

Words CommandReader::read_command(bool runs) {
  Words words;
  for (skip_blanks(); true; skip_blanks()) {
    const bool may_assign = words.empty() || std::ranges::count(kDeclarations, words[0]) > 0;
    if (!(may_assign && assignment(runs)) && !redirection(runs) && !argument(words, runs)) {
      return words;
    }
  }
}

std::string CommandReader::read_whole_word(bool runs) {
  skip_blanks();
  return read_word(Mode::whole, runs)[0];
}

/// `NAME=value`, `NAME+=value` or `NAME=(words)`, if one is next.
bool CommandReader::assignment(bool runs) {
  const std::string name = leading_name(rest());
  const std::string_view after = rest().substr(name.size());
  const bool appends = after.starts_with("+=");
  if (name.empty() || (!appends && !after.starts_with('='))) return false;
  advance(name.size() + (appends ? 2 : 1));
  // Even where it does not run, --set may name it.
  Words value = variables_.get(name);
  if (!appends || value == Words{unset_hole(name)}) value.clear();
  if (take("(")) {
    std::ranges::move(array_items(runs), std::back_inserter(value));
  } else {
    value = {join(value, " ") + read_word(Mode::whole, runs)[0]};
  }
  if (runs) variables_.set(name, std::move(value));
  return true;
}

Words CommandReader::array_items(bool runs) {
  const std::string_view start = rest();
  Words items;
  for (skip_line_ends(); !take(")"); skip_line_ends()) {
    if (!argument(items, runs)) fail(start, "never closes its array");
  }
  return items;
}

/// Adds the next word to `words`, if one is next.
bool CommandReader::argument(Words& words, bool runs) {
  const bool is_expression =
      (!words.empty() && takes_expression(words.back())) || takes_expression(peek_keyword());
  if (!at_word() && !(is_expression && peek() == '(')) return false;
  for (std::string& word : read_word(is_expression ? Mode::expression : Mode::split, runs)) {
    variables_.charge(sizeof(std::string));
    words.push_back(std::move(word));
  }
  return true;
}

bool CommandReader::redirection(bool runs) {
  const size_t prefix = std::string_view("012&").find(peek()) == std::string_view::npos ? 0 : 1;
  if (peek(prefix) != '<' && peek(prefix) != '>') return false;
  advance(prefix);
  const bool is_document = !rest().starts_with("<<<") && (take("<<-") || take("<<"));
  while (take("<") || take(">") || take("&")) {
  }
  std::string target = read_whole_word(runs);
  if (is_document) document_ends_.push_back(std::move(target));
  return true;
}

void CommandReader::here_document(std::string_view end) {
  variables_.charge(sizeof(std::string));
  std::string& document = here_documents_.emplace_back();
  while (!at_end()) {
    const std::string_view line = rest().substr(0, rest().find('\n'));
    advance(line.size() + 1);
    if (trim(line) == end) return;
    document += without_escapes(line) + '\n';
  }
}

}  // namespace meshwright::shell
