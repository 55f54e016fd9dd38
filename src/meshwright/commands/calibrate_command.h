#pragma once

#include <optional>
#include <string>
#include <vector>

#include "meshwright/commands/validate_command.h"
#include "meshwright/tasks/calibrate.h"
#include "meshwright/tasks/requests.h"

namespace meshwright {

struct CalibrateCommand {
  std::vector<std::string> files;
  std::string plan;
  std::optional<double> step_seconds;
  std::string output;
  ClusterRequest cluster;  ///< The device to start from; its node count is not read.
  std::optional<Collective> collective;
};

Options options_of(CalibrateCommand& command);
/// Also writes the device file.
CalibrateResult run(const CalibrateCommand& command);

void list_fields(Fields& fields, const CalibrateResult& result);
void print(Terminal& terminal, const CalibrateResult& result);

}  // namespace meshwright
