#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "meshwright/shell/variables.h"

namespace meshwright::shell {

/// Walks through a script's text, and reads its words with quotes removed and variables expanded.
class WordReader {
 public:
  enum class Mode {
    split,       ///< An argument: unquoted expansions break at white space.
    whole,       ///< The value of an assignment: always one word.
    expression,  ///< As `split`, but `|`, `(` and `)` within the word are text.
    test,        ///< Inside `[[ ]]`: one word, which only white space ends.
  };

  WordReader(std::string_view text, Variables& variables) : text_(text), variables_(variables) {}

  bool at_end() const { return at_ >= text_.size(); }
  /// 0 past the end.
  char peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  std::string_view rest() const { return text_.substr(at_); }
  void advance(size_t count = 1) { at_ = std::min(at_ + count, text_.size()); }
  bool take(std::string_view symbol);
  /// The next word as written, if it is no more than letters, digits and the like.
  std::string_view peek_keyword() const;
  bool take_keyword(std::string_view keyword);
  /// Spaces, continuations and a comment, but no other line end.
  void skip_blanks();
  bool at_word() const;

  /// The words that the next word expands to. `runs` says whether `${X:=y}` assigns.
  Words read_word(Mode mode, bool runs);
  /// After `((`: the value of the expression up to its `))`.
  std::string read_arithmetic(bool runs);

  /// Throws an Error that names the line on which `place`, a value of rest(), begins.
  [[noreturn]] void fail(std::string_view place, std::string_view fault) const;

 private:
  class Pieces;

  void read_piece(Pieces& pieces, bool quoted);
  void read_dollar(Pieces& pieces, bool quoted);
  Words read_braces();
  Words subscript(Words value);
  Words apply_default(const std::string& name, Words value);
  /// Expands text up to `closer`, which it takes, as one word.
  std::string read_until(char closer);
  void skip_substitution(char opener, char closer);

  std::string_view text_;
  Variables& variables_;
  size_t at_ = 0;
  int depth_ = 0;
  bool runs_ = true;
};

}  // namespace meshwright::shell
