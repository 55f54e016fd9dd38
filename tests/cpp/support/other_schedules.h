#pragma once

#include <vector>

#include "meshwright/parallel/schedules/schedule.h"

// Tables that the product does not offer, to hold that nothing depends on 1F1B.
namespace meshwright::testing {

/// ZB-H1 of arXiv 2401.10241: 1F1B, with rank r's weight gradients put off by r micro-batches.
inline const ScheduleKind kZeroBubble = {
    .name = "zero bubble",
    .rank_of = [](const Schedule& /*schedule*/, int stage) { return stage; },
    .actions =
        [](const Schedule& schedule, int rank) {
          using enum Action::Kind;
          std::vector<Action> table;
          const int ahead = schedule.pp - rank - 1;
          const auto add = [&](Action::Kind kind, int n) {
            if (n >= 0 && n < schedule.micro_batches) table.push_back({kind, rank, n});
          };
          for (int n = 0; n < schedule.micro_batches + schedule.pp; ++n) {
            add(forward, n);
            add(input_gradient, n - ahead);
            add(weight_gradient, n - ahead - rank);
          }
          return table;
        },
    .splits_backward = true};

/// Two stages a rank, the second going back up the ranks; all forward passes, then all backward.
inline const ScheduleKind kFolded = {
    .name = "folded",
    .rank_of =
        [](const Schedule& schedule, int stage) {
          return stage < schedule.pp ? stage : schedule.stages() - 1 - stage;
        },
    .actions =
        [](const Schedule& schedule, int rank) {
          std::vector<Action> table;
          const int far = schedule.stages() - 1 - rank;
          const auto add = [&](Action::Kind kind, int stage) {
            for (int n = 0; n < schedule.micro_batches; ++n) table.push_back({kind, stage, n});
          };
          add(Action::Kind::forward, rank);
          add(Action::Kind::forward, far);
          add(Action::Kind::backward, far);
          add(Action::Kind::backward, rank);
          return table;
        }};

}  // namespace meshwright::testing
