#include "planning/functions.h"

#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/text.h"
#include "meshwright/commands/terminal.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;

std::string keyword_of(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string item_annotation(const Option& option) {
  if (!option.choices.empty()) {
    return fmt::format("typing.Literal['{}']", join(option.choices, "', '"));
  }
  switch (option.type) {
    case OptionType::flag: return "bool";
    case OptionType::count: return "int | str";
    case OptionType::real: return "float";
    case OptionType::path: return "str | os.PathLike[str]";
    case OptionType::text: break;
  }
  return "str";
}

std::string parameter_of(const Options& options, const Option& option) {
  std::string type = item_annotation(option);
  if (option.is_list) type = fmt::format("collections.abc.Sequence[{0}] | {0}", type);
  if (option.is_pairs) type = "collections.abc.Mapping[str, object]";
  const bool is_replaceable = std::ranges::any_of(options.all(), [&](const Option& other) {
    return std::ranges::count(other.replaced, option.name) > 0;
  });
  return fmt::format("{}: {}{}", keyword_of(option.name), type,
                     option.is_required && !is_replaceable ? "" : " | None = None");
}

std::string word_of(nb::handle value) {
  const nb::module_ os = nb::module_::import_("os");
  const bool is_path = nb::hasattr(value, "__fspath__") || nb::isinstance<nb::bytes>(value);
  const nb::bytes bytes(os.attr("fsencode")(is_path ? nb::borrow(value) : nb::str(value)));
  return {bytes.c_str(), bytes.size()};
}

Words words_of(const Option& option, nb::handle value) {
  Words words;
  if (option.is_pairs && nb::hasattr(value, "keys")) {
    for (const nb::handle key : value) words.push_back(word_of(key) + "=" + word_of(value[key]));
  } else if (option.is_list && nb::hasattr(value, "__iter__") && !nb::isinstance<nb::str>(value)) {
    for (const nb::handle item : value) words.push_back(word_of(item));
  } else if (nb::isinstance<nb::dict>(value) || nb::isinstance<nb::list>(value)) {
    throw nb::type_error(fmt::format("{} must be {}, not {}", keyword_of(option.name),
                                     item_annotation(option), nb::inst_name(value).c_str())
                             .c_str());
  } else {
    words.push_back(word_of(value));
  }
  return words;
}

const Option& keyword_option(const Options& options, const std::string& keyword) {
  if (const Option* option = options.find(keyword)) return *option;
  const std::string nearest = keyword_of(nearest_name(keyword, options.names(/*aliases=*/true)));
  throw nb::type_error(fmt::format("{}() got an unexpected keyword argument '{}'{}",
                                   options.command(), keyword,
                                   nearest.empty() ? "" : "; did you mean " + nearest + "?")
                           .c_str());
}

}  // namespace

std::string function_signature(const Options& options, const std::string& result_class) {
  Words positional;
  Words named = {"*"};
  for (const Option& option : options.all()) {
    (option.is_positional ? positional : named).push_back(parameter_of(options, option));
  }
  if (named.size() > 1) positional.insert(positional.end(), named.begin(), named.end());
  return fmt::format("def {}({}) -> {}", options.command(), join(positional, ", "), result_class);
}

std::string function_doc(const Options& options) {
  Terminal terminal;
  terminal.paragraph(options.description());
  terminal.heading("Args:");
  for (const Option& option : options.all()) {
    terminal.entry(fmt::format("    {}:", keyword_of(option.name)), option.help, 8);
  }
  terminal.heading("Raises:");
  terminal.line("    ValueError: if the input cannot be used.");
  terminal.line("    OSError: if a file cannot be read or written.");
  return terminal.text();
}

std::vector<GivenOption> given_options(const Options& options, const nb::args& positional,
                                       const nb::kwargs& named) {
  std::vector<GivenOption> given;
  const auto add = [&](const Option& option, nb::handle value) {
    if (std::ranges::count(given, option.name, &GivenOption::name) > 0) {
      throw nb::type_error(fmt::format("{}() got multiple values for '{}'", options.command(),
                                       keyword_of(option.name))
                               .c_str());
    }
    if (!value.is_none()) given.push_back({option.name, words_of(option, value)});
  };
  size_t taken = 0;
  for (const Option& option : options.all()) {
    if (option.is_positional && taken < positional.size()) add(option, positional[taken++]);
  }
  if (taken < positional.size()) {
    throw nb::type_error(fmt::format("{}() takes {}; name the others", options.command(),
                                     counted(static_cast<int64_t>(taken), "positional argument"))
                             .c_str());
  }
  for (const auto& [keyword, value] : named) add(keyword_option(options, word_of(keyword)), value);
  return given;
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    nb::module_::import_("warnings").attr("warn")(to_python(warning));
  }
}

}  // namespace meshwright::python
