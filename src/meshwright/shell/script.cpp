#include "meshwright/shell/script.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"
#include "meshwright/shell/arithmetic.h"
#include "meshwright/shell/builtins.h"
#include "meshwright/shell/commands.h"

namespace meshwright::shell {
namespace {

constexpr std::array<std::string_view, 8> kBlockEnds = {"then", "elif", "else", "fi",
                                                        "do",   "done", "esac", "}"};

/// What every part of one script shares.
struct Tracing : Trace {
  Variables& variables;
  std::map<std::string, std::string> functions;
  int depth = 0;
};

/// Interprets while it parses: `runs` says whether the part being read is followed.
class Tracer {
 public:
  Tracer(std::string_view text, Tracing& trace)
      : reader_(text, trace.variables, trace.here_documents),
        trace_(trace),
        variables_(trace.variables) {
    variables_.charge(text.size());
  }

  void script() {
    // What closes no block is passed over, so that a piece cut from a script still reads.
    for (block(true); !reader_.at_end(); block(true)) {
      reader_.advance(std::max<size_t>(reader_.peek_keyword().size(), 1));
    }
  }

 private:
  /// Reads the next part with `read`. If it may or may not run, it is followed, and what it has
  /// changed is unknown afterwards.
  Truth read_if(const Truth& runs, Truth (Tracer::*read)(bool)) {
    if (runs.value != Truth::unknown) return (this->*read)(runs.value == Truth::yes);
    Truth status;
    variables_.tentatively(runs.cause, [&] { status = (this->*read)(true); });
    return status;
  }

  /// Commands up to a word that ends a block. Returns the status of the last.
  Truth block(bool runs) {
    if (++trace_.depth > limits::kNesting) {
      reader_.fail(reader_.rest(), "nests deeper than the limit");
    }
    Truth status;
    for (reader_.skip_separators(); !at_block_end(); reader_.skip_separators()) {
      status = chain(runs);
    }
    --trace_.depth;
    return status;
  }

  /// Reads a block, and returns its text.
  std::string block_text(const Truth& runs) {
    const std::string_view start = reader_.rest();
    read_if(runs, &Tracer::block);
    return std::string(start.substr(0, start.size() - reader_.rest().size()));
  }

  bool at_block_end() const {
    return reader_.at_end() || reader_.peek() == ')' || reader_.rest().starts_with(";;") ||
           std::ranges::count(kBlockEnds, reader_.peek_keyword()) > 0;
  }

  /// `a && b || c`.
  Truth chain(bool runs) {
    Truth status = command(runs);
    for (reader_.skip_blanks(); true; reader_.skip_blanks()) {
      const bool is_and = reader_.take("&&");
      if (!is_and && !reader_.take("||")) return status;
      reader_.skip_line_ends();
      const Truth next = read_if(Truth::of(runs).both(is_and ? status : !status), &Tracer::command);
      status = is_and ? status.both(next) : status.either(next);
    }
  }

  Truth command(bool runs) {
    const bool negated = reader_.take_keyword("!");
    const Truth status = compound_or_simple(runs);
    return negated ? !status : status;
  }

  Truth compound_or_simple(bool runs) {
    if (reader_.take_keyword("if")) return branches(runs);
    if (reader_.take_keyword("case")) return cases(runs);
    if (reader_.take_keyword("for")) return for_loop(runs);
    if (reader_.take_keyword("while")) return conditional_loop(runs, block(runs));
    if (reader_.take_keyword("until")) return conditional_loop(runs, !block(runs));
    if (reader_.take_keyword("[[")) return double_brackets(runs);
    if (reader_.take("((")) {
      const std::string_view expression = reader_.rest();
      const std::string value = reader_.read_arithmetic(runs);
      if (runs) forget_assigned(expression, variables_);
      return !matches_pattern(value, "0");
    }
    if (reader_.take_keyword("{") || reader_.take("(")) {
      Truth status = block(runs);
      if (!reader_.take("}")) reader_.take(")");
      return status;
    }
    return define_function() ? Truth() : simple_command(runs);
  }

  Truth branches(bool runs) {
    Truth undecided = Truth::of(runs);
    do {
      const Truth condition = read_if(undecided, &Tracer::block);
      reader_.take_keyword("then");
      read_if(undecided.both(condition), &Tracer::block);
      undecided = undecided.both(!condition);
    } while (reader_.take_keyword("elif"));
    if (reader_.take_keyword("else")) read_if(undecided, &Tracer::block);
    reader_.take_keyword("fi");
    return {};
  }

  Truth cases(bool runs) {
    const std::string subject = reader_.read_whole_word(runs);
    reader_.skip_line_ends();
    reader_.take_keyword("in");
    Truth undecided = Truth::of(runs);
    do {
      reader_.skip_line_ends();
      if (at_block_end()) break;
      reader_.take("(");
      Truth matches = Truth::of(false);
      do {
        matches = matches.either(matches_pattern(subject, reader_.read_whole_word(runs)));
        reader_.skip_blanks();
      } while (reader_.take("|"));
      reader_.take(")");
      read_if(undecided.both(matches), &Tracer::block);
      undecided = undecided.both(!matches);
    } while (reader_.take(";;"));
    reader_.take_keyword("esac");
    return {};
  }

  Truth conditional_loop(bool runs, const Truth& condition) {
    return loop_body(Truth::of(runs).both(condition).both({Truth::unknown, ""}), /*repeats=*/false);
  }

  /// A loop over several values leaves its variable open.
  Truth for_loop(bool runs) {
    reader_.skip_blanks();
    if (reader_.take("((")) {
      const std::string_view expression = reader_.rest();
      reader_.read_arithmetic(runs);
      if (runs) forget_assigned(expression, variables_);
      return loop_body(Truth::of(runs), /*repeats=*/runs);
    }
    const std::string name = reader_.read_whole_word(runs);
    Words values = reader_.take_keyword("in") ? reader_.read_command(runs) : variables_.get("@");
    std::erase(values, unset_hole("@"));
    // A hole, a brace expansion or a wildcard may stand for several.
    const bool is_single = values.size() == 1 && !first_hole(values[0]) &&
                           values[0].find_first_of("{*") == std::string::npos;
    const bool enters = runs && !values.empty();
    if (enters) variables_.set(name, is_single ? values : Words{unknown_hole(name)});
    return loop_body(Truth::of(enters), enters && !is_single);
  }

  Truth loop_body(const Truth& runs, bool repeats) {
    reader_.skip_separators();
    reader_.take_keyword("do");
    const std::string body = block_text(runs);
    reader_.take_keyword("done");
    if (repeats) {
      const size_t commands = trace_.commands.size();
      variables_.tentatively("", [&] { run_text(body); });
      trace_.commands.resize(commands);
    }
    return {};
  }

  Truth double_brackets(bool runs) {
    Words words;
    reader_.skip_line_ends();
    while (!reader_.at_end() && !reader_.take("]]")) {
      words.push_back(reader_.read_word(WordReader::Mode::test, runs)[0]);
      reader_.skip_line_ends();
    }
    return evaluate_test(words);
  }

  bool define_function() {
    const bool has_keyword = reader_.take_keyword("function");
    reader_.skip_blanks();
    const std::string name(reader_.peek_keyword());
    const std::string_view after = reader_.rest().substr(name.size());
    const bool has_parentheses = after.starts_with("()") || after.starts_with(" ()");
    if (!has_keyword && (!has_parentheses || name.empty() || name.ends_with('='))) return false;
    reader_.advance(name.size() + (has_parentheses ? after.find(')') + 1 : 0));
    reader_.skip_line_ends();
    if (!reader_.take("{")) return true;
    trace_.functions[name] = block_text(Truth::of(false));
    reader_.take("}");
    return true;
  }

  Truth simple_command(bool runs) {
    Words words = reader_.read_command(runs);
    if (words.empty() || !runs) return {};
    if (std::optional<Truth> status = run_builtin(words, variables_)) return *status;
    const std::string name = words[0];
    if (name == "eval") {
      run_text(join({words.begin() + 1, words.end()}, " "));
    } else if (trace_.functions.contains(name)) {
      call_function(words);
    } else {
      record(std::move(words));
    }
    return {Truth::unknown, first_hole(name).value_or("")};
  }

  void run_text(const std::string& text) { Tracer(text, trace_).script(); }

  void call_function(const Words& words) {
    constexpr size_t kPositionalNames = 9;
    std::map<std::string, Words> bound = {{"@", {words.begin() + 1, words.end()}},
                                          {"#", {std::to_string(words.size() - 1)}}};
    for (size_t index = 1; index <= kPositionalNames; ++index) {
      bound[std::to_string(index)] = {index < words.size() ? words[index] : ""};
    }
    const auto swap_in = [&] {
      for (auto& [name, value] : bound) value = variables_.exchange(name, std::move(value));
    };
    swap_in();
    run_text(std::string(trace_.functions.at(words[0])));
    swap_in();
  }

  void record(Words words) {
    const auto shell = std::ranges::adjacent_find(
        words, [](const std::string& program, const std::string& option) {
          return program.ends_with("sh") && option.starts_with('-') && option.ends_with('c');
        });
    if (words.end() - shell > 2) return run_text(shell[2]);
    trace_.commands.push_back(std::move(words));
  }

  CommandReader reader_;
  Tracing& trace_;
  Variables& variables_;
};

/// A line as it was typed, before an editor or a web page got at it.
std::string as_typed(std::string_view line) {
  constexpr auto kTypography = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"\u201c", "\""}, {"\u201d", "\""}, {"\u2013", "--"}, {"\u2014", "--"}});
  if (line.starts_with("```")) return "";
  // Spaces hide after a backslash, and would end the command there.
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  std::string typed;
  while (!line.empty()) {
    const auto* found = std::ranges::find_if(
        kTypography, [&](const auto& change) { return line.starts_with(change.first); });
    typed += found == kTypography.end() ? line.substr(0, 1) : found->second;
    line.remove_prefix(found == kTypography.end() ? 1 : found->first.size());
  }
  return without_hole_marks(typed);
}

}  // namespace

Trace trace_script(std::string_view script, Variables& variables) {
  std::string text;
  for (const std::string_view line : split(script, '\n')) text += as_typed(line) + '\n';
  Tracing trace{{}, variables};
  Tracer(text, trace).script();
  return {std::move(trace.commands), std::move(trace.here_documents)};
}

}  // namespace meshwright::shell
