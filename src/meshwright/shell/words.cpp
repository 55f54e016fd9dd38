#include "meshwright/shell/words.h"

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/shell/arithmetic.h"

namespace meshwright::shell {
namespace {

constexpr std::string_view kShellSpace = " \t\n";
constexpr std::string_view kWordEnds = " \t\n;&|<>()";

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

}  // namespace

/// The words that one word of the script is turning into.
class WordReader::Pieces {
 public:
  explicit Pieces(bool splits) : splits_(splits) {}

  void add(std::string_view text) {
    if (!is_open_) words_.emplace_back();
    is_open_ = true;
    words_.back() += text;
  }

  void add_value(const Words& value, bool quoted) {
    if (!splits_) return add(join(value, " "));
    for (size_t index = 0; index < value.size(); ++index) {
      if (index > 0) is_open_ = false;
      if (quoted) {
        add(value[index]);
      } else {
        add_split(value[index]);
      }
    }
  }

  Words take() { return std::move(words_); }

 private:
  void add_split(std::string_view text) {
    for (const char letter : text) {
      if (is_one_of(letter, kShellSpace)) {
        is_open_ = false;
      } else {
        add({&letter, 1});
      }
    }
  }

  bool splits_;
  bool is_open_ = false;
  Words words_;
};

bool WordReader::take(std::string_view symbol) {
  if (!rest().starts_with(symbol)) return false;
  advance(symbol.size());
  return true;
}

std::string_view WordReader::peek_keyword() const {
  constexpr size_t kLongestKeyword = 64;
  const std::string_view start = rest().substr(0, kLongestKeyword);
  return start.substr(0, start.find_first_of(kWordEnds));
}

bool WordReader::take_keyword(std::string_view keyword) {
  skip_blanks();
  return peek_keyword() == keyword && take(keyword);
}

void WordReader::skip_blanks() {
  while (take(" ") || take("\t") || take("\\\n")) {
  }
  if (peek() == '#') advance(std::min(rest().find('\n'), rest().size()));
}

bool WordReader::at_word() const {
  return !at_end() && !is_one_of(peek(), kWordEnds);
}

void WordReader::fail(std::string_view place, std::string_view fault) const {
  const auto line = 1 + std::ranges::count(text_.substr(0, text_.size() - place.size()), '\n');
  throw Error(fmt::format("line {} of the script {}: {}", line, fault,
                          excerpt(place.substr(0, place.find('\n')))),
              "correct it, or give only the launch command");
}

Words WordReader::read_word(Mode mode, bool runs) {
  runs_ = runs;
  Pieces pieces(mode == Mode::split || mode == Mode::expression);
  if (mode == Mode::whole || mode == Mode::test) pieces.add("");
  int open_groups = 0;
  while (!at_end() && !is_one_of(peek(), kShellSpace)) {
    const char letter = peek();
    const bool is_in_expression = letter == '(' || (letter == ')' && open_groups > 0) ||
                                  (letter == '|' && !is_one_of(peek(1), kShellSpace));
    if (!at_word() && mode != Mode::test && !(mode == Mode::expression && is_in_expression)) break;
    open_groups += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    read_piece(pieces, /*quoted=*/false);
  }
  return pieces.take();
}

void WordReader::read_piece(Pieces& pieces, bool quoted) {
  const std::string_view start = rest();
  if (++depth_ > limits::kNesting) fail(start, "nests deeper than the limit");
  advance();
  if (start[0] == '\\' && (!quoted || is_one_of(peek(), "$`\"\\\n"))) {
    if (peek() != '\n') pieces.add(rest().substr(0, 1));
    advance();
  } else if (start[0] == '\'' && !quoted) {
    const size_t length = rest().find('\'');
    if (length == std::string_view::npos) fail(start, "never closes its quote");
    pieces.add(rest().substr(0, length));
    advance(length + 1);
  } else if (start[0] == '"') {
    pieces.add("");
    while (!at_end() && peek() != '"') read_piece(pieces, /*quoted=*/true);
    if (!take("\"")) fail(start, "never closes its quote");
  } else if (start[0] == '`') {
    skip_substitution('\0', '`');
    pieces.add(unknown_hole(""));
  } else if (start[0] == '$') {
    read_dollar(pieces, quoted);
  } else {
    pieces.add(start.substr(0, 1));
  }
  --depth_;
}

void WordReader::read_dollar(Pieces& pieces, bool quoted) {
  if (take("((")) return pieces.add(read_arithmetic(runs_));
  if (take("[")) return pieces.add(evaluate_arithmetic(read_until(']'), variables_));
  if (take("{")) return pieces.add_value(read_braces(), quoted);
  if (take("(")) {
    skip_substitution('(', ')');
    return pieces.add(unknown_hole(""));
  }
  const bool is_special = is_one_of(peek(), "0123456789@*#?$!");
  const std::string name = is_special ? std::string(1, peek()) : leading_name(rest());
  if (name.empty()) return pieces.add(!quoted && peek() == '\'' ? "" : "$");
  advance(name.size());
  Words value = variables_.get(name == "*" ? "@" : name);
  if (name != "@" && name != "*") value.resize(1);
  pieces.add_value(value, quoted);
}

Words WordReader::read_braces() {
  if (take("#}")) return variables_.get("#");
  const bool counts = take("#");
  const std::string name = take("@") || take("*") ? "@" : leading_name(rest());
  if (name != "@") advance(name.size());
  const bool is_array = rest().starts_with("[@]") || rest().starts_with("[*]");
  Words value = variables_.get(name);
  if (name != "@") value = subscript(std::move(value));
  value = apply_default(name, std::move(value));
  if (!counts) return value;
  const std::string text = join(value, "");
  if (const auto hole = first_hole(text)) return {unknown_hole(*hole)};
  return {std::to_string(is_array ? value.size() : text.size())};
}

Words WordReader::subscript(Words value) {
  if (take("[@]") || take("[*]")) return value;
  const std::string index = take("[") ? evaluate_arithmetic(read_until(']'), variables_) : "0";
  const std::optional<int64_t> place = to_count(index);
  if (!place) return {index};
  if (*place >= 0 && *place < std::ssize(value)) return {value[*place]};
  return {value.size() == 1 && first_hole(value[0]) ? value[0] : ""};
}

Words WordReader::apply_default(const std::string& name, Words value) {
  if (take("}")) return value;
  const std::string text = join(value, " ");
  const bool is_missing = take(":") ? is_blank(text) : !text.empty() && is_blank(text);
  const char operation = peek();
  if (is_one_of(operation, "-=+?")) advance();
  const std::string other = read_until('}');
  if (is_missing && is_one_of(operation, "-=") && !other.empty() && runs_) {
    variables_.note_default(name);
  }
  switch (operation) {
    case '=':
      if (is_missing && runs_) variables_.set(name, {other});
      [[fallthrough]];
    case '-': return is_missing ? Words{other} : value;
    case '+': return {is_missing ? "" : other};
    case '?': return value;
    default: return {unknown_hole("")};
  }
}

std::string WordReader::read_until(char closer) {
  const std::string_view start = rest();
  Pieces pieces(/*splits=*/false);
  pieces.add("");
  while (!at_end() && peek() != closer) read_piece(pieces, /*quoted=*/false);
  if (!take({&closer, 1})) fail(start, fmt::format("lacks a closing {}", closer));
  return pieces.take()[0];
}

std::string WordReader::read_arithmetic(bool runs) {
  runs_ = runs;
  const std::string_view start = rest();
  Pieces pieces(/*splits=*/false);
  pieces.add("");
  for (int open = 2; open > 0;) {
    if (at_end()) fail(start, "lacks a closing ))");
    open += peek() == '(' ? 1 : peek() == ')' ? -1 : 0;
    read_piece(pieces, /*quoted=*/false);
  }
  return evaluate_arithmetic("((" + pieces.take()[0], variables_);
}

void WordReader::skip_substitution(char opener, char closer) {
  const std::string_view start = rest();
  char quote = '\0';
  for (int open = 1; open > 0; advance()) {
    if (at_end()) fail(start, fmt::format("lacks a closing {}", closer));
    const char letter = peek();
    if (letter == '\\') {
      advance();
    } else if (quote != '\0') {
      quote = letter == quote ? '\0' : quote;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else {
      open += letter == closer ? -1 : letter == opener ? 1 : 0;
    }
  }
}

}  // namespace meshwright::shell
