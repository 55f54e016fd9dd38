#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include <nanobind/nanobind.h>

#include "meshwright/base/command_files.h"
#include "meshwright/base/encoding.h"
#include "meshwright/base/error.h"
#include "meshwright/commands/fields.h"
#include "meshwright/commands/options.h"
#include "planning/records.h"

namespace meshwright::python {

std::string function_signature(const Options& options, const std::string& result_class);
std::string function_doc(const Options& options);
/// Python's arguments as the words that the command would have been given.
std::vector<GivenOption> given_options(const Options& options, const nanobind::args& positional,
                                       const nanobind::kwargs& named);
/// Issues each as a UserWarning.
void warn(const std::vector<std::string>& warnings);

/// Returns `read()`. It warns of the result's warnings, and of bytes that were replaced in files,
/// which may also be the cause of an Error.
template <class Read>
auto with_warnings(Read read) {
  const DecodingWarnings decoding;
  try {
    auto result = read();
    if constexpr (requires { result.warnings; }) {
      result.warnings = decoding.followed_by(result.warnings);
      warn(result.warnings);
    } else {
      warn(decoding.all());
    }
    return result;
  } catch (const Error&) {
    warn(decoding.all());
    throw;
  }
}

/// Defines the function of a command. Its arguments are options_of(Request), and it returns
/// `run(request)`, which runs without the GIL, as a record.
template <class Request, class Run>
void def_command(nanobind::module_& module, Run run) {
  namespace nb = nanobind;
  using Result = std::invoke_result_t<Run, const Request&>;
  const Fields fields = fields_of<Result>();
  const nb::handle type = record_class(module, fields);
  const auto function = [run, type](const nb::args& positional, const nb::kwargs& named) {
    const CommandFiles files;
    Request request;
    const Options options = options_of(request);
    options.apply(given_options(options, positional, named));
    const Result result = with_warnings([&] {
      const nb::gil_scoped_release unlocked;
      return run(request);
    });
    return type(to_python(to_json(result)));
  };
  Request blank;
  const Options table = options_of(blank);
  module.def(table.command().c_str(), function,
             nb::sig(function_signature(table, fields.class_name()).c_str()),
             function_doc(table).c_str());
}

}  // namespace meshwright::python
