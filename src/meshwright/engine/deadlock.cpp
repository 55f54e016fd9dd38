#include "meshwright/engine/deadlock.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "meshwright/engine/validity.h"

namespace meshwright::engine {
namespace {

constexpr size_t kMostCommandsNamed = 12;

class WaitGraph {
 public:
  WaitGraph(const Simulation& simulation, const Standstill& stopped)
      : simulation_(simulation), stopped_(stopped) {}

  Problem explain() const {
    std::vector<Place> chain;
    std::map<Place, size_t> seen;
    Place place = first_stopped();
    while (seen.try_emplace(place, chain.size()).second) {
      chain.push_back(place);
      place = awaited_by(place);
      if (command_at(place) != kNone) continue;
      return {fmt::format("{} waits for chip {}, which never gets there", describe(chain.back()),
                          place.chip),
              "let every participant run the operation equally often"};
    }
    chain.erase(chain.begin(), chain.begin() + static_cast<std::ptrdiff_t>(seen[place]));
    std::string text;
    for (size_t i = 0; i < std::min(chain.size(), kMostCommandsNamed); ++i) {
      text += describe(chain[i]) + " waits for ";
    }
    if (chain.size() > kMostCommandsNamed) {
      text +=
          fmt::format("{} more, the last of which waits for ", chain.size() - kMostCommandsNamed);
    }
    return {
        "dependency cycle: " + text + describe(place),
        "remove one of these dependencies, or run the operations in the same order on each chip"};
  }

 private:
  struct Place {
    int chip = 0;
    int stream = kNone;
    bool operator<(const Place& other) const {
      return std::pair(chip, stream) < std::pair(other.chip, other.stream);
    }
  };

  const Program& program_of(int chip) const { return *simulation_.chips[chip].program; }
  int command_at(Place place) const {
    return place.stream == kNone ? kNone : stopped_[place.chip][place.stream];
  }
  int operation_at(Place place) const {
    const Program& program = program_of(place.chip);
    const int use = command_at(place) == kNone ? kNone : program.commands()[command_at(place)].use;
    return use == kNone ? kNone : program.uses()[use].operation;
  }

  Place first_stopped() const {
    for (int chip = 0;; ++chip) {
      const auto stream = std::ranges::find_if(stopped_[chip], [](int id) { return id != kNone; });
      if (stream != stopped_[chip].end()) {
        return {chip, static_cast<int>(stream - stopped_[chip].begin())};
      }
    }
  }

  /// The stream of the same chip that has yet to end a command that this one comes after.
  std::optional<Place> unmet_dependency(Place place) const {
    const Program& program = program_of(place.chip);
    for (const int earlier : program.after(command_at(place))) {
      const Place other{place.chip, program.commands()[earlier].stream};
      if (command_at(other) != kNone && command_at(other) <= earlier) return other;
    }
    return std::nullopt;
  }

  Place awaited_by(Place place) const {
    if (const auto other = unmet_dependency(place)) return *other;
    const int operation = operation_at(place);
    for (const std::vector<int>& group : simulation_.operations[operation].groups) {
      if (std::ranges::find(group, place.chip) == group.end()) continue;
      for (const int chip : group) {
        const int use = program_of(chip).use_of(operation);
        const Place other{chip, use == kNone ? kNone : program_of(chip).uses()[use].stream};
        if (operation_at(other) != operation || unmet_dependency(other)) return other;
      }
    }
    return place;
  }

  std::string describe(Place place) const {
    const int command = command_at(place);
    const int operation = operation_at(place);
    if (operation == kNone) {
      return fmt::format("command {} ({}) of chip {}", command,
                         program_of(place.chip).work_name(command), place.chip);
    }
    return fmt::format("{} at command {} of chip {}", describe_operation(simulation_, operation),
                       command, place.chip);
  }

  const Simulation& simulation_;
  const Standstill& stopped_;
};

}  // namespace

Problem explain_deadlock(const Simulation& simulation, const Standstill& stopped) {
  return WaitGraph(simulation, stopped).explain();
}

}  // namespace meshwright::engine
