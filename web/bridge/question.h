#pragma once

#include <string>
#include <vector>

#include "meshwright/base/json.h"
#include "meshwright/commands/options.h"

namespace meshwright::web {

/// Gives the user's files, which worker.js wrote as /given/0, /given/1 and so on, their `names` in
/// the working folder. All are in the page's memory.
void name_files(const JsonField& names);

/// What the fields of a form say, in the order of the options. Empty fields say nothing.
std::vector<GivenOption> read_fields(const JsonField& values, const Options& options);

/// The same question for a shell.
std::string command_line(const std::vector<GivenOption>& given, const Options& options);

/// The options that `message` is about.
Words options_named_in(const std::string& message, const std::vector<GivenOption>& given,
                       const Options& options);

}  // namespace meshwright::web
