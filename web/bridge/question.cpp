#include "bridge/question.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include <fmt/format.h>

#include "bridge/form.h"
#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"

namespace meshwright::web {
namespace {

namespace fs = std::filesystem;

/// A config.json is named after its folder.
constexpr const char* kWorkingFolder = "/model";

Words words_of(const Option& option, const std::string& text) {
  if (!option.is_list) return {text};
  if (!option.is_pairs) return split_at_commas({text});
  Words pairs;
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).empty()) pairs.emplace_back(trim(line));
  }
  return pairs;
}

/// What was typed or pasted is tidied, but the name of a file must stay as it is.
std::string text_of(const Option& option, const std::string& given) {
  std::error_code ignored;
  if (option.type == OptionType::path && fs::is_regular_file(given, ignored)) return given;
  return std::string(trim(in_plain_forms(given)));
}

Words shell_pieces(const Option& option, const Words& words) {
  Words quoted;
  for (const std::string& word : words) {
    const bool looks_like_option = option.type == OptionType::path && word.starts_with('-');
    quoted.push_back(shell_quote(looks_like_option ? "./" + word : word));
  }
  if (option.is_positional) return quoted;
  if (option.type == OptionType::flag && words[0] == "true") return {option.spelling()};
  if (option.type == OptionType::flag && words[0] == "false") return {"--no-" + option.name};
  if (!option.is_pairs) return {option.spelling() + " " + join(quoted, " ")};
  for (std::string& pair : quoted) pair.insert(0, option.spelling() + " ");
  return quoted;
}

}  // namespace

void name_files(const JsonField& names) {
  fs::create_directories(kWorkingFolder);
  fs::current_path(kWorkingFolder);
  int index = 0;
  for (const JsonField& name : names.items()) {
    const fs::path path = fs::path(kWorkingFolder) / name.text();
    std::error_code failure;
    fs::create_directories(path.parent_path(), failure);
    if (!failure) fs::rename(fmt::format("/given/{}", index++), path, failure);
    if (!failure) continue;
    throw Error(
        fmt::format("{} cannot be the name of a file: {}", excerpt(name.text()), failure.message()),
        "rename it, or remove it");
  }
}

std::vector<GivenOption> read_fields(const JsonField& values, const Options& options) {
  std::vector<GivenOption> given;
  for (const Option& option : options.all()) {
    const std::optional<JsonField> value = values.find(option.name);
    if (!value || !has_field(option)) continue;
    const std::string text = text_of(option, value->text());
    if (text.empty()) continue;
    given.push_back(
        {option.name, option.name == "trace" ? Words{kTraceFile} : words_of(option, text)});
  }
  return given;
}

std::string command_line(const std::vector<GivenOption>& given, const Options& options) {
  constexpr size_t kWidth = 84;
  Words lines{"meshwright " + options.command()};
  for (const GivenOption& one : given) {
    for (const std::string& piece : shell_pieces(*options.find(one.name), one.words)) {
      if (lines.back().size() + piece.size() > kWidth) lines.emplace_back(" ");
      lines.back() += " " + piece;
    }
  }
  return join(lines, " \\\n");
}

Words options_named_in(const std::string& message, const std::vector<GivenOption>& given,
                       const Options& options) {
  const Words words = split_at_commas({message});
  Words named;
  for (const Option& option : options.all()) {
    const auto value = std::ranges::find(given, option.name, &GivenOption::name);
    const bool is_quoted = value != given.end() && !value->words.empty() &&
                           message.find(excerpt(value->words[0])) != std::string::npos;
    if (is_quoted || std::ranges::count(words, option.spelling()) > 0) named.push_back(option.name);
  }
  return named;
}

}  // namespace meshwright::web
