#include "meshwright/optim/coefficients.h"

#include <algorithm>
#include <cmath>
#include <string>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/names.h"

namespace meshwright::optim {
namespace {

constexpr int kMostSteps = 99;  // As in torch.optim.Muon.

/// What a set does when asked for more steps than it lists.
enum class Ending { start_again, repeat_last, exact };

struct NamedSet {
  std::string name;
  Ending ending;
  Iteration table;
};

/// The tables of NVIDIA's Emerging-Optimizers, which Megatron uses; Paddle has the first five.
const std::vector<NamedSet>& named_sets() {
  constexpr Coefficients kSimple{3.4445, -4.7750, 2.0315};
  // clang-format off
  static const std::vector<NamedSet> sets{
      {"simple", Ending::start_again, {kSimple}},
      {"quintic", Ending::start_again,
       {{4.0848, -6.8946, 2.9270}, {3.9505, -6.3029, 2.6377}, {3.7418, -5.5913, 2.3037},
        {2.8769, -3.1427, 1.2046}, {2.8366, -3.0525, 1.2012}}},
      {"polar_express", Ending::repeat_last,
       {{8.2051, -22.9019, 16.4607}, {4.0664, -2.8612, 0.5184}, {3.9096, -2.8234, 0.5250},
        {3.2856, -2.4153, 0.4853}, {2.2779, -1.6198, 0.3985}, {1.8726, -1.2307, 0.3585},
        {1.8564, -1.2132, 0.3568}, {1.875, -1.25, 0.375}}},
      {"aol", Ending::start_again,
       {{4.0098, -7.0585, 2.4635}, {3.4585, -5.5479, 2.5959}, {2.7573, -3.2939, 1.4254},
        {2.7215, -3.0494, 1.3169}}},
      {"deepseekv4", Ending::repeat_last,
       {kSimple, kSimple, kSimple, kSimple, kSimple, kSimple, kSimple, kSimple,
        {2, -1.5, 0.5}, {2, -1.5, 0.5}}},
      {"cans", Ending::repeat_last,
       {{8.4703, -25.1081, 18.6293}, {4.1828, -3.1087, 0.5806}, {3.9619, -2.9541, 0.5630},
        {3.2866, -2.4647, 0.5074}, {2.2737, -1.6447, 0.4162}}},
      {"cubic5", Ending::exact,
       {{3.3656576, -3.3420992, 0}, {2.5744352, -1.4957376, 0}, {2.5368962, -1.4312570, 0},
        {2.4418906, -1.2764040, 0}, {2.2230472, -0.9630650, 0}}},
  };
  // clang-format on
  return sets;
}

void require_step_count(int64_t steps) {
  if (steps < 0 || steps > kMostSteps) {
    throw Error(fmt::format("ns_steps must be from 0 to {}, but is {}", kMostSteps, steps),
                fmt::format("use {}", kDefaultSteps));
  }
}

/// The fewest restarts with which an iteration stays bounded on low-rank input; the tests hold each
/// to it. Rounding gives X X^T small negative eigenvalues, and every step multiplies them by a^2.
std::span<const int> safe_segments(const Iteration& iteration, Rounding rounding) {
  struct Proven {
    Iteration iteration;
    std::array<std::vector<int>, 3> lengths;  ///< For each Rounding.
  };
  static const std::array<Proven, 3> proven{{
      {named_iteration("simple"), {{{2, 2, 1}, {2, 3}, {5}}}},
      {named_iteration("quintic"), {{{2, 2, 1}, {2, 3}, {5}}}},
      {named_iteration("polar_express"), {{{}, {2, 2, 1}, {5}}}},
  }};
  for (const Proven& each : proven) {
    if (each.iteration == iteration) return each.lengths[static_cast<size_t>(rounding)];
  }
  return {};
}

}  // namespace

Iteration named_iteration(std::string_view name, int steps) {
  std::vector<std::string> names;
  for (const NamedSet& set : named_sets()) names.push_back(set.name);
  const NamedSet& set = named_sets()[find_name(name, names, "ns_coefficients")];
  if (set.ending == Ending::exact && steps != std::ssize(set.table)) {
    throw Error(fmt::format("the coefficients \"{}\" are made for {} steps, but ns_steps is {}",
                            set.name, set.table.size(), steps),
                fmt::format("set ns_steps={}", set.table.size()));
  }
  if (set.ending != Ending::repeat_last) return custom_iteration(set.table, steps);
  require_step_count(steps);
  Iteration iteration = set.table;
  iteration.resize(static_cast<size_t>(steps), set.table.back());
  return iteration;
}

Iteration custom_iteration(std::span<const Coefficients> table, int steps) {
  require_step_count(steps);
  if (table.empty()) throw Error("ns_coefficients is empty", "give at least one (a, b, c)");
  Iteration iteration(static_cast<size_t>(steps));
  for (size_t step = 0; step < iteration.size(); ++step) {
    iteration[step] = table[step % table.size()];
  }
  return iteration;
}

void require_valid(const Iteration& iteration) {
  require_step_count(std::ssize(iteration));
  for (const auto& [a, b, c] : iteration) {
    if (!std::isfinite(a) || !std::isfinite(b) || !std::isfinite(c)) {
      throw Error(fmt::format("ns_coefficients must be finite, but hold ({}, {}, {})", a, b, c),
                  "correct them, or name a set such as \"simple\"");
    }
  }
}

std::vector<int> segment_lengths(const Iteration& iteration, int64_t rows, int64_t columns,
                                 Products products, Rounding rounding) {
  const bool pays = gram_form_pays(rows, columns, static_cast<int>(iteration.size()), products);
  const auto safe = pays ? safe_segments(iteration, rounding) : std::span<const int>();
  return safe.empty() ? std::vector(iteration.size(), 1) : std::vector(safe.begin(), safe.end());
}

int steps_per_segment(const Iteration& iteration, int64_t rows, int64_t columns,
                      Products products) {
  const auto lengths = segment_lengths(iteration, rows, columns, products, Rounding::bf16);
  return lengths.empty() ? 1 : lengths.front();
}

}  // namespace meshwright::optim
