#include <cstdio>
#include <exception>
#include <new>

#include <fmt/format.h>

#include "commands.h"
#include "help.h"
#include "meshwright/base/text.h"
#include "session.h"

namespace meshwright::cli {
namespace {

ExitStatus dispatch(Session& session) {
  const std::optional<std::string> name = session.take_command();
  Words names;
  for (const Command& command : all_commands()) {
    if (name == command.name) return command.run(session);
    names.emplace_back(command.name);
  }
  Terminal terminal = session.output_terminal();
  if (name == "--version") {
    terminal.line("meshwright " MESHWRIGHT_VERSION);
  } else if (name) {
    throw Error(fmt::format("there is no command {}", excerpt(*name)), suggest_name(*name, names));
  } else if (session.wants_help()) {
    print_overview(terminal);
  } else {
    throw Error("no command was given",
                fmt::format("use one of {}, or see meshwright --help", join(names, ", ")));
  }
  session.write_output(terminal);
  return ExitStatus::yes;
}

ExitStatus run_program(Session& session) {
  try {
    const ExitStatus status = dispatch(session);
    if (std::ferror(stdout) == 0) return status;
    session.fail({"standard output could not be written", "check that the disk has room"});
  } catch (const HelpShown&) {
    return ExitStatus::yes;
  } catch (const Error& error) {
    session.fail(error.problem());
  } catch (const std::bad_alloc&) {
    session.fail({"this machine ran out of memory", "free some, or ask about a smaller job"});
  } catch (const std::exception& error) {
    session.fail({fmt::format("internal error: {}", error.what()),
                  "please report it, with the command that you ran"});
  }
  return ExitStatus::unusable;
}

}  // namespace
}  // namespace meshwright::cli

int main(int argc, char** argv) {
  meshwright::cli::Session session({argv + 1, argv + argc});
  return static_cast<int>(meshwright::cli::run_program(session));
}
