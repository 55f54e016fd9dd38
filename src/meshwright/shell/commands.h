#pragma once

#include <string>
#include <string_view>

#include "meshwright/shell/words.h"

namespace meshwright::shell {

/// Reads simple commands: assignments, words and redirections, and the line ends between them.
/// Assignments take effect only where `runs`.
class CommandReader : public WordReader {
 public:
  /// The text of each here-document is added to `here_documents`.
  CommandReader(std::string_view text, Variables& variables, Words& here_documents)
      : WordReader(text, variables), variables_(variables), here_documents_(here_documents) {}

  void skip_line_ends();
  /// Line ends, `;`, `&` and `|`, but not the `;;` of a case.
  void skip_separators();

  /// The words of the next command, without its assignments and redirections.
  Words read_command(bool runs);
  /// The next word, unsplit.
  std::string read_whole_word(bool runs);

 private:
  bool assignment(bool runs);
  Words array_items(bool runs);
  bool argument(Words& words, bool runs);
  bool redirection(bool runs);
  void here_document(std::string_view end);

  Variables& variables_;
  Words& here_documents_;
  Words document_ends_;  ///< The last line of each here-document that starts at the next line end.
};

}  // namespace meshwright::shell
