// The native Muon step from C++, beside the rate of the micro-kernel on operands that stay in L1,
// which is as near to the processor's peak as a product comes.

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include <benchmark/benchmark.h>

#include "meshwright/kernels/host.h"
#include "meshwright/kernels/kernel_table.h"
#include "meshwright/optim/optimizer.h"
#include "meshwright/optim/scratch.h"

namespace {

using namespace meshwright;

void report_rate(benchmark::State& state, double flops) {
  state.counters["FLOP/s"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

void micro_kernel(benchmark::State& state) {
  const kernels::KernelTable& table = kernels::kernel_table(kernels::best_instruction_set());
  constexpr int64_t kDepth = 256;
  optim::Scratch zeros;
  optim::Scratch sums;
  std::byte* panel = zeros.reserve(kDepth * table.block_bytes);
  std::fill_n(panel, kDepth * table.block_bytes, std::byte{});
  const kernels::PackedMatrix same_panels{{panel, 0}, {panel, 0}, nullptr};
  const kernels::Product product{same_panels, same_panels, {}, kDepth, 1, 0, 0};
  const int64_t edge = table.tile_blocks * table.block_edge;
  auto* tile = reinterpret_cast<float*>(sums.reserve(edge * edge * 4));
  kernels::Prefetches nothing{};
  for ([[maybe_unused]] auto iteration : state) {
    table.multiply(product, {0, 0, 3, table.tile_blocks}, tile, &nothing);
  }
  report_rate(state, static_cast<double>(6 * table.block_edge * edge * kDepth * table.block_edge));
}

void muon_step(benchmark::State& state) {
  const int64_t count = state.range(0);
  const int64_t rows = state.range(1);
  const int64_t columns = state.range(2);
  std::vector<float> weights(count * rows * columns);
  std::vector<float> momenta(weights.size());
  std::vector<float> gradients(weights.size());
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : gradients) value = uniform(random);
  const auto stack = [&](std::vector<float>& values) {
    return optim::Buffer::dense(values.data(), optim::ElementType::float32, {count, rows, columns});
  };
  const optim::MuonGroup group{{.lr = 1}, {{stack(weights), stack(gradients), stack(momenta)}}};
  optim::Optimizer optimizer(static_cast<int>(state.range(3)));

  // The update's singular values are near 1, times the shape factor.
  optimizer.step({&group, 1});
  double squares = 0;
  for (const float value : weights) squares += value * value;
  const double mean_square = squares / static_cast<double>(count * rows);
  if (!(mean_square > 0.5 && mean_square < 1.3)) state.SkipWithError("the update is wrong");

  for ([[maybe_unused]] auto iteration : state) optimizer.step({&group, 1});
  const auto rounding =
      kernels::host_multiplies_bf16() ? optim::Rounding::bf16 : optim::Rounding::fp32;
  const auto triangles = optim::Products::triangles;
  const auto segments =
      segment_lengths(group.options.iteration, rows, columns, triangles, rounding);
  const double flops = optim::iteration_flops(rows, columns, optim::kDefaultSteps,
                                              static_cast<int>(segments.size()), triangles);
  report_rate(state, static_cast<double>(count) * flops);
}

void step_cases(benchmark::internal::Benchmark* cases) {
  for (const int64_t threads : {1, 2}) {
    cases->Args({1024, 64, 64, threads})->Args({256, 128, 512, threads});
    cases->Args({8, 576, 576, threads})->Args({4, 768, 3072, threads});
    cases->Args({4, 3072, 768, threads})->Args({1, 5632, 2048, threads});
  }
  cases->ArgNames({"count", "rows", "columns", "threads"});
}

BENCHMARK(micro_kernel);
BENCHMARK(muon_step)->Apply(step_cases)->Unit(benchmark::kMillisecond)->UseRealTime();

}  // namespace
