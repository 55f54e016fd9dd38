// In place of base/process.cpp: in a page, no program is installed.

#include "meshwright/base/process.h"

namespace meshwright {

std::optional<ProgramResult> run_program(const ProgramRun& /*run*/) {
  return std::nullopt;
}

}  // namespace meshwright
