#pragma once

#include <span>
#include <utility>
#include <vector>

#include "meshwright/engine/program.h"
#include "meshwright/predict/lowering/lowering.h"

namespace meshwright {

/// Writes one rank's program as its host would issue it: each command waits for all that came
/// before, except those started beside it.
class ProgramWriter {
 public:
  ProgramWriter();

  void run(std::span<const Instruction> instructions);
  /// Starts an operation that nothing waits for, until its id is given to wait_for().
  int start(RankStream stream, int operation);
  void wait_for(int command);
  /// Waits for a message, whose buffer was ready from the start.
  void receive(RankStream stream, int operation);

  engine::Program finish() && { return std::move(program_); }

 private:
  int append(const Instruction& instruction);

  engine::Program program_;
  std::vector<int> awaited_;  ///< What the next command comes after.
  std::vector<int> after_;
};

/// Refuses a job that the link engine could not hold in about 1 GiB.
void require_room_for(double commands, int devices);

}  // namespace meshwright
