#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>

#include <gtest/gtest.h>

#include "meshwright/base/error.h"
#include "storage/fixtures.h"

namespace meshwright::storage {

/// Begin, write, commit and abandon.
using SaverSteps = std::array<std::function<void()>, 4>;

/// Runs two savers on a folder that holds a checkpoint, in each of the 70 orders of their steps.
/// `check` must pass after every step, and one of the two must not be refused.
inline void check_every_interleaving(
    const std::function<SaverSteps(const std::filesystem::path&)>& new_saver,
    const std::function<void(const std::filesystem::path&)>& check) {
  std::array<size_t, 8> order = {0, 0, 0, 0, 1, 1, 1, 1};
  int refusals = 0;
  do {
    const TemporaryFolder folder;
    for (const auto& step : new_saver(folder.path())) step();
    const std::array savers = {new_saver(folder.path()), new_saver(folder.path())};
    std::array<size_t, 2> next{};
    std::array<bool, 2> was_refused{};
    for (const size_t saver : order) {
      try {
        savers[saver][next[saver]++]();
      } catch (const FileError&) {
        was_refused[saver] = true;
        ++refusals;
      }
      check(folder.path());
    }
    EXPECT_FALSE(was_refused[0] && was_refused[1]);
  } while (std::ranges::next_permutation(order).found);
  EXPECT_GT(refusals, 0);
}

}  // namespace meshwright::storage
