#include "meshwright/engine/validity.h"

#include <set>
#include <vector>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/numbers.h"

namespace meshwright::engine {
namespace {

constexpr double kMostSlowdown = 1e6;

void check_program(const Program& program, int chip, int64_t operations) {
  for (int command = 0; command < program.size(); ++command) {
    for (const int earlier : program.after(command)) {
      if (earlier >= 0 && earlier < program.size()) continue;
      throw Error(fmt::format("command {} of chip {} comes after command {}, but ids end at {}",
                              command, chip, earlier, program.size() - 1),
                  "use an id that add_work or add_operation returned");
    }
  }
  for (const Program::Use& use : program.uses()) {
    if (use.operation >= 0 && use.operation < operations) continue;
    throw Error(fmt::format("chip {} takes part in operation {}, but there are {} operations", chip,
                            use.operation, operations),
                "add the operation to the simulation");
  }
}

void check_chips(const Simulation& simulation, const Cluster& cluster) {
  std::vector<int> chip_on(cluster.size(), kNone);
  std::set<const Program*> checked;
  for (int chip = 0; chip < std::ssize(simulation.chips); ++chip) {
    const auto& [device, program] = simulation.chips[chip];
    require_count_in(device, 0, cluster.size() - 1, fmt::format("the device of chip {}", chip));
    if (chip_on[device] != kNone) {
      throw Error(
          fmt::format("chips {} and {} are both on device {}", chip_on[device], chip, device),
          "give each chip its own device");
    }
    chip_on[device] = chip;
    if (!program) throw Error(fmt::format("chip {} has no program", chip), "give it one");
    if (checked.insert(program.get()).second) {
      check_program(*program, chip, std::ssize(simulation.operations));
    }
  }
}

/// `last_named_in` holds for each chip the latest operation that named it.
void check_operation(const Simulation& simulation, int id, std::vector<int>& last_named_in) {
  const Operation& operation = simulation.operations[id];
  const auto refuse = [&](const std::string& fault, const char* fix) {
    throw Error(describe_operation(simulation, id) + " " + fault, fix);
  };
  if (operation.bytes < 0) refuse(fmt::format("has {} bytes", operation.bytes), "give 0 or more");
  if (operation.groups.empty()) refuse("has no chips", "name its participants");
  for (const std::vector<int>& group : operation.groups) {
    if (group.empty()) refuse("has a group with no chips", "name its participants");
    if (group.size() < 2) {
      refuse("has fewer than two participants", "make work on one chip a command of that chip");
    }
    if (operation.collective == Collective::send && group.size() > 2) {
      refuse(fmt::format("is a send among {} chips", group.size()), "name a sender and a receiver");
    }
    for (const int chip : group) {
      if (chip < 0 || chip >= std::ssize(last_named_in)) {
        refuse(fmt::format("names chip {}, but there are {}", chip, last_named_in.size()),
               "number chips from 0");
      }
      if (last_named_in[chip] == id) refuse(fmt::format("names chip {} twice", chip), "drop one");
      last_named_in[chip] = id;
    }
  }
}

void check_options(const RunOptions& options, const Cluster& cluster, int64_t chips) {
  for (const SlowDevice& slow : options.slow_devices) {
    require_count_in(slow.device, 0, cluster.size() - 1, "the device of --slow-device");
    require_real_in(slow.factor, 1, kMostSlowdown, "the factor of --slow-device");
  }
  for (const SlowLink& slow : options.slow_links) {
    require_count_in(slow.from, 0, cluster.size() - 1, "a device of --slow-link");
    require_count_in(slow.to, 0, cluster.size() - 1, "a device of --slow-link");
    require_real_in(slow.factor, 1, kMostSlowdown, "the factor of --slow-link");
    if (slow.from == slow.to) {
      throw Error(fmt::format("--slow-link has device {} at both ends", slow.from),
                  "name two devices");
    }
  }
  for (const int chip : options.traced_chips) require_count_in(chip, 0, chips - 1, "a traced chip");
}

}  // namespace

void require_runnable(const Simulation& simulation, const Cluster& cluster,
                      const RunOptions& options) {
  require_real_in(simulation.overlapped_compute_speed, 1 / kMostSlowdown, 1,
                  "overlapped_compute_speed");
  check_chips(simulation, cluster);
  std::vector<int> last_named_in(simulation.chips.size(), kNone);
  for (int id = 0; id < std::ssize(simulation.operations); ++id) {
    check_operation(simulation, id, last_named_in);
  }
  check_options(options, cluster, std::ssize(simulation.chips));
}

std::string describe_operation(const Simulation& simulation, int operation) {
  const std::string& name = simulation.operations[operation].name;
  return fmt::format("operation {}{}", operation, name.empty() ? "" : " (" + name + ")");
}

}  // namespace meshwright::engine
