#include "session.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <unistd.h>

#include "arguments.h"
#include "help.h"

namespace meshwright::cli {
namespace {

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_terminal(std::FILE* stream) {
  return ::isatty(::fileno(stream)) != 0 && environment_value("TERM") != "dumb";
}

bool wants_colour(std::FILE* stream) {
  return is_terminal(stream) && environment_value("NO_COLOR").empty();
}

/// Flushes, so that the two streams keep their order where they share a file.
void write_to(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace

Session::Session(Words words) : words_(std::move(words)) {
  wants_json_ = std::erase(words_, "--json") > 0;
  wants_help_ = std::erase(words_, "--help") + std::erase(words_, "-h") > 0;
  if (!words_.empty() && words_.front() == "help") {
    wants_help_ = true;
    words_.erase(words_.begin());
  }
}

std::optional<std::string> Session::take_command() {
  if (words_.empty()) return std::nullopt;
  std::string name = words_.front();
  words_.erase(words_.begin());
  return name;
}

void Session::parse(const Options& options) {
  if (wants_help_) {
    Terminal terminal = output_terminal();
    print_help(terminal, options);
    write_output(terminal);
    throw HelpShown();
  }
  options.apply(parse_arguments(options, words_));
}

void Session::warn(const std::vector<std::string>& warnings) {
  Terminal terminal = error_terminal();
  for (const std::string& warning : warnings)
    terminal.problem("warning", {warning, ""}, Tone::caution);
  write_error(terminal);
}

void Session::show_progress(std::string_view activity) {
  if (!is_terminal(stderr)) return;
  clear_progress();
  write_to(stderr, std::string(activity) + "...");
  shows_progress_ = true;
}

void Session::clear_progress() {
  if (shows_progress_) write_to(stderr, "\r" + std::string(Terminal::kWidth / 2, ' ') + "\r");
  shows_progress_ = false;
}

void Session::fail(const Problem& problem) {
  warn(decoding_.all());  // Bytes that were replaced may be the cause.
  if (wants_json_) write_json(Json::Object{{"error", to_json(problem)}});
  Terminal terminal = error_terminal();
  terminal.problem("error", problem);
  write_error(terminal);
}

Terminal Session::output_terminal() const {
  return Terminal(wants_colour(stdout));
}

Terminal Session::error_terminal() const {
  return Terminal(wants_colour(stderr));
}

void Session::write_output(const Terminal& terminal) {
  clear_progress();
  write_to(stdout, terminal.text());
}

void Session::write_error(const Terminal& terminal) {
  clear_progress();
  write_to(stderr, terminal.text());
}

void Session::write_json(const Json& json) {
  clear_progress();
  write_to(stdout, json.dump(/*indented=*/true));
  write_to(stdout, "\n");
}

}  // namespace meshwright::cli
